package testserver

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// http2Conn is a small HTTP/2 server that can send the resets which net/http's
// never does. It serves one request at a time, and only bodies that need no flow control.
type http2Conn struct {
	conn    *tls.Conn
	frames  *http2.Framer
	respond func(*http.Request) (*httptest.ResponseRecorder, Break)

	requests map[uint32]*http.Request
	bodies   map[uint32][]byte
	// served is the highest stream that was taken up. Once goneAway, no higher one is.
	served   uint32
	goneAway bool
}

func serveHTTP2(conn *tls.Conn, respond func(*http.Request) (*httptest.ResponseRecorder, Break)) {
	c := &http2Conn{
		conn: conn, frames: http2.NewFramer(conn, conn), respond: respond,
		requests: map[uint32]*http.Request{}, bodies: map[uint32][]byte{},
	}
	c.frames.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_, err := io.ReadFull(conn, make([]byte, len(http2.ClientPreface)))
	if err == nil {
		err = c.frames.WriteSettings()
	}
	for err == nil {
		err = c.readFrame()
	}
}

func (c *http2Conn) readFrame() error {
	frame, err := c.frames.ReadFrame()
	switch frame := frame.(type) {
	case *http2.SettingsFrame:
		if !frame.IsAck() {
			return c.frames.WriteSettingsAck()
		}
	case *http2.MetaHeadersFrame:
		r := httptest.NewRequest(frame.PseudoValue("method"), frame.PseudoValue("path"), nil)
		for _, field := range frame.RegularFields() {
			r.Header.Add(field.Name, field.Value)
		}
		c.requests[frame.StreamID] = r
		if frame.StreamEnded() {
			return c.serve(frame.StreamID)
		}
	case *http2.DataFrame:
		c.bodies[frame.StreamID] = append(c.bodies[frame.StreamID], frame.Data()...)
		if frame.StreamEnded() {
			return c.serve(frame.StreamID)
		}
	}
	return err
}

func (c *http2Conn) serve(stream uint32) error {
	if c.goneAway && stream > c.served {
		return nil
	}
	r := c.requests[stream]
	r.Body = io.NopCloser(bytes.NewReader(c.bodies[stream]))
	response, broken := c.respond(r)
	if broken == GoAwayBefore && stream > c.served {
		c.goneAway = true
		return c.frames.WriteGoAway(c.served, http2.ErrCodeNo, nil)
	}
	c.served = max(c.served, stream)
	if response != nil {
		if err := c.write(stream, response, broken == ""); err != nil {
			return err
		}
	}
	switch broken {
	case ProtocolError:
		return c.frames.WriteRSTStream(stream, http2.ErrCodeProtocol)
	case InternalError:
		return c.frames.WriteRSTStream(stream, http2.ErrCodeInternal)
	case RefusedStream, GoAwayBefore:
		return c.frames.WriteRSTStream(stream, http2.ErrCodeRefusedStream)
	case GoAwayAfter:
		// The debug text is the server's to choose, and must not pass for a refusal.
		_ = c.frames.WriteGoAway(c.served, http2.ErrCodeInternal, []byte("stream error: stream ID 1; REFUSED_STREAM; received from peer"))
		return io.EOF
	case CloseConnection, ResetConnection:
		hangUp(c.conn.NetConn(), broken == ResetConnection)
		return io.EOF
	}
	return nil
}

func (c *http2Conn) write(stream uint32, response *httptest.ResponseRecorder, whole bool) error {
	var block bytes.Buffer
	fields := hpack.NewEncoder(&block)
	fields.SetMaxDynamicTableSize(0) // so that each block stands alone
	_ = fields.WriteField(hpack.HeaderField{Name: ":status", Value: strconv.Itoa(response.Code)})
	for name, values := range response.Header() {
		_ = fields.WriteField(hpack.HeaderField{Name: strings.ToLower(name), Value: values[0]})
	}
	if err := c.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true}); err != nil {
		return err
	}
	return c.frames.WriteData(stream, whole, response.Body.Bytes())
}
