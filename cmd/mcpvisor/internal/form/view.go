package form

import (
	"cmp"
	"fmt"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

var (
	faint   = lipgloss.NewStyle().Faint(true)
	bold    = lipgloss.NewStyle().Bold(true)
	focused = bold.Foreground(lipgloss.Cyan)
	wrong   = lipgloss.NewStyle().Foreground(lipgloss.Red)
)

// View draws the form in at most height lines. The buttons are always among them.
func (f *Form) View(width, height int) string {
	width = max(width, 20)
	body, footer := f.header(width), f.footer(width)
	column := 0
	for _, field := range f.fields {
		column = max(column, min(ansi.StringWidth(field.label()), width/2-2))
	}
	var from, to int // the lines of the focused field
	for i, field := range f.fields {
		lines := field.view(i == f.focus, column, width)
		if i == f.focus {
			from, to = len(body), len(body)+len(lines)
		}
		body = append(body, lines...)
	}

	room := max(1, height-len(footer))
	if len(body) > room {
		if f.follow && to > 0 {
			f.top = min(max(f.top, to-room), from)
		}
		f.top = max(0, min(f.top, len(body)-room))
		footer[0] = faint.Render(ansi.Truncate(fmt.Sprintf("  lines %d-%d of %d · pgup/pgdn scroll", f.top+1, f.top+room, len(body)), width, ""))
		body = body[f.top : f.top+room]
	}
	return strings.Join(append(body, footer...), "\n")
}

func (f *Form) header(width int) []string {
	q := f.question
	lines := fold(bold, "", text.Line(cmp.Or(q.Tool, q.Server, "mcpvisor"))+" asks", width)
	if q.URL != "" {
		address := text.Line(q.URL)
		for part := range strings.SplitSeq(ansi.Hardwrap(address, width, true), "\n") {
			lines = append(lines, focused.Hyperlink(address).Render(part))
		}
	}
	lines = append(lines, fold(lipgloss.NewStyle(), "", text.Block(q.Message), width)...)
	if q.URL != "" {
		lines = append(lines, fold(faint, "", "If you trust this address, open it in a browser and accept.", width)...)
	}
	if len(f.fields) > 0 {
		lines = append(lines, "")
	}
	return lines
}

func (f *Form) footer(width int) []string {
	onButtons := f.focus == len(f.fields)
	button := func(label string, chosen bool) string {
		if onButtons && chosen {
			return focused.Render("> [ " + label + " ]")
		}
		return "  [ " + label + " ]"
	}
	accept, keys := "Send", "↑↓ move · ctrl+s send · esc cancel"
	if len(f.fields) == 0 {
		accept, keys = "Accept", "esc cancel"
	}
	switch {
	case onButtons:
		keys = "←→ choose · enter confirm · " + keys
	case f.fields[f.focus].many:
		keys = "←→ and space pick · enter next · " + keys
	case len(f.fields[f.focus].options) > 0:
		keys = "←→ pick · enter next · " + keys
	default:
		keys = "enter next · " + keys
	}
	if len(f.fields) == 1 {
		keys = strings.NewReplacer("enter next", "enter send", "ctrl+s send · ", "").Replace(keys)
	}
	lines := []string{""}
	if f.refusal != nil {
		lines = append(lines, fold(wrong, "  ", text.Line(f.refusal.Error()), width)...)
	}
	return append(lines, button(accept, !f.decline)+" "+button("Decline", f.decline), faint.Render(ansi.Truncate("  "+keys, width, "…")))
}

func (f *field) label() string {
	label := text.Line(cmp.Or(f.Title, f.Name))
	if f.Required {
		label += " *"
	}
	return label
}

// view is one line, or with the focus as many as the options and the help need.
func (f *field) view(focus bool, column, width int) []string {
	label := ansi.Truncate(f.label(), column, "…")
	padding := strings.Repeat(" ", column-ansi.StringWidth(label)+2)
	room := width - column - 4
	if !focus {
		return []string{"  " + label + padding + ansi.Truncate(f.summary(), room, "…")}
	}

	const indent = "    "
	lines, help := []string{focused.Render("> "+label) + padding}, text.Block(f.Description)
	if len(f.options) == 0 {
		f.input.SetWidth(room - 1)
		f.input.SetCursor(f.input.Position()) // scrolls to the new width
		lines[0] += f.input.View()
		if !f.Is("string") || f.Format != "" && f.Format != "password" {
			help = strings.TrimSpace(help + " (" + text.Line(f.Summary()) + ")")
		}
	} else {
		lines[0] += ansi.Truncate(f.summary(), room, "…")
		lines = append(lines, f.optionLines(indent, width)...)
	}
	if f.problem != nil {
		lines = append(lines, fold(wrong, indent, text.Line(f.problem.Error()), width)...)
	}
	if label != f.label() {
		lines = append(lines, fold(faint, indent, f.label(), width)...)
	}
	return append(lines, fold(faint, indent, help, width)...)
}

func (f *field) summary() string {
	shown := text.Line(f.input.Value())
	if f.Format == "password" {
		shown = strings.Repeat("*", len([]rune(shown)))
	}
	for i, option := range f.options {
		if f.picked[i] {
			shown = strings.TrimPrefix(shown+", "+text.Line(option.Label), ", ")
		}
	}
	return cmp.Or(shown, faint.Render("-"))
}

// optionLines returns the options side by side: the line with the cursor, and its neighbours.
func (f *field) optionLines(indent string, width int) []string {
	marks := map[bool]string{false: "( ) ", true: "(•) "}
	if f.many {
		marks = map[bool]string{false: "[ ] ", true: "[x] "}
	}
	lines, at := []string{indent}, 0
	for i, option := range f.options {
		item := ansi.Truncate(marks[f.picked[i]]+text.Line(option.Label), width-len(indent)-2, "…")
		if ansi.StringWidth(lines[len(lines)-1]+item)+2 > width {
			lines = append(lines, indent)
		}
		if i == f.cursor {
			item, at = focused.Render(item), len(lines)-1
		}
		lines[len(lines)-1] += item + "  "
	}
	const most = 5
	first := max(0, min(at-most/2, len(lines)-most))
	return lines[first:min(len(lines), first+most)]
}

func fold(style lipgloss.Style, indent, content string, width int) (lines []string) {
	for line := range strings.Lines(ansi.Wrap(strings.ReplaceAll(content, "\t", "    "), width-len(indent), "")) {
		lines = append(lines, indent+style.Render(strings.TrimSuffix(line, "\n")))
	}
	return lines
}
