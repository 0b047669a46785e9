package proc

// spared is empty, since nothing leaves a job object.
func (*tree) spared() []Spared { return nil }

// guardCommand does nothing, since Windows has no watcher.
func guardCommand(string) (release func()) { return func() {} }
