package control

import (
	"net"

	"golang.org/x/sys/windows"
)

var errRefused error = windows.WSAECONNREFUSED

// On Windows a socket is private by the access list of the user's profile, which its folder inherits.

func checkPrivate(string) error { return nil }

func checkPeer(*net.UnixConn) error { return nil }
