package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// streamPlace is where an event stream can be picked up again.
type streamPlace struct {
	lastID string
	retry  time.Duration // the wait that the server asked for, or 0
}

func (p *streamPlace) note(e *wire.Event) {
	p.lastID = cmp.Or(e.ID, p.lastID)
	p.retry = min(cmp.Or(e.Retry, p.retry), longestWait)
}

// replyReader reads the successful response to a request, which is JSON or a
// stream of events, until it has delivered the reply.
type replyReader struct {
	conn     *streamable
	http     *httpRequest
	answered bool
	place    streamPlace
}

func (r *replyReader) read(resp *http.Response) error {
	if !isEventStream(resp) {
		return r.readJSON(resp)
	}
	err := r.readEvents(resp)
	// Unless the server names a wait, a broken stream is first tried again at once.
	for wait := 10 * time.Millisecond; errors.Is(err, errCutShort) && r.canResume(); wait = time.Second {
		if !backoff.Sleep(r.http, cmp.Or(r.place.retry, wait)) {
			break
		}
		resp, failure := r.conn.openStream(r.http, r.place.lastID)
		if failure != nil {
			// Only its text is kept: why this request was turned away says nothing of the first.
			return fmt.Errorf("%w, and resuming failed: %s", errCutShort, failure.Error())
		}
		err = r.readEvents(resp)
	}
	return err
}

func (r *replyReader) canResume() bool {
	return r.place.lastID != "" && r.http.request.Session == "" && !wire.IsModern(r.http.request.Version)
}

func (r *replyReader) readJSON(resp *http.Response) error {
	body, err := r.conn.endpoint.readBody(r.http, resp)
	if err != nil {
		return err
	}
	if len(body) == 0 && resp.StatusCode == http.StatusAccepted {
		return nil // the reply may yet come on the server's stream
	}
	if err := r.deliver(body); err != nil || r.answered {
		return err
	}
	return errors.New("the response is not a JSON-RPC reply")
}

func (r *replyReader) readEvents(resp *http.Response) error {
	defer resp.Body.Close()
	body := r.conn.endpoint.meter(r.http, resp)
	defer body.endMessage()
	events := wire.NewEventReader(body, r.conn.endpoint.opts.MessageLimit)
	defer events.Release()
	for !r.answered {
		e, ok := events.Next()
		if !ok {
			return errCutShort
		}
		body.endMessage()
		r.place.note(&e)
		switch {
		case e.TooLong:
			return tooLarge(r.conn.limit())
		case e.Name == "endpoint":
			return ErrWrongTransport
		case e.IsMessage():
			if err := r.deliver(e.Data); err != nil {
				return err
			}
		}
	}

	// The stream should end now, and reading to its end saves the TCP connection.
	defer time.AfterFunc(time.Second, r.http.cancel).Stop()
	for more := true; more; {
		_, more = events.Next()
		body.endMessage()
	}
	return nil
}

// deliver hands over the messages in a body or event, or says that the reply is broken.
func (r *replyReader) deliver(data []byte) error {
	receiver, id := r.conn.receiver, r.http.request.ID
	wire.Find(data, func(m Message) {
		// In a request's own response, a reply without a usable id is its reply too.
		if named := wire.NumericID(m.ID); m.IsReply() && (named == id || named == 0) {
			r.answered = true
		}
		if borrowed := r.http.request.Session; borrowed != "" {
			m = markBorrowed(m, borrowed)
		}
		receiver.Receive(m, id)
	}, receiver.Noise)
	if !r.answered && wire.BrokenReplyID(data) == id {
		return errMalformed
	}
	return nil
}
