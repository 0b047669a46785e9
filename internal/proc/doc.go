// Package proc owns one child process and everything that it starts.
//
// [Start] runs a command with three pipes and a filtered environment. The
// caller reads Stdout to its end and then calls [Process.Close]. From
// [Process.Done] on, no process of the tree is left, and none is left if the
// host dies without warning.
//
// The tree is the child's session on Linux, its process group on macOS (and on
// Linux without a /proc of its own) and a job object on Windows. On Linux it
// also has the processes that left the session, which a mark tells; of those,
// what may be the user's browser or editor is spared. If the command is a
// "docker run" or "podman run", [Process.Close] stops its container. Out of
// reach are processes that the host may not signal, and others that a daemon
// starts on the child's behalf.
package proc
