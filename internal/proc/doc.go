// Package proc owns one child process and everything that it starts.
//
// [Start] runs a command with three pipes and a filtered environment. The
// caller reads Stdout to its end and then calls [Process.Close]. From
// [Process.Done] on, no process of the tree is left, and none is left if the
// host dies without warning.
//
// The tree is the child's session on Linux, its process group on macOS (and on
// Linux without a /proc of its own) and a job object on Windows. Out of reach
// are processes that leave the tree, that another daemon starts on the child's
// behalf (containers), or that the host may not signal.
package proc
