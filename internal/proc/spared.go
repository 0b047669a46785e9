package proc

// Spared is the topmost process of a detached tree that was left running,
// because it may be a browser or editor that the user is working in.
type Spared struct {
	PID int
	// Name is the kernel's short name for it. The process can choose that.
	Name string
	// Running reports whether it still runs, and is not misled by a reused id.
	Running func() bool
}

// Spared waits for Done and returns what was left running on purpose. Only Linux spares anything.
func (p *Process) Spared() []Spared {
	<-p.done
	return p.tree.spared()
}
