// Package sandbox confines a child process and all that it starts, with no
// helper process and no privilege.
//
// [New] works out what the child may reach, or says why that cannot be
// enforced. [Box.Run] calls a function that forks, on a thread that has given up
// everything else and ends afterwards. The child inherits the thread's bounds.
// The caller owes the box a [Box.Close] once the child's tree is gone.
//
// Landlock bounds files. A seccomp filter shuts the network, and shuts whatever
// the kernel's Landlock is too old to bound. docs/sandbox.md has the guarantees.
package sandbox
