package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/names"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// goodbyeWait is how long an editor that does not read can hold up a down.
const goodbyeWait = 100 * time.Millisecond

// editorMember is an editor's connection.
type editorMember struct {
	member
	reading *reading
	out     *editorWriter
	// stop ends its gateway session, and the watch of its files.
	stop context.CancelFunc
}

// serveEditor is a gateway on the exchange's connection, until either end hangs up.
func (c *served) serveEditor(ctx context.Context, x *control.Exchange) error {
	if x.Workspace == nil || x.Editor == nil {
		return errors.New("the request names no editor")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var d *deployment
	e := &editorMember{stop: stop}
	err := c.withDeployment(ctx, *x.Workspace, func(fitting *deployment, r *reading) (err error) {
		d = fitting
		if err := d.startGateway(); err != nil {
			return fmt.Errorf("%w: %w", control.ErrConfig, err)
		}
		c.editors++
		id := fmt.Sprintf("%s #%d in %s", text.Cut(x.Editor.Name, 64), c.editors, x.Workspace.Dir)
		if e.member, err = d.join(ctx, id, r, untold(x.Editor, r.servers)); err != nil {
			return err
		}
		e.reading, e.out = r, &editorWriter{conn: x.Conn, view: e.view}
		d.editors[e] = true
		c.watch(ctx, r.files) // it may include files of its own folder
		// Under the lock, so that no goodbye comes first. If the editor has gone, its session ends at once.
		_ = control.Send(x.Conn, control.Reply{Last: true})
		return nil
	})
	if err != nil {
		return err
	}
	if err := d.gateway.ServeSession(context.WithValue(ctx, writerKey{}, e.out), e.view.Owner().Session, x.Conn, e.out); err != nil {
		c.opts.Log.Debug("an editor's connection has failed: " + err.Error())
	}
	c.mu.Lock()
	d.dismiss(e, false)
	c.mu.Unlock()
	_ = e.view.End(d.life) // it fails only if the deployment is closing
	return nil
}

// dismiss hangs up on an editor, whose session then ends. asked says that somebody has run down. It can be repeated.
func (d *deployment) dismiss(e *editorMember, asked bool) {
	if d.editors[e] {
		delete(d.editors, e)
		e.out.hangUp(asked)
		e.stop()
	}
}

func (d *deployment) startGateway() (err error) {
	if d.gateway != nil {
		return d.gateway.CheckLocal()
	}
	if d.first().gatewayErr != nil {
		return d.first().gatewayErr
	}
	d.gateway, err = gateway.NewServer(d.life, d.rt, d.first().gateway, gateway.WithLogger(d.config.opts.Log), gateway.WithLogins(d.config.opts.Logins))
	if err != nil {
		return err
	}
	return d.gateway.CheckLocal()
}

// untold returns the servers at which an editor has lost state and has not heard of it.
func untold(e *control.Editor, servers []config.Server) []string {
	return slices.DeleteFunc(slices.Clone(e.Written), func(name string) bool {
		i := slices.IndexFunc(servers, func(s config.Server) bool { return s.Name == name })
		if i < 0 || servers[i].NoPrefix { // any tool could be its, so nothing says that it was meant
			return false
		}
		return slices.ContainsFunc(e.Told, func(tool string) bool { return names.MayOwn(servers[i].WithDefaults().Prefix, tool) })
	})
}

// editorWriter passes the gateway's lines on. Ahead of them it tells connect where the session
// has written, so connect knows of each write whose result the editor has seen.
type editorWriter struct {
	conn *control.Conn
	view *supervisor.View

	mu      sync.Mutex
	midLine bool
	written []string
	// hasTold is false until the first line. That always tells, since connect keeps its list of told calls until then.
	hasTold bool
}

func (w *editorWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	rest := p
	if w.midLine { // that line may be followed by others
		end := slices.Index(p, '\n') + 1
		if end == 0 {
			return w.conn.Write(p)
		}
		if _, err := w.conn.Write(p[:end]); err != nil {
			return 0, err
		}
		rest = p[end:]
	}
	w.tellWritten()
	w.midLine = len(rest) > 0 && rest[len(rest)-1] != '\n'
	if len(rest) > 0 {
		if _, err := w.conn.Write(rest); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// writerKey is a context's key for the [editorWriter] of the editor that makes a call.
type writerKey struct{}

// tellOfCancelledWrites is a middleware. A cancelled call may have run, and has no reply that would bring connect that news.
func tellOfCancelledWrites(next registry.CallFunc) registry.CallFunc {
	return func(ctx context.Context, tool string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
		res, err := next(ctx, tool, args, opts...)
		if ctx.Err() == nil {
			return res, err
		}
		if w, isEditors := ctx.Value(writerKey{}).(*editorWriter); isEditors {
			w.mu.Lock()
			defer w.mu.Unlock()
			if !w.midLine { // else the line's end tells
				w.tellWritten()
			}
		}
		return res, err
	}
}

func (w *editorWriter) tellWritten() {
	if now := w.view.Written(); !w.hasTold || !slices.Equal(now, w.written) {
		w.written, w.hasTold = now, true
		params, _ := jsonx.Marshal(control.WrittenParams{Servers: now}) // strings always encode
		w.notify(control.WrittenMethod, params)
	}
}

func (w *editorWriter) notify(method string, params []byte) {
	m := wire.Message{Method: method, Params: params}
	_, _ = w.conn.Write(append(m.Append(nil), '\n')) // the next write fails too
}

// hangUp comes before the session ends, so that connect answers the calls in flight and keeps its marks.
func (w *editorWriter) hangUp(asked bool) {
	_ = w.conn.SetWriteDeadline(time.Now().Add(goodbyeWait))
	w.mu.Lock()
	defer w.mu.Unlock()
	if asked && !w.midLine {
		w.notify(control.GoodbyeMethod, nil)
	}
	_ = w.conn.Close()
}
