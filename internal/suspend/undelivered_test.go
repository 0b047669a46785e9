package suspend_test

import (
	"context"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/budget"
	"github.com/mcpvisor/mcpvisor/internal/suspend"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
)

type newsError struct{ undelivered bool }

func (*newsError) Error() string  { return "news" }
func (e *newsError) Undelivered() { e.undelivered = true }

func TestAnErrorThatNoRequestWaitsForIsUndelivered(t *testing.T) {
	for _, parks := range []bool{false, true} {
		bubble.Test(t, func(t *testing.T) {
			table := suspend.New[string](config{
				TTL: time.Minute, QuestionSize: func(*question) int { return 0 }, ResultSize: func(string, error) int { return 0 },
			})
			news := &newsError{}
			first := request{Limits: suspend.Limits{Open: 1, Bytes: 1 << 20, Budget: budget.New(1<<20, nil)}}
			_, _ = table.Start(t.Context(), first, func(_ context.Context, c *call) (string, error) {
				if parks {
					c.Ask(newQuestion("Sure?"))
				}
				time.Sleep(time.Second)
				return "", news
			})
			table.Close()
			if news.undelivered != parks {
				t.Errorf("parked: %v, undelivered: %v", parks, news.undelivered)
			}
		})
	}
}
