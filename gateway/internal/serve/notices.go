package serve

import (
	"context"
	"encoding/json"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/queue"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// maxNotices bounds the notices that wait for one client, beside the changes of lists.
	maxNotices = 2048
	// maxRawBytes bounds those of [Notices.PutRaw]. They also get only half of the places.
	maxRawBytes = 1 << 20
)

// Notice is a notification that belongs to no request. It encodes as its params.
type Notice struct {
	Method        string `json:"-"`
	URI           string `json:"uri,omitempty"`
	ElicitationID string `json:"elicitationId,omitempty"`
	RequestID     int64  `json:"requestId,omitempty"`

	// rawParams stand in for the fields above, and serial keeps equal ones apart.
	rawParams string
	serial    int64
}

func (n Notice) size() int {
	if n.serial != 0 { // a server may have chosen its method too
		return len(n.Method) + len(n.rawParams)
	}
	return len(n.URI) + len(n.ElicitationID)
}

func (n Notice) params() json.RawMessage {
	if n.serial != 0 {
		return json.RawMessage(n.rawParams)
	}
	return Encode(n)
}

// isListChange reports whether n has no params. There are only three such notices.
func (n Notice) isListChange() bool { return n == Notice{Method: n.Method} }

// Notices is the queue of notices for one client. Putting never waits for the
// client, and equal notices that wait count once. A change of a list always has
// room. Other notices are dropped when too many wait, or the caller's bytes are used up.
type Notices struct {
	account *access.Account
	queue   *queue.Queue[Notice]
	serials atomic.Int64
	// held is full while a notice is sent, or none may be. It is no mutex, since a handshake holds it while it waits.
	held chan struct{}

	// These are used only within queue.Edit.
	waiting  map[Notice]bool
	rawBytes int
}

// NewNotices returns a queue, which must be closed.
func NewNotices(account *access.Account) *Notices {
	return &Notices{held: make(chan struct{}, 1), account: account, queue: queue.New[Notice](), waiting: map[Notice]bool{}}
}

// Put adds a notice.
func (ns *Notices) Put(n Notice) {
	ns.queue.Edit(func(queued []Notice, closed bool) []Notice {
		if closed || ns.waiting[n] || !ns.takeRoom(n) {
			return queued
		}
		ns.waiting[n] = true
		ns.rawBytes += len(n.rawParams)
		return append(queued, n)
	})
}

// PutRaw adds a notification of which each one counts, such as a log message.
func (ns *Notices) PutRaw(method string, params json.RawMessage) {
	ns.Put(Notice{Method: method, rawParams: string(params), serial: ns.serials.Add(1)})
}

func (ns *Notices) takeRoom(n Notice) bool {
	if n.isListChange() {
		return true
	}
	if n.serial != 0 && (len(ns.waiting) >= maxNotices/2 || ns.rawBytes >= maxRawBytes) {
		return false
	}
	return len(ns.waiting) < maxNotices && ns.account.TakeBytes(n.size()) == nil
}

// Deliver gives the notices to send, until ctx ends or send fails. The notices
// that were not sent then wait for the next Deliver.
func (ns *Notices) Deliver(ctx context.Context, send func(Notice) error) {
	for {
		batch := ns.takeAll()
		for i, n := range batch {
			if send(n) != nil {
				ns.putBack(batch[i:])
				return
			}
		}
		select {
		case <-ns.queue.Ready():
		case <-ctx.Done():
			return
		}
	}
}

func (ns *Notices) putBack(unsent []Notice) {
	for _, n := range unsent {
		ns.Put(n)
	}
}

func (ns *Notices) takeAll() (all []Notice) {
	ns.queue.Edit(func(queued []Notice, _ bool) []Notice {
		all = queued
		clear(ns.waiting)
		ns.rawBytes = 0
		return nil
	})
	for _, n := range all {
		ns.account.GiveBytes(n.size())
	}
	return all
}

// Close drops the notices that wait, and all further ones.
func (ns *Notices) Close() {
	ns.queue.Close()
	ns.takeAll()
}

// holdDuring keeps notices off a legacy session's stream while f runs.
func (ns *Notices) holdDuring(f func()) {
	ns.held <- struct{}{}
	defer func() { <-ns.held }()
	f()
}

// deliverTo is Deliver for a legacy session's stream.
func (ns *Notices) deliverTo(ctx context.Context, stream sender) {
	ns.Deliver(ctx, func(n Notice) (err error) {
		ns.holdDuring(func() { err = stream.send(newMessage(wire.Message{Method: n.Method, Params: n.params()})) })
		return err
	})
}
