package main

// history holds the lines that were entered, for Up and Down to bring back.
type history struct {
	lines []string
	shown int    // the line in the input; len(lines) is the draft
	draft string // what was being typed before the first Up
}

func (h *history) add(line string) {
	if len(h.lines) == 0 || h.lines[len(h.lines)-1] != line {
		h.lines = append(h.lines, line)
	}
	h.shown = len(h.lines)
}

// older returns what the input holds after Up, given what it holds now.
func (h *history) older(input string) string {
	if h.shown == 0 {
		return input
	}
	if h.shown == len(h.lines) {
		h.draft = input
	}
	h.shown--
	return h.lines[h.shown]
}

// newer is the same for Down.
func (h *history) newer(input string) string {
	if h.shown == len(h.lines) {
		return input
	}
	h.shown++
	if h.shown == len(h.lines) {
		return h.draft
	}
	return h.lines[h.shown]
}
