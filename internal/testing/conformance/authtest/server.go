package authtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Server is an MCP server that wants a token with the scope "read". Its tool
// "hello" answers "hello"; "erase" also needs the scope "write"; "forbidden"
// is refused with a plain 403.
type Server struct {
	URL string
	// Ran counts the calls that reached a tool.
	Ran atomic.Int64

	issuer, named atomic.Pointer[Issuer]
}

// NewServer starts a server that takes issuer's tokens. With sessions it speaks
// protocol 2025-11-25, and otherwise 2026-07-28 as well.
func NewServer(t testing.TB, issuer *Issuer, sessions bool) *Server {
	s := &Server{}
	s.MoveTo(issuer)
	tools := mcp.NewServer(&mcp.Implementation{Name: "guarded", Version: "1"}, nil)
	for _, name := range []string{"hello", "erase", "forbidden"} {
		mcp.AddTool(tools, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			s.Ran.Add(1)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name}}}, nil, nil
		})
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", s.guard(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools },
		&mcp.StreamableHTTPOptions{Stateless: !sessions})))
	mux.HandleFunc("/metadata", func(w http.ResponseWriter, _ *http.Request) {
		var issuers []string
		if named := s.named.Load(); named != nil {
			issuers = append(issuers, named.URL)
		}
		issuers = append(issuers, s.issuer.Load().URL)
		reply(w, http.StatusOK, map[string]any{"resource": s.URL, "authorization_servers": issuers})
	})
	server := httptest.NewUnstartedServer(mux)
	s.URL = "http://" + server.Listener.Addr().String() + "/mcp"
	server.Start()
	t.Cleanup(func() {
		for session := range tools.Sessions() {
			_ = session.Close()
		}
		server.CloseClientConnections()
		server.Close()
	})
	return s
}

// MoveTo makes the server take another issuer's tokens only.
func (s *Server) MoveTo(issuer *Issuer) { s.issuer.Store(issuer) }

// AlsoName puts issuer first in the server's metadata, without taking its tokens.
func (s *Server) AlsoName(issuer *Issuer) { s.named.Store(issuer) }

func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		req.Body = io.NopCloser(bytes.NewReader(body))
		refuse := func(status int, params string) {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer resource_metadata="http://%s/metadata", %s`, req.Host, params))
			w.WriteHeader(status)
		}
		scopes, ok := s.issuer.Load().Scopes(strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "), s.URL)
		switch {
		case !ok:
			refuse(http.StatusUnauthorized, `scope="read"`)
		case !slices.Contains(scopes, "read"):
			refuse(http.StatusForbidden, `error="insufficient_scope", scope="read"`)
		case bytes.Contains(body, []byte(`"erase"`)) && !slices.Contains(scopes, "write"):
			refuse(http.StatusForbidden, `error="insufficient_scope", scope="write"`)
		case bytes.Contains(body, []byte(`"forbidden"`)):
			w.WriteHeader(http.StatusForbidden)
		default:
			next.ServeHTTP(w, req)
		}
	})
}
