// Package connect passes an editor's MCP messages to the daemon and back, and keeps
// the editor's connection when the daemon ends.
//
// It then answers the calls that were under way, none of which it sends again. To the
// next daemon it repeats the handshake and the subscriptions, and says where the editor had written.
package connect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// maxLine only keeps a line from being endless. The gateway has the limits that count.
	maxLine = 1 << 30
	// A daemon that ends within briefLife, maxBriefLives times in a row, is not started again until the editor's next request.
	briefLife     = time.Second
	maxBriefLives = 3
)

// Link is a connection to a daemon.
type Link interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Dial connects an editor to the daemon, which it starts if need be.
type Dial func(context.Context, control.Editor) (Link, error)

type relay struct {
	ctx     context.Context
	dial    Dial
	out     io.Writer
	writing sync.Mutex // for out
	readers sync.WaitGroup
	session session

	// sending guards the rest, and orders what is written to the daemon.
	sending    sync.Mutex
	link       Link // nil while there is none
	briefLives int
	inputEnded bool
}

// Run relays between in and out and the daemon, until the end of in or of ctx. It
// fails only if the daemon cannot be reached at first, or if in cannot be read.
func Run(ctx context.Context, in io.Reader, out io.Writer, dial Dial) error {
	r := &relay{ctx: ctx, dial: dial, out: out, session: newSession()}
	ended := make(chan error, 1)
	go func() { ended <- r.readEditor(in) }() // a read cannot be interrupted, and ends with the process
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil
	}
}

// newLineReader returns one that keeps no large buffer after a long line, which would stay with each editor.
func newLineReader(r io.Reader) *wire.LineReader {
	return wire.NewLineReader(r, func() int { return maxLine })
}

func messagesIn(line []byte) (messages []wire.Message) {
	wire.Find(line, func(m wire.Message) { messages = append(messages, m) }, func([]byte) {})
	return messages
}

func (r *relay) readEditor(in io.Reader) error {
	lines := newLineReader(in)
	defer lines.Release()
	var readErr error
	for readErr == nil {
		var line []byte
		line, readErr = lines.Next()
		if len(line) == 0 || errors.Is(readErr, wire.ErrLongLine) {
			continue
		}
		if err := r.fromEditor(append(line, '\n')); err != nil {
			return err
		}
	}
	r.sending.Lock()
	r.inputEnded = true
	if r.link != nil {
		_ = r.link.CloseWrite() // the daemon lets calls finish, and then hangs up
	}
	r.sending.Unlock()
	r.readers.Wait()
	if errors.Is(readErr, io.EOF) {
		return nil
	}
	return readErr
}

func (r *relay) fromEditor(line []byte) error {
	r.sending.Lock()
	defer r.sending.Unlock()
	messages := messagesIn(line)
	wantsReply := len(messages) == 0 // the gateway says what is wrong with it
	for _, m := range messages {
		wantsReply = wantsReply || m.IsRequest()
	}
	if r.link == nil && wantsReply {
		r.briefLives = 0
		if err := r.attach(messages); err != nil {
			return r.refuse(messages, err)
		}
	}
	for _, m := range messages {
		r.session.noteFromEditor(m)
	}
	if r.link == nil {
		return nil
	}
	if n, err := r.link.Write(line); err != nil && n == 0 {
		r.session.noteUnsent(messages) // the link's reader is about to see its end
	}
	return nil
}

// refuse answers requests that found no daemon. It returns the error if there never was one, since the editor then shows it.
func (r *relay) refuse(messages []wire.Message, why error) error {
	for _, m := range messages {
		if m.IsRequest() {
			r.toEditor(notSent(m.ID, why))
		}
	}
	if r.session.editor().Resumed {
		return nil
	}
	return why
}

// attach connects, and brings the daemon up to date. next are the messages that wait for that. The caller holds sending.
func (r *relay) attach(next []wire.Message) error {
	editor := r.session.editor()
	editor.Name = cmp.Or(editor.Name, clientName(next))
	link, err := r.dial(r.ctx, editor)
	if err != nil {
		return err
	}
	r.link = link
	replay, news := r.session.resume(editor.Name)
	r.readers.Go(func() {
		r.toEditor(news...)
		r.readDaemon(link)
	})
	for _, m := range replay {
		if _, err := link.Write(append(m.Append(nil), '\n')); err != nil {
			break // its reader sees that too
		}
	}
	return nil
}

func clientName(messages []wire.Message) string {
	for _, m := range messages {
		info := jsonx.Field(m.Params, "clientInfo")
		if info == nil {
			info = jsonx.Field(jsonx.Field(m.Params, "_meta"), wire.MetaClientInfo)
		}
		if name, _ := jsonx.String(jsonx.Field(info, "name")); name != "" {
			return name
		}
	}
	return "editor"
}

func (r *relay) readDaemon(link Link) {
	began, wasAsked := time.Now(), false
	lines := newLineReader(link)
	defer lines.Release()
	for {
		line, err := lines.Next()
		if err != nil {
			break // the daemon has ended, perhaps in the middle of this line
		}
		passOn := true
		for _, m := range messagesIn(line) {
			wasAsked = wasAsked || m.Method == control.GoodbyeMethod
			instead, isForEditor := r.session.noteFromDaemon(m)
			r.toEditor(instead...)
			passOn = passOn && isForEditor
		}
		if passOn {
			r.write(append(line, '\n'))
		}
	}
	_ = link.Close() // first, since a write to it may hold sending
	r.detach(wasAsked, time.Since(began) < briefLife)
}

// detach follows the end of a link. After a down, the daemon is started again only if the editor needs it.
func (r *relay) detach(wasAsked, wasBrief bool) {
	r.sending.Lock()
	defer r.sending.Unlock()
	r.link = nil
	r.toEditor(r.session.lose()...)
	r.briefLives++
	if !wasBrief {
		r.briefLives = 0
	}
	if wasAsked && !r.session.awaitsReply() {
		return
	}
	err := control.ErrGone
	if !r.inputEnded && r.briefLives < maxBriefLives {
		err = r.attach(nil)
	}
	if err != nil {
		r.toEditor(r.session.giveUp(err)...)
	}
}

func (r *relay) toEditor(messages ...wire.Message) {
	for _, m := range messages {
		r.write(append(m.Append(nil), '\n'))
	}
}

func (r *relay) write(line []byte) {
	r.writing.Lock()
	defer r.writing.Unlock()
	_, _ = r.out.Write(line) // an editor that has gone also ends its input
}

func notSent(id json.RawMessage, why error) wire.Message {
	return wire.Message{ID: id, Error: &wire.Error{Code: wire.CodeInternalError, Message: "mcpvisor: the request did not run: " + why.Error()}}
}
