package client

import (
	"bytes"
	"context"
	"encoding/json"
	"math/rand/v2"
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

	// shortestTTL keeps a server from being asked without pause, and longestTTL a number from overflowing.
	shortestTTL, longestTTL = time.Second, 24 * time.Hour
	// slowestPoll is how rarely a listing that never changes is read again, unless its own ttlMs is longer.
	slowestPoll = time.Minute
)

func (l *lister) markChanged() {
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

// Equal reports whether two listings have the same bytes.
func (l Listing) Equal(other Listing) bool {
	same := func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }
	return slices.EqualFunc(l.Tools, other.Tools, same) && slices.EqualFunc(l.Prompts, other.Prompts, same)
}

// freshFor turns the ttlMs of a modern server's tools and prompts into [Listing.freshFor].
// Most servers give 0, "stale at once", and mean nothing by it if they announce their changes.
func (l *lister) freshFor(tools, prompts time.Duration) time.Duration {
	caps := l.core.protocol().server.Capabilities
	if tools == 0 && caps.Tools != nil && caps.Tools.ListChanged {
		tools = never
	}
	if prompts == 0 && caps.Prompts != nil && caps.Prompts.ListChanged {
		prompts = never
	}
	if ttl := min(tools, prompts); l.core.protocol().modern && ttl != never {
		return max(ttl, shortestTTL)
	}
	return 0
}

// expiry returns a channel that fires when a listing is to be read again though
// the server has said nothing. Hosts hold on to tools, so there is no "next access"
// to wait for, and the protocol asks such polling for backoff and jitter.
func (l Listing) expiry(timesUnchanged int) <-chan time.Time {
	if l.freshFor == 0 {
		return nil
	}
	wait := backoff.Delay(l.freshFor, max(l.freshFor, slowestPoll), timesUnchanged/3)
	return time.After(wait + rand.N(wait/10))
}

// Follow lists again whenever the server says that its lists changed or their
// time is up, and calls update if they did change. It returns when ctx ends or the session is lost.
//
// Some servers announce a change after every listing. So an announcement that
// closely follows a listing is put off, for longer each time in a row, while
// any later one is acted on at once.
func (s *Session) Follow(ctx context.Context, current Listing, update func(Listing)) {
	s.lists.follow(ctx, current, update)
}

func (l *lister) follow(ctx context.Context, current Listing, update func(Listing)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.core.usable, cancel)()

	var putOff <-chan time.Time
	var listed time.Duration
	for echoes, rapid, timesUnchanged := 0, 0, 0; ; {
		wait := optionalWait
		select {
		case <-l.changed:
		case <-current.expiry(timesUnchanged):
			timesUnchanged++
		case <-putOff:
			wait = l.core.server().Timeouts.Start // what was too slow before gets its time
		case <-ctx.Done():
			return
		}
		rapid++
		if putOff == nil && l.core.now()-listed > echoWait {
			rapid = 0
		}
		backoff.Sleep(ctx, burstWait)
		listing, err := l.list(ctx, current, wait)
		putOff, listed = nil, l.core.now()
		changed := err == nil && !listing.Equal(current)
		if err == nil {
			current = listing
		}
		if changed {
			timesUnchanged = 0
			update(listing)
			if rapid < maxRapid {
				continue
			}
		}
		if !backoff.Sleep(ctx, echoWait) {
			return
		}
		if err != nil {
			l.core.log.Warn("the changed lists could not be read", zap.String("error", l.core.printable(err.Error())))
			l.markChanged()
		}
		select {
		case <-l.changed:
			putOff = time.After(backoff.Delay(time.Second, 5*time.Minute, 2*echoes))
			echoes++
		default:
			echoes = 0
		}
	}
}
