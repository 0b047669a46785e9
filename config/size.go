package config

import "strings"

// sizeUnits goes by lower-case names. As in Docker, a single letter is a power of 1024.
var sizeUnits = map[string]int64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
}

// size reads a number of bytes, such as "512MiB".
func (r *reader) size() int64 {
	s, read := r.word()
	s = strings.ToLower(s)
	number := strings.TrimRight(s, "kmgtib")
	unit, known := sizeUnits[s[len(number):]]
	n, _, ok := scaled(strings.TrimSpace(number), unit)
	if read && (!known || !ok) {
		r.fail(`must be a size such as "512MiB" or "2GB"`)
		return 0
	}
	return n
}

// checkTreeLimits refuses limits that could only be ignored, or that no process can keep.
func (f *faults) checkTreeLimits(s Server) {
	memory, processes := s.Limits.Memory, s.Limits.Processes
	f.when(memory != 0 && memory < 1<<20, `"limits.memory" must be at least 1 MiB: give it a unit, as in "512MiB"`)
	f.when(processes < 0, `"limits.processes" must not be negative`)
	f.when(memory != 0 && s.Command == "", `"limits.memory" needs a "command": only a server's own processes can be measured`)
	f.when(processes != 0 && s.Command == "", `"limits.processes" needs a "command": only a server's own processes can be counted`)
}
