package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// endpointWait is how long an open stream may take to name its endpoint. A
// streamable server opens one too, and never does.
const endpointWait = 3 * time.Second

var (
	errNoEndpoint   = fmt.Errorf("%w: the stream names no endpoint", ErrWrongTransport)
	errStreamClosed = errors.New("the server closed its event stream")
)

// sse is the HTTP+SSE transport: messages are posted to a URL that the server
// names, and all replies come on one event stream, whose end is the end of the session.
type sse struct {
	*httpConn
	postURL atomic.Pointer[url.URL]
	// streamEnded is closed when the goroutine that reads the stream is done.
	streamEnded chan struct{}
	closing     sync.Once
}

func dialSSE(ctx context.Context, s config.Server, opts Options, r Receiver) (Conn, error) {
	conn, err := newHTTPConn(s, opts, r)
	if err != nil {
		return nil, err
	}
	c := &sse{httpConn: conn, streamEnded: make(chan struct{})}
	ready, failed := make(chan struct{}), make(chan error, 1)
	go func() {
		failed <- c.contain(func() error { return c.readStream(ready) })
		close(c.streamEnded)
		if c.postURL.Load() != nil {
			c.close(errStreamClosed)
		}
	}()

	select {
	case <-ready:
		return c, nil
	case err = <-failed:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	c.workers.stop()
	<-c.streamEnded
	return nil, err
}

// readStream delivers the stream's messages until it ends. It closes ready once the endpoint is known.
func (c *sse) readStream(ready chan<- struct{}) error {
	hr := newHTTPRequest(c.workers.life, http.MethodGet, c.endpoint.url)
	defer hr.cancel()
	resp, err := c.endpoint.do(hr)
	if status, ok := errors.AsType[*StatusError](err); ok && status.mayMeanWrongTransport() {
		return fmt.Errorf("%w: %w", ErrWrongTransport, err)
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if !isEventStream(resp) {
		return fmt.Errorf("%w: %w", ErrWrongTransport, errNoStream)
	}

	giveUp := time.AfterFunc(endpointWait, hr.cancel)
	defer giveUp.Stop()
	events := wire.NewEventReader(resp.Body, c.limit)
	events.SkipLong = true
	defer events.Release()
	for e, ok := events.Next(); ok; e, ok = events.Next() {
		deliverEvent(&e, c.limit(), c.receiver)
		if e.Name != "endpoint" || c.postURL.Load() != nil {
			continue
		}
		giveUp.Stop()
		if err := c.setEndpoint(hr.url, string(e.Data)); err != nil {
			return err
		}
		close(ready)
	}
	if c.postURL.Load() == nil {
		return errNoEndpoint
	}
	return errStreamClosed
}

func (c *sse) setEndpoint(stream *url.URL, named string) error {
	target, err := stream.Parse(strings.TrimSpace(named))
	if err != nil {
		return errors.New("the endpoint that the stream names is not a URL")
	}
	if !c.endpoint.owns(target) {
		return otherOrigin(target)
	}
	c.postURL.Store(target)
	return nil
}

// noHeaders is for a transport that repeats nothing outside the body.
func noHeaders(*httpRequest) {}

func (c *sse) Send(r *Request) { c.start(r, c.postURL.Load(), c.send) }

func (c *sse) send(hr *httpRequest) error {
	err := c.doAndDiscard(hr)
	status, refused := errors.AsType[*StatusError](err)
	if !refused {
		return err
	}
	if gone := c.checkSession(hr, status, noHeaders); gone != nil {
		return gone
	}
	if c.deliverReplyIn(hr, status) {
		return nil
	}
	return err
}

func (c *sse) Post(ctx context.Context, m Message) error {
	return c.post(ctx, c.postURL.Load(), m, noHeaders)
}

func (c *sse) Negotiated(string) {}

func (c *sse) Close(time.Duration) { c.close(errClosed) }

func (c *sse) close(cause error) {
	c.closing.Do(func() {
		c.workers.stop()
		<-c.streamEnded
		c.receiver.Ended(cause)
	})
}
