// Package config turns files and Go values into descriptions of MCP servers.
// It starts nothing, and runs no command that a file names. All that it writes
// is an empty folder for a server that would otherwise run in the home folder.
//
// [Parse] reads one source; a [Loader] merges several. Both read the files of
// Claude Desktop, Claude Code, Cursor, VS Code, Windsurf, Gemini, Cline, Roo,
// opencode, Zed, Codex, Crush, Goose, Continue and other hosts as they are, in
// JSON, TOML or YAML, and keep to the restrictions in them.
//
// A file that cannot be read or parsed fails the load. A bad entry or an unset
// variable fails only its server, in [Server.Problems], so callers owe each
// server a [Server.Validate] before they start it. Errors, problems and
// warnings name files, keys and variables, and never quote a value.
package config
