package serve

import (
	"bytes"
	"context"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// lastWithBatches is the newest protocol version in which a server must take JSON-RPC batches.
	lastWithBatches = "2025-03-26"
	// maxBatch bounds the messages in a batch, since a refusal is far longer than what it refuses.
	maxBatch = 256
)

// readBatch returns the messages in data if it is a batch that the session may
// send. Anything else is for [wire.Parse] to judge. s may be nil.
func (s *Session) readBatch(data []byte) (messages [][]byte) {
	handshake := s.currentHandshake()
	data = bytes.TrimSpace(data)
	if handshake == nil || handshake.version > lastWithBatches || !bytes.HasPrefix(data, []byte("[")) {
		return nil
	}
	rest, err := jsonx.ScanArray(data, func(message []byte) {
		if len(messages) <= maxBatch {
			messages = append(messages, message)
		}
	})
	if err != nil || len(rest) > 0 {
		return nil
	}
	return messages
}

// answerBatch serves the messages in turn. It returns the array of their replies, or nil if none
// needs one, and the requests that got to the handler.
func (s *Server) answerBatch(ctx context.Context, c Client, messages [][]byte, stream sender) (replies outgoing, requests []*Request) {
	if len(messages) > maxBatch {
		return newReply(nil, nil, invalidRequest("a batch may hold %d messages at most", maxBatch)), nil
	}
	separator := "["
	for _, data := range messages {
		reply, r := s.answerInBatch(ctx, c, data, stream)
		if r != nil {
			requests = append(requests, r)
		}
		if reply == nil {
			continue
		}
		// Past the budget, the remaining requests are refused.
		c.Account.ForceBytes(reply.size())
		defer c.Account.GiveBytes(reply.size())
		replies = append(replies, []byte(separator))
		replies = append(replies, reply...)
		separator = ","
	}
	if replies == nil {
		return nil, nil
	}
	return append(replies, []byte("]")), requests
}

func (s *Server) answerInBatch(ctx context.Context, c Client, data []byte, stream sender) (outgoing, *Request) {
	m, err := wire.Parse(data)
	if err != nil {
		return newReply(m.ID, nil, err), nil
	}
	if !m.IsRequest() {
		c.Session.receive(m)
		return nil, nil
	}
	r := newRequest(c, &m, stream)
	if r.Modern {
		return newReply(m.ID, nil, invalidRequest("this protocol version has no batches")), nil
	}
	if err := r.check(); err != nil {
		return newReply(m.ID, nil, err), nil
	}
	if err := r.start(ctx, s.life); err != nil {
		return newReply(m.ID, nil, err), nil
	}
	result, err := s.answer(r)
	return newReply(m.ID, result, err), r
}
