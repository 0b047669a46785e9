package client

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/internal/backoff"
)

const (
	// burstWait lets a burst of changes share one listing.
	burstWait = 10 * time.Millisecond
	// echoWait is how soon after a listing a change may have been caused by it.
	echoWait = 250 * time.Millisecond
	// maxRapid is how many such changes in a row are believed because the lists differ.
	maxRapid = 8
)

func (s *Session) markChanged() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Equal reports whether two listings have the same bytes.
func (l Listing) Equal(other Listing) bool {
	same := func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }
	return slices.EqualFunc(l.Tools, other.Tools, same) && slices.EqualFunc(l.Prompts, other.Prompts, same)
}

// Follow lists again whenever the server says that its lists changed, and calls
// update if they did. It returns when ctx ends or the session is lost.
//
// Some servers announce a change after every listing. So an announcement that
// closely follows a listing is put off, for longer each time in a row, while
// any later one is acted on at once.
func (s *Session) Follow(ctx context.Context, current Listing, update func(Listing)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.lost, cancel)()

	var putOff <-chan time.Time
	var listed time.Duration
	for echoes, rapid := 0, 0; ; {
		wait := optionalWait
		select {
		case <-s.changed:
		case <-putOff:
			wait = s.server().Timeouts.Start // what was too slow before gets its time
		case <-ctx.Done():
			return
		}
		if rapid++; putOff == nil && s.now()-listed > echoWait {
			rapid = 0
		}
		backoff.Sleep(ctx, burstWait)
		listing, err := s.list(ctx, current, wait)
		if putOff, listed = nil, s.now(); err == nil && !listing.Equal(current) {
			current = listing
			if update(listing); rapid < maxRapid {
				continue
			}
		}
		if !backoff.Sleep(ctx, echoWait) {
			return
		}
		if err != nil {
			s.log.Warn("the changed lists could not be read", zap.String("error", s.printable(err.Error())))
			s.markChanged()
		}
		select {
		case <-s.changed:
			putOff = time.After(backoff.Delay(time.Second, 5*time.Minute, 2*echoes))
			echoes++
		default:
			echoes = 0
		}
	}
}
