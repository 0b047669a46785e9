package proc

import (
	"math/rand/v2"
	"os/exec"
	"strconv"
)

// markVariable lists the marks of the trees that a process belongs to, with
// colons between them. There are several if a server is itself a host. If it is
// set and empty, the process belongs to no tree once it has left its session.
const markVariable = "MCPVISOR_TREE"

// mark is a random number that a tree's processes inherit, and by which Linux
// finds those that have left its session. Zero marks nothing.
type mark uint64

// leastMark gives all marks the same number of digits, and makes each as good as no limit; see stamp.
const leastMark = 1 << 62

func newMark() mark { return mark(leastMark + rand.Uint64N(leastMark)) }

func (m mark) String() string { return strconv.FormatUint(uint64(m), 10) }

// StartApart starts a process that must outlive any tree that the host is in,
// such as a daemon that others share. The caller gives it a session of its own.
func StartApart(cmd *exec.Cmd) error {
	cmd.Env = append(cmd.Environ(), markVariable+"=")
	if err := cmd.Start(); err != nil {
		return err
	}
	mark(0).stamp(cmd.Process.Pid)
	return nil
}
