package testserver

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
)

// Break is a way to end a request without a whole response.
type Break string

// The breaks. Over HTTP/1.1, those that only HTTP/2 has close the connection.
const (
	CloseConnection Break = "close"
	ResetConnection Break = "reset"
	ProtocolError   Break = "PROTOCOL_ERROR" // resets the stream, as do the next two
	InternalError   Break = "INTERNAL_ERROR"
	RefusedStream   Break = "REFUSED_STREAM"
	GoAwayBefore    Break = "GOAWAY before" // says that the request was not taken up
	GoAwayAfter     Break = "GOAWAY after"  // says that it may have been, and closes
)

// Body is what a faulty response holds.
type Body string

// The bodies.
const (
	NoBody     Body = ""
	TextBody   Body = "text"
	NullError  Body = "an error with a null id"
	OwnError   Body = "an error with the call's id"
	BrokenBody Body = "the start of an error with the call's id"
)

// Fault is what happens to one sending of a call. With a Status there is a
// response, which a Break then cuts short.
type Fault struct {
	// AfterRun says that the tool runs first.
	AfterRun bool
	// ForgetSession drops all sessions first.
	ForgetSession bool
	Status        int
	Header        http.Header
	Body          Body
	Break         Break
}

// Faulty serves [HTTP], and gives each sending of a "write" call the next of the faults planned for its key.
type Faulty struct {
	*HTTP
	mu    sync.Mutex
	plans map[string][]Fault
}

// Plan sets the faults for the call with this key. Once they are used up, it is served.
func (f *Faulty) Plan(key string, faults ...Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.plans == nil {
		f.plans = map[string][]Fault{}
	}
	f.plans[key] = faults
}

func (f *Faulty) next(key string) (fault Fault, planned bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.plans[key]) == 0 {
		return fault, false
	}
	fault, f.plans[key] = f.plans[key][0], f.plans[key][1:]
	return fault, true
}

// Start serves over plain HTTP/1.1, or over HTTP/2 with TLS. The caller closes the server.
func (f *Faulty) Start(http2 bool) *httptest.Server {
	server := httptest.NewUnstartedServer(f)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // it would note each connection that is given up
	if !http2 {
		server.Start()
		return server
	}
	server.EnableHTTP2 = true
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) { serveHTTP2(conn, f.respond) },
	}
	server.StartTLS()
	return server
}

// respond returns the response to a request, or nil, and how it is broken, if at all.
func (f *Faulty) respond(r *http.Request) (*httptest.ResponseRecorder, Break) {
	w := httptest.NewRecorder()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, CloseConnection
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if r.Method == http.MethodGet { // a recorder cannot hold a stream open
		w.WriteHeader(http.StatusMethodNotAllowed)
		return w, ""
	}
	var call struct {
		ID     json.RawMessage
		Params struct{ Arguments arguments }
	}
	_ = json.Unmarshal(body, &call) // what is no call has no key
	fault, planned := f.next(call.Params.Arguments.Key)
	if fault.ForgetSession {
		f.Forget()
	}
	if !planned || (fault.Status == 0 && fault.Break == "") {
		f.HTTP.ServeHTTP(w, r)
		return w, ""
	}
	if fault.AfterRun {
		f.HTTP.ServeHTTP(httptest.NewRecorder(), r)
	}
	if fault.Status == 0 {
		return nil, fault.Break
	}
	return fault.response(call.ID), fault.Break
}

func (f Fault) response(id json.RawMessage) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	for name, values := range f.Header {
		w.Header()[name] = values
	}
	w.WriteHeader(f.Status)
	const refusal = `{"jsonrpc":"2.0","id":%s,"error":{"code":-32603,"message":"staged"}}`
	switch f.Body {
	case TextBody:
		fmt.Fprint(w.Body, "<html>Blocked</html>")
	case NullError:
		fmt.Fprintf(w.Body, refusal, "null")
	case OwnError:
		fmt.Fprintf(w.Body, refusal, id)
	case BrokenBody:
		fmt.Fprintf(w.Body, `{"jsonrpc":"2.0","id":%s,"err`, id)
	case NoBody:
	}
	return w
}

func (f *Faulty) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	response, broken := f.respond(r)
	control := http.NewResponseController(w)
	if response != nil {
		for name, values := range response.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(response.Code)
		_, _ = w.Write(response.Body.Bytes())
	}
	if broken == "" {
		return
	}
	if response != nil {
		_ = control.Flush()
	}
	if conn, _, err := control.Hijack(); err == nil {
		hangUp(conn, broken == ResetConnection)
	}
}

func hangUp(conn net.Conn, reset bool) {
	if tcp, ok := conn.(*net.TCPConn); ok && reset {
		_ = tcp.SetLinger(0)
	}
	conn.Close()
}
