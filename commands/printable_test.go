package commands_test

import (
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
)

func TestPrintable(t *testing.T) {
	const family = "\U0001F468\u200d\U0001F467"
	for _, c := range []struct{ text, block, line string }{
		{"it's <b>naïve</b> \\ 日本語 " + family, "it's <b>naïve</b> \\ 日本語 " + family, "it's <b>naïve</b> \\ 日本語 " + family},
		{"a\r\n\tb\rc", "a\n\tb\\rc", `a\r\n\tb\rc`},
		{"\x1b[2J\u009b\x7f", `\x1b[2J\u009b\x7f`, `\x1b[2J\u009b\x7f`},
		{"exe.\u202etxt", `exe.\u202etxt`, `exe.\u202etxt`},
		{"a\x9bb", "a\uFFFDb", "a\uFFFDb"},
		{"a\u2028b\u2029", `a\u2028b\u2029`, `a\u2028b\u2029`},
	} {
		if block, line := commands.Printable(c.text), commands.PrintableLine(c.text); block != c.block || line != c.line {
			t.Errorf("%q gives %q, and on one line %q", c.text, block, line)
		}
	}
}
