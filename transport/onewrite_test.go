package transport

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

// writeLog is a connection that notes the size of each write.
type writeLog struct {
	net.Conn
	sizes chan int
}

func (c writeLog) Write(p []byte) (int, error) {
	c.sizes <- len(p)
	return c.Conn.Write(p)
}

func TestSmallPostIsOneWriteAndAnyBodyArrives(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	defer server.Close()
	writes := make(chan int, 1024)
	network := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &oneWriteConn{Conn: writeLog{conn, writes}}, err
	}}
	defer network.CloseIdleConnections()
	for i, size := range []int{100, 0, 1, largestJoined, largestJoined + 1, 1 << 20} {
		sent := bytes.Repeat([]byte("x"), size)
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, http.NoBody)
		if size > 0 {
			req.Body, req.ContentLength = &upload{rest: sent}, int64(size)
		}
		resp, err := network.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if !bytes.Equal(got, sent) || (size <= largestJoined && len(writes) != i+1) {
			t.Errorf("of %d bytes, %d arrived, after %d writes in all", size, len(got), len(writes))
		}
	}
}

func TestHeadFailsOnAClosedConnection(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	conn := &oneWriteConn{Conn: near}
	conn.Close()
	if _, err := io.WriteString(conn, "POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n"); err == nil {
		t.Error("the head was taken, so the body would count as sent")
	}
}
