package proc

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

func checkOwnAttributes(sys *syscall.SysProcAttr) error {
	const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWUSER |
		unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWCGROUP | unix.CLONE_NEWTIME
	switch {
	case sys.Pdeathsig != 0:
		return errors.New("the attribute Pdeathsig, which would end the server with one of the host's threads")
	case sys.PidFD != nil:
		return errors.New("the attribute PidFD, but only the runtime waits for a server")
	case sys.Cloneflags&^namespaces != 0:
		return errors.New("clone flags that are not namespaces, with which the server might not be the host's child")
	}
	return nil
}
