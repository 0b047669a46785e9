//go:build soak && linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

type outcome uint8

const (
	noReply outcome = iota
	succeeded
	notSent
	interrupted // its outcome is unknown, because the server went away
	unknown     // for another reason
)

func isWrite(n int) bool { return n%2 == 0 }

// exchange waits for a reply until ctx ends. That is not the command's context,
// whose end would bring about a reply that had been lost.
func exchange[T any](ctx context.Context, rt *supervisor.Runtime, cmd interface {
	commands.McpCommand
	Reply() <-chan commands.Reply[T]
}) (reply commands.Reply[T], ok bool) {
	select {
	case rt.Commands() <- cmd:
	case <-ctx.Done():
	}
	select {
	case reply = <-cmd.Reply():
		return reply, true
	case <-ctx.Done():
		return reply, false
	}
}

// call makes the nth call, whose only right result is n.
func (s *storm) call(ctx context.Context, server string, n int) outcome {
	tool, key, own := "__echo", strconv.Itoa(n), context.Background()
	if isWrite(n) {
		tool = "__write"
	}
	ms := 0
	if n%10 == 0 { // a write that is done well before its reply, for a kill to land in between
		ms = 5
	}
	if n%101 == 0 { // a caller who gives up at about the time of the reply
		var cancel context.CancelFunc
		own, cancel = context.WithTimeout(own, time.Duration(n%20)*250*time.Microsecond)
		defer cancel()
	}
	reply, ok := exchange(ctx, s.rt, commands.NewCallTool(own, server+tool, fmt.Appendf(nil, `{"key":%q,"text":%[1]q,"ms":%d}`, key, ms)))
	switch unsent := errors.Is(reply.Err, commands.ErrNotSent); {
	case !ok:
		s.Errorf("call %d to %s got no reply", n, server)
	case reply.Err == nil && reply.Value.Text() != key:
		s.Errorf("call %d to %s got the reply %s", n, server, reply.Value.Raw)
	case reply.Err == nil:
		return succeeded
	case unsent == errors.Is(reply.Err, commands.ErrOutcomeUnknown):
		s.Errorf("call %d: %v", n, reply.Err)
	case unsent:
		return notSent
	case errors.Is(reply.Err, commands.ErrUnavailable):
		return interrupted
	default:
		return unknown
	}
	return noReply
}

// audit compares what the callers were told with what the servers wrote down.
func (s *storm) audit() {
	runs, starts := make([]int, len(s.outcomes)), 0
	for _, script := range s.scripts {
		starts += len(script.Noted("start "))
		for _, key := range script.Noted("write ") {
			n, err := strconv.Atoi(key)
			if err != nil {
				s.Fatal(err)
			}
			runs[n]++
		}
	}
	var counts [unknown + 1]int
	writes, tempting := 0, 0
	for n, o := range s.outcomes {
		counts[o]++
		writes += runs[n]
		switch {
		case runs[n] > 1:
			s.Fatalf("write %d ran %d times", n, runs[n])
		case o == notSent && runs[n] > 0:
			s.Fatalf("write %d ran, but was reported as not sent", n)
		case o == succeeded && isWrite(n) && runs[n] == 0:
			s.Fatalf("write %d succeeded without running", n)
		case o == interrupted:
			tempting += runs[n]
		}
	}
	s.Logf("%d calls: %d succeeded, %d not sent, %d of unknown outcome",
		len(s.outcomes), counts[succeeded], counts[notSent], counts[interrupted]+counts[unknown])
	s.Logf("%d writes ran, of which %d lost their server before the reply; %d processes started", writes, tempting, starts)
	// The guarantees would also hold if nothing worked, or if no kill had met a write.
	if counts[noReply] > 0 || counts[succeeded] < len(s.outcomes)*8/10 || tempting == 0 || s.kills < s.rounds {
		s.Errorf("the run proves too little: %d kills, %d interrupted writes, outcomes %v", s.kills, tempting, counts)
	}
}
