package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxStream bounds one answer, in bytes of events.
const maxStream = 32 << 20

var errCutShort = errors.New("the endpoint's event stream ended before the answer did")

// chunk is one event of a streamed answer.
type chunk struct {
	Choices []struct {
		Delta struct {
			Content   string
			Refusal   string
			ToolCalls []callPiece `json:"tool_calls"`
		}
		FinishReason string `json:"finish_reason"`
	}
	Error *struct{ Message string }
}

// callPiece is part of a tool call. The first has its ID and name, and each adds to its arguments.
type callPiece struct {
	Index int
	toolCall
}

// readStream puts a message together from server-sent events. Beside an error it
// returns the text so far, but no tool calls, since those may be incomplete.
func readStream(body io.Reader, onText func(string)) (message, error) {
	var (
		text     strings.Builder
		calls    callBuilder
		finished bool
	)
	textSoFar := func() message { return message{Role: "assistant", Content: text.String()} }

	lines := bufio.NewScanner(io.LimitReader(body, maxStream))
	lines.Buffer(nil, maxStream)
	for lines.Scan() {
		data, isData := strings.CutPrefix(lines.Text(), "data:")
		data = strings.TrimSpace(data)
		if !isData || data == "" {
			continue
		}
		if data == "[DONE]" {
			finished = true
			break
		}
		var event chunk
		if err := json.Unmarshal([]byte(data), &event); err != nil {
			return textSoFar(), fmt.Errorf("the endpoint sent a bad event: %w", err)
		}
		if event.Error != nil {
			return textSoFar(), fmt.Errorf("the endpoint failed: %.400s", event.Error.Message)
		}
		for _, choice := range event.Choices {
			if words := choice.Delta.Content + choice.Delta.Refusal; words != "" {
				text.WriteString(words)
				onText(words)
			}
			for _, piece := range choice.Delta.ToolCalls {
				calls.add(piece)
			}
			finished = finished || choice.FinishReason != ""
		}
	}
	if !finished {
		return textSoFar(), cmp.Or(lines.Err(), errCutShort)
	}
	reply := textSoFar()
	reply.ToolCalls = calls.all
	return reply, nil
}

// callBuilder joins the pieces of tool calls, which may be interleaved.
type callBuilder struct {
	all       []toolCall
	positions map[int]int // in all, by a piece's Index
}

func (b *callBuilder) add(piece callPiece) {
	if b.positions == nil {
		b.positions = map[int]int{}
	}
	position, started := b.positions[piece.Index]
	// Some endpoints give all calls the same index, so a new ID also starts a new call.
	if !started || (piece.ID != "" && piece.ID != b.all[position].ID) {
		position = len(b.all)
		b.positions[piece.Index] = position
		b.all = append(b.all, toolCall{ID: piece.ID, Type: "function"})
	}
	function := &b.all[position].Function
	function.Name = cmp.Or(function.Name, piece.Function.Name)
	function.Arguments += piece.Function.Arguments
}
