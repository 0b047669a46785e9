//go:build !linux || !(amd64 || arm64)

package sandbox

import "runtime"

func landlockABI() (int, error) {
	return 0, refuse("it needs Linux on amd64 or arm64, and this is %s on %s", runtime.GOOS, runtime.GOARCH)
}

// Run is never reached, since New refuses.
func (b *Box) Run(func() error) error { return Available() }
