package transport

import (
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Messages as go-sdk's types, for in-memory servers and for a host's own transport.

func (r *Request) toSDK() *jsonrpc.Request {
	id, _ := jsonrpc.MakeID(float64(r.ID)) // a float64 is always an id, and ours are far below 2^53
	return &jsonrpc.Request{ID: id, Method: r.Method, Params: r.Params}
}

func toSDK(m Message) (jsonrpc.Message, error) { return jsonrpc.DecodeMessage(m.Append(nil)) }

// replyID returns the id of the request that m answers, or 0.
func replyID(m jsonrpc.Message) int64 {
	reply, isReply := m.(*jsonrpc.Response)
	if !isReply {
		return 0
	}
	id, _ := reply.ID.Raw().(int64)
	return id
}

// deliverSDK hands r a message. via is the request that caused it, or 0.
func deliverSDK(m jsonrpc.Message, via int64, limit int, r Receiver) error {
	reply, isReply := m.(*jsonrpc.Response)
	if id := replyID(m); isReply && id != 0 && reply.Error == nil {
		// A result keeps its bytes, which encoding would compact.
		if len(reply.Result) > limit {
			r.Failed(id, tooLarge(limit))
		} else {
			r.Receive(Message{Result: reply.Result}, id)
		}
		return nil
	}
	encoded, err := jsonrpc.EncodeMessage(m)
	if err != nil {
		return err
	}
	wire.Find(encoded, func(m Message) { r.Receive(m, via) }, r.Noise)
	return nil
}
