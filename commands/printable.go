package commands

import "github.com/mcpvisor/mcpvisor/internal/text"

// Printable spells out what a terminal would obey in a server's or a model's text, but
// for newlines and tabs. It does not escape HTML, as html/template does.
func Printable(s string) string { return text.Block(s) }

// PrintableLine is [Printable] for text that must stay on one line, as in a table or a log.
func PrintableLine(s string) string { return text.Line(s) }
