//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// footprint is the memory of some processes, as the sum of their proportional set sizes in bytes.
type footprint struct {
	total int
	// ours is mcpvisor's part: all that is not a server.
	ours    int
	servers int // how many are running
}

// adoptOrphans keeps a process that detaches itself, as a daemon does, below this one.
func adoptOrphans() { check(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)) }

// measureDescendants measures all processes below this one. The servers are those that run Node.
func measureDescendants() (f footprint) {
	for _, pid := range descendants() {
		bytes := procNumber(pid, "smaps_rollup", "Pss") << 10
		f.total += bytes
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)) // a zombie has none, and no memory
		if filepath.Base(program) == "node" {
			f.servers++
		} else {
			f.ours += bytes
		}
	}
	return f
}

func descendants() []int {
	children := map[int][]int{}
	for _, dir := range must(filepath.Glob("/proc/[0-9]*")) {
		pid := must(strconv.Atoi(filepath.Base(dir)))
		parent := procNumber(pid, "status", "PPid")
		children[parent] = append(children[parent], pid)
	}
	tree := []int{os.Getpid()}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i]]...)
	}
	return tree[1:]
}

// procNumber returns the number after a key in one of a process's files, or 0 if the process has ended.
func procNumber(pid int, file, key string) int {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, found := strings.Cut(string(data), "\n"+key+":")
	if !found {
		return 0
	}
	return must(strconv.Atoi(strings.Fields(rest)[0]))
}
