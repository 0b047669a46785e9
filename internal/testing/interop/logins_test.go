//go:build interop && unix

package interop_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

// loginSite is two replicas of the real command behind nginx, with one token
// folder and a hosted server "s" that needs a login.
type loginSite struct {
	issuer    *authtest.Issuer
	web       *http.Client
	front     string // nginx's address
	replicas  [2]string
	processes [2]*os.Process
}

const loginUsers = 16

func loginToken(user int) string { return fmt.Sprintf("the-token-of-user-%d", user) }

func startLoginSite(t *testing.T) *loginSite {
	s := &loginSite{issuer: authtest.NewIssuer(t), web: &http.Client{Transport: &http.Transport{}, Timeout: patience}}
	t.Cleanup(s.web.CloseIdleConnections)
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	s.front = free.Addr().String()
	defer free.Close()

	tokens, callers := map[string]string{}, []map[string]string{}
	for user := range loginUsers {
		name := fmt.Sprint("user", user)
		tokens[name] = loginToken(user)
		callers = append(callers, map[string]string{"token": name, "profile": "all"})
	}
	home := t.TempDir()
	file := filepath.Join(home, "mcp.json")
	check(t, os.WriteFile(file, fmt.Appendf(nil, `{
		"mcpServers": {"s": {"url": %q}},
		"auth": {"resource": "http://%s/mcp", "tokens": %s},
		"authorization": {"profiles": {"all": {"servers": ["*"], "tools": ["*"]}}, "callers": %s}
	}`, authtest.NewServer(t, s.issuer, false).URL, s.front, must(json.Marshal(tokens)), must(json.Marshal(callers))), 0o600))

	serving := regexp.MustCompile(`"url": "http://(.*)/mcp`)
	for i := range s.replicas {
		cmd := exec.Command(cli, "serve", "-c", file, "--http", "127.0.0.1:0")
		cmd.Env = []string{"HOME=" + home, "XDG_CACHE_HOME=" + t.TempDir()}
		log := background(t, cmd, syscall.SIGTERM)
		eventually(t, func() bool { return serving.MatchString(log()) })
		s.replicas[i], s.processes[i] = serving.FindStringSubmatch(log())[1], cmd.Process
	}
	check(t, free.Close())
	s.startNginx(t)
	return s
}

// startNginx runs an nginx of its own with the manual's config.
func (s *loginSite) startNginx(t *testing.T) {
	conf := "daemon off; master_process off; pid pid; events {} http { access_log off;\n"
	for _, kind := range strings.Fields("client_body proxy fastcgi uwsgi scgi") {
		conf += kind + "_temp_path " + kind + ";\n"
	}
	addresses := strings.NewReplacer("127.0.0.1:8000", s.front, "127.0.0.1:8081", s.replicas[0], "127.0.0.1:8082", s.replicas[1])
	conf += addresses.Replace(string(must(os.ReadFile("../../../gateway/testdata/nginx.conf")))) + "}"
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(conf), 0o600))
	background(t, exec.Command(findProgram(t, "nginx", "nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr"), syscall.SIGTERM)
	eventually(t, func() bool {
		resp, err := s.web.Get("http://" + s.front + "/healthz")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
}

// call calls a tool as a modern client that cannot be asked, and returns the result's text.
func (s *loginSite) call(t *testing.T, address string, user int, tool, args string) string {
	t.Helper()
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{
		"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`, tool, args)
	req := must(http.NewRequest(http.MethodPost, "http://"+address+"/mcp", strings.NewReader(body)))
	req.Header = http.Header{
		"Authorization": {"Bearer " + loginToken(user)}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {tool},
	}
	resp := must(s.web.Do(req))
	defer resp.Body.Close()
	data := must(io.ReadAll(resp.Body))
	var reply struct{ Result json.RawMessage }
	// After a long wait, the reply is the one event of a stream.
	if json.Unmarshal(regexp.MustCompile(`(?s)\{.*\}`).Find(data), &reply) != nil || reply.Result == nil {
		t.Fatalf("%s: status %d: %s", tool, resp.StatusCode, data)
	}
	return commands.NewResult(reply.Result).Text()
}

func (s *loginSite) link(t *testing.T, address string, user int) string {
	t.Helper()
	words := s.call(t, address, user, "s__hello", "{}")
	wantText(t, words, "must log in")
	return regexp.MustCompile(`http://\S+`).FindString(words)
}

// consent visits a link, takes the redirect to an address, and returns the code there as the login tool's arguments.
func (s *loginSite) consent(t *testing.T, address, link string) string {
	t.Helper()
	browser := *s.web
	browser.CheckRedirect = func(req *http.Request, _ []*http.Request) error {
		wantEqual(t, req.URL.Host, s.front)
		req.URL.Host = address
		return nil
	}
	resp := must(browser.Get(link))
	defer resp.Body.Close()
	page := must(io.ReadAll(resp.Body))
	code := regexp.MustCompile(`<code>(.*)</code>`).FindSubmatch(page)
	if code == nil {
		t.Fatalf("no code in %s", page)
	}
	return fmt.Sprintf(`{"code":%q}`, code[1])
}

func TestReplicasShareALogin(t *testing.T) {
	s := startLoginSite(t)
	// Each route names who gives the URL, takes the redirect and takes the code.
	// nginx picks for the first users, and the others try every combination.
	routes := [][3]string{{s.front, s.front, s.front}, {s.front, s.front, s.front}, {s.front, s.front, s.front}}
	for n := range 8 {
		routes = append(routes, [3]string{s.replicas[n&1], s.replicas[n>>1&1], s.replicas[n>>2]})
	}
	for user, route := range routes {
		link := s.link(t, route[0], user)
		for _, replica := range s.replicas {
			wantEqual(t, s.link(t, replica, user), link)
		}
		wantText(t, s.call(t, route[2], user, "s__login", s.consent(t, route[1], link)), "is logged in")
		for _, address := range []string{s.replicas[0], s.replicas[1], s.front} {
			wantEqual(t, s.call(t, address, user, "s__hello", "{}"), "hello")
		}
	}
	wantEqual(t, s.issuer.Count("/register"), 1)
	wantEqual(t, s.issuer.Count("authorization_code"), len(routes))
}

func TestALoginBeginsAnewAfterItsReplicaIsKilled(t *testing.T) {
	const done, waiting = 0, 1 // users
	s := startLoginSite(t)
	doomed, survivor := s.replicas[0], s.replicas[1]
	wantText(t, s.call(t, doomed, done, "s__login", s.consent(t, doomed, s.link(t, doomed, done))), "is logged in")
	lost := s.link(t, doomed, waiting)
	code := s.consent(t, s.front, lost)
	check(t, s.processes[0].Kill())

	wantEqual(t, s.call(t, survivor, done, "s__hello", "{}"), "hello")
	wantText(t, s.call(t, survivor, waiting, "s__login", code), "failed or expired", "new link")
	link := s.link(t, s.front, waiting)
	wantEqual(t, link == lost, false)
	wantText(t, s.call(t, s.front, waiting, "s__login", s.consent(t, s.front, link)), "is logged in")
	wantEqual(t, s.call(t, s.front, waiting, "s__hello", "{}"), "hello")
}
