package serve

import (
	"context"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/queue"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// maxNotices bounds the notices that wait for one client, beside the changes of lists.
const maxNotices = 2048

// Notice is a notification that belongs to no request. It encodes as its params.
type Notice struct {
	Method        string `json:"-"`
	URI           string `json:"uri,omitempty"`
	ElicitationID string `json:"elicitationId,omitempty"`
	RequestID     int64  `json:"requestId,omitempty"`
}

func (n Notice) size() int { return len(n.URI) + len(n.ElicitationID) }

// isListChange reports whether n has no params. There are only three such notices.
func (n Notice) isListChange() bool { return n == Notice{Method: n.Method} }

// Notices is the queue of notices for one client. Putting never waits for the
// client, and equal notices that wait count once. A change of a list always has
// room. Other notices are dropped when too many wait, or the caller's bytes are used up.
type Notices struct {
	account *access.Account
	queue   *queue.Queue[Notice]
	waiting map[Notice]bool // used only within queue.Edit
}

// NewNotices returns a queue, which must be closed.
func NewNotices(account *access.Account) *Notices {
	return &Notices{account: account, queue: queue.New[Notice](), waiting: map[Notice]bool{}}
}

// Put adds a notice.
func (ns *Notices) Put(n Notice) {
	ns.queue.Edit(func(queued []Notice, closed bool) []Notice {
		if closed || ns.waiting[n] || !ns.takeRoom(n) {
			return queued
		}
		ns.waiting[n] = true
		return append(queued, n)
	})
}

func (ns *Notices) takeRoom(n Notice) bool {
	if n.isListChange() {
		return true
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

// deliverTo is Deliver for a legacy session's stream.
func (ns *Notices) deliverTo(ctx context.Context, stream sender) {
	ns.Deliver(ctx, func(n Notice) error {
		return stream.send(newMessage(wire.Message{Method: n.Method, Params: Encode(n)}))
	})
}
