package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/params"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// request is what call, prompt and read share: a time limit, progress,
// questions, and a result that may hold files.
type request struct {
	*app
	timeout time.Duration
	output  string

	mu      sync.Mutex
	answers []string
}

// requesting gives cmd the flags of a request, and run as its action.
func (a *app) requesting(cmd *cobra.Command, run func(ctx context.Context, r *request, args []string) error) *cobra.Command {
	r := &request{app: a}
	cmd.Flags().DurationVar(&r.timeout, "timeout", 0, "give up after this long, such as 30s (default: the server's own limits)")
	cmd.Flags().StringVarP(&r.output, "output", "o", "", "save the result's binary content, or else its text, to `FILE`")
	cmd.Flags().StringArrayVar(&r.answers, "answer", nil, "answer the server's next question with a `JSON` object, or with accept or decline; repeatable")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := r.checkFlags(); err != nil {
			return err
		}
		if r.timeout == 0 {
			return run(cmd.Context(), r, args)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), r.timeout)
		defer cancel()
		return r.explainTimeout(run(ctx, r, args))
	}
	return cmd
}

func (r *request) explainTimeout(err error) error {
	if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, commands.ErrTimeout) || errors.Is(err, commands.ErrStateLost) {
		return err
	}
	outcome := "The request was not sent."
	if errors.Is(err, commands.ErrOutcomeUnknown) {
		outcome = mayHaveRun
	}
	return failed(fmt.Errorf("no result within %s", brief(r.timeout)), "To wait longer, raise --timeout.", outcome)
}

// checkFlags refuses what would otherwise fail only after the tool has run.
func (r *request) checkFlags() error {
	if r.timeout < 0 {
		return misuse(errors.New("--timeout is negative"), "Give a duration such as 30s.")
	}
	for _, answer := range r.answers {
		if _, err := params.Object([]byte(answer)); err != nil && answer != "accept" && answer != "decline" {
			return misuse(fmt.Errorf("--answer %q is not a JSON object", text.Cut(answer, 64)), `Give one such as '{"name":"Ada"}', or accept or decline.`)
		}
	}
	if r.output == "" {
		return nil
	}
	if r.output == "-" || isFolder(r.output) || !isFolder(filepath.Dir(r.output)) {
		return misuse(fmt.Errorf("cannot save to %s", r.output), "Give --output a file in a folder that exists.")
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// do makes a request through send, and meanwhile shows its progress and asks its questions.
func (r *request) do(ctx context.Context, name string, send func(context.Context, ...commands.CallOption) error) error {
	var latest atomic.Pointer[commands.Progress]
	defer r.activity.show(func() string { return describeProgress(name, latest.Load()) })()
	return send(ctx,
		commands.OnProgress(func(p commands.Progress) { latest.Store(&p) }),
		commands.OnElicitation(func(question *commands.Elicitation) { r.answer(ctx, question) }))
}

// describeProgress puts the figures first, where a narrow terminal does not cut them.
func describeProgress(name string, p *commands.Progress) string {
	switch {
	case p == nil:
		return name
	case p.Total > 0:
		const cells = 10
		share := max(0, min(1, p.Done/p.Total))
		full := int(share * cells)
		return fmt.Sprintf("%s%s %.0f%%  %s  %s", strings.Repeat("█", full), strings.Repeat("░", cells-full), 100*share, name, p.Message)
	}
	return fmt.Sprintf("%g  %s  %s", p.Done, name, p.Message)
}

func (r *request) answer(ctx context.Context, question *commands.Elicitation) {
	// The question is cancelled last, since that may end the command before a note is printed.
	defer question.Cancel()
	asks := text.Line(question.Server + " asks: " + strings.TrimSpace(question.URL+" "+question.Message))
	given, ok := r.nextAnswer()
	switch {
	case given == "decline":
		question.Decline()
	case ok:
		var content json.RawMessage
		if given != "accept" {
			content = json.RawMessage(given)
		}
		if question.URL != "" {
			r.note("%s", asks)
		}
		if err := question.Accept(content); err != nil {
			r.note("%s\n  The question is cancelled: --answer is an %s", asks, text.Line(err.Error()))
		}
	case r.canAsk():
		_ = r.ask(ctx, question) // it has said what went wrong, and the server is told "cancel"
	default:
		r.note("%s\n  There is no terminal to ask on, so the question is cancelled. Answer it with --answer %s", asks, sampleAnswer(question))
	}
}

func (r *request) nextAnswer() (answer string, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.answers) == 0 {
		return "", false
	}
	answer, r.answers = r.answers[0], r.answers[1:]
	return answer, true
}

func sampleAnswer(question *commands.Elicitation) string {
	fields := question.Fields()
	if len(fields) == 0 {
		return "accept"
	}
	if required := keep(fields, func(f commands.Field) bool { return f.Required }); len(required) > 0 {
		fields = required
	}
	return text.Line(shellQuote(string(jsonx.Object(collect(fields, func(f commands.Field) jsonx.Member {
		return jsonx.Member{Key: f.Name, Value: []byte("...")}
	})))))
}
