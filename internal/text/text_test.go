package text

import "testing"

func TestEscaping(t *testing.T) {
	const in = "a\x1b[31m\u202eb\r\nc\t\xff\u009bé"
	if got, want := Line(in), `a\x1b[31m\u202eb\r\nc\t`+"\uFFFD"+`\u009bé`; got != want {
		t.Errorf("Line = %q, want %q", got, want)
	}
	if got, want := Block(in), `a\x1b[31m\u202eb`+"\nc\t\uFFFD"+`\u009bé`; got != want {
		t.Errorf("Block = %q, want %q", got, want)
	}
}

func TestCutKeepsWholeCharacters(t *testing.T) {
	if got := Cut("aéb", 2); got != "a…" {
		t.Errorf("Cut = %q", got)
	}
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"read_*", "read_a/b", true}, {"*", "", true}, {"a?c", "aéc", true}, {"*_x*y", "a_x_xzy", true},
		{"[a]", "[a]", true}, {"[a]", "a", false}, {"a*b", "ab_", false}, {"?", "", false},
	} {
		if got := Match(c.pattern, c.name); got != c.want {
			t.Errorf("Match(%q, %q) = %v", c.pattern, c.name, got)
		}
	}
}
