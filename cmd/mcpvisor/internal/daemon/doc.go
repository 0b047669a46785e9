// Package daemon is the one process of an account that runs its servers for all its editors and shells.
// It is runtimes and gateways behind a control socket, and supervises nothing itself.
//
//   - A config is a list of files, known by their real paths.
//   - A workspace is a client's folder and variables, under which the daemon reads a config for it.
//   - A deployment is one runtime. It serves the workspaces that read the same servers and
//     settings from a config, which is nearly always all of them. How each reaches a server may still differ.
//   - A member is a session of a deployment: an editor's connection, or a folder's shell commands.
package daemon
