package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode"

	"github.com/mcpvisor/mcpvisor/commands"
)

// terminal puts questions to the user, one at a time.
type terminal struct {
	out    io.Writer
	lines  chan string
	asking sync.Mutex
}

func newTerminal(in io.Reader, out io.Writer) *terminal {
	t := &terminal{out: out, lines: make(chan string)}
	go func() {
		defer close(t.lines)
		for scanner := bufio.NewScanner(in); scanner.Scan(); {
			t.lines <- strings.TrimSpace(scanner.Text())
		}
	}()
	return t
}

func (t *terminal) say(format string, args ...any) {
	_, _ = fmt.Fprintln(t.out, printable(fmt.Sprintf(format, args...)))
}

func (t *terminal) ask(q *commands.Elicitation) {
	t.asking.Lock()
	defer t.asking.Unlock()
	t.say("%s asks: %s %s", cmp.Or(q.Server, "The agent"), q.Message, q.URL)
	var form struct{ Properties map[string]json.RawMessage }
	if json.Unmarshal(q.Schema, &form) == nil && len(form.Properties) > 0 {
		t.say("Answer with a JSON object that fits %s, or n.", q.Schema)
	} else {
		t.say("Answer y or n.")
	}
	for {
		var line string
		select {
		case line = <-t.lines:
		case <-q.Done():
			return
		}
		if line == "y" {
			line = "{}"
		} else if !strings.HasPrefix(line, "{") {
			q.Decline()
			return
		}
		err := q.Accept(json.RawMessage(line))
		if !errors.Is(err, commands.ErrInvalidAnswer) {
			return
		}
		t.say("%v", err)
	}
}

// printable keeps the words of a model or a server from steering the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}
