package supervisortest

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
)

// Crash ends the server, and starts it again once the runtime has noticed. Calls
// in flight fail with [commands.ErrOutcomeUnknown], the state passes through
// restarting, and the next call succeeds. It also ends a hang.
//
// A legacy server loses its HTTP sessions. Whoever has written to one is told
// by [commands.ErrStateLost], from the call in flight or else from their next write.
func (s *Server) Crash() {
	s.mu.Lock()
	if s.legacy {
		s.replaceProcess()
	}
	s.unnoticed = s.unnoticed || len(s.exchanges) > 0
	for x := range s.exchanges {
		x.cut(errCrashed)
	}
	s.mu.Unlock()
	s.Resume()
}

// CrashInNextCall has the server crash when the next tool has run, before it replies.
func (s *Server) CrashInNextCall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.crashNext = true
}

// Hang makes the server read and write nothing, on any connection, until
// [Server.Resume]. Calls time out, and the runtime gives the connection up.
func (s *Server) Hang() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.thawed == nil {
		s.thawed = make(chan struct{})
	}
}

// Resume ends a hang. Calls that are still awaited go on.
func (s *Server) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.thawed != nil {
		close(s.thawed)
		s.thawed = nil
	}
}

// awake waits out a hang, and returns the cause if ctx has ended.
func (s *Server) awake(ctx context.Context) error {
	s.mu.Lock()
	thawed := s.thawed
	s.mu.Unlock()
	if thawed != nil {
		select {
		case <-thawed:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// AskInNextCall has the next call ask q's Message, with its Schema or URL, before
// the tool runs. With neither it asks for a plain yes or no. The tool runs
// whatever the answer, which is in [Server.Calls].
func (s *Server) AskInNextCall(q commands.Question) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.question = (*question)(&q)
}

type question commands.Question

const questionKey = "supervisortest"

func (q *question) result() *mcp.CallToolResult {
	params := &mcp.ElicitParams{Mode: "form", Message: q.Message, RequestedSchema: q.Schema}
	if q.URL != "" {
		params = &mcp.ElicitParams{Mode: "url", Message: q.Message, URL: q.URL, ElicitationID: questionKey}
	} else if q.Schema == nil {
		params.RequestedSchema = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{questionKey: params}}
}

func answerIn(params *mcp.CallToolParamsRaw) *commands.Answer {
	given, ok := params.InputResponses[questionKey].(*mcp.ElicitResult)
	if !ok {
		return nil
	}
	answer := &commands.Answer{Action: commands.Action(given.Action)}
	if given.Content != nil {
		answer.Content, _ = json.Marshal(given.Content) // it was decoded from JSON
	}
	return answer
}
