package suspend_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/budget"
	"github.com/mcpvisor/mcpvisor/internal/suspend"
)

// question is a suspend.Question whose answer is a string.
type question struct {
	text, answer string
	once         sync.Once
	done         chan struct{}
}

func newQuestion(text string) *question { return &question{text: text, done: make(chan struct{})} }

func (q *question) Done() <-chan struct{} { return q.done }
func (q *question) Cancel()               { q.settle("cancelled") }

func (q *question) settle(answer string) {
	q.once.Do(func() {
		q.answer = answer
		close(q.done)
	})
}

// In this example a request's Value is its name, and a result is a string.
type (
	call    = suspend.Call[string, *question, string]
	config  = suspend.Config[*question, string]
	request = suspend.Request[string]
)

func Example() {
	table := suspend.New[string](config{
		TTL:          time.Minute,
		QuestionSize: func(q *question) int { return len(q.text) },
		ResultSize:   func(result string, _ error) int { return len(result) },
	})
	defer table.Close()
	ctx := context.Background()
	limits := suspend.Limits{Open: 8, Bytes: 1 << 20, Budget: budget.New(1<<30, nil)}

	first := request{Owner: "ann", Subject: "book", Limits: limits, Value: new("the first request")}
	step, _ := table.Start(ctx, first, func(ctx context.Context, c *call) (string, error) {
		q := newQuestion("How many?")
		c.Ask(q)
		select {
		case <-q.Done():
			return fmt.Sprintf("booked %s, in %s", q.answer, *c.Waiting()), nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
	fmt.Println(step.Question.text)

	second := request{Owner: "ann", Subject: "book", Limits: limits, Value: new("the second request")}
	parked, _ := table.Find(second.Owner, second.Subject, step.Token)
	step, _ = parked.Resume(ctx, second, func(q *question) { q.settle("3") })
	fmt.Println(step.Result)
	// Output:
	// How many?
	// booked 3, in the second request
}
