package suspend_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/budget"
	"github.com/mcpvisor/mcpvisor/internal/suspend"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
)

const mib = 1 << 20

type (
	step    = suspend.Step[*question, string]
	runFunc = func(context.Context, *call) (string, error)
)

type fixture struct {
	*testing.T
	table  *suspend.Table[string, *question, string]
	limits suspend.Limits
	open   atomic.Int32
	// parkDelay passes between a question and its parking.
	parkDelay time.Duration
}

// scenario runs test on a fake clock, and checks that a closed table holds nothing.
func scenario(t *testing.T, test func(f *fixture)) {
	bubble.Test(t, func(t *testing.T) {
		f := &fixture{T: t, limits: suspend.Limits{Open: 2, Bytes: 4 * mib, Budget: budget.New(7*mib, nil)}}
		f.table = suspend.New[string](config{
			TTL:     time.Minute,
			MaxOpen: 3,
			QuestionSize: func(q *question) int {
				time.Sleep(f.parkDelay)
				return len(q.text)
			},
			ResultSize: func(result string, _ error) int { return len(result) },
			OnOpen:     func(_ string, delta int) { f.open.Add(int32(delta)) },
		})
		test(f)
		start := time.Now()
		f.table.Close()
		if f.open.Load() != 0 || f.limits.Budget.Held() != 0 || time.Since(start) != 0 {
			t.Errorf("Close took %v, and left %d questions and %d bytes", time.Since(start), f.open.Load(), f.limits.Budget.Held())
		}
	})
}

func (f *fixture) request(owner string) request {
	return request{Owner: owner, Subject: "book", Limits: f.limits, Value: &owner}
}

func (f *fixture) start(owner string, run runFunc) (step, error) {
	return f.table.Start(f.Context(), f.request(owner), run)
}

func (f *fixture) park(owner string, run runFunc) step {
	f.Helper()
	s, err := f.start(owner, run)
	if err != nil || s.Token == "" {
		f.Fatalf("the call was not parked: %+v, %v", s, err)
	}
	return s
}

// resume leaves the question open if answer is empty.
func (f *fixture) resume(owner, token, answer string) (step, error) {
	parked, err := f.table.Find(owner, "book", token)
	if err != nil {
		return step{}, err
	}
	return parked.Resume(f.Context(), f.request(owner), func(q *question) {
		if answer != "" {
			q.settle(answer)
		}
	})
}

func (f *fixture) wantError(got, want error) {
	f.Helper()
	if !errors.Is(got, want) {
		f.Errorf("got %v, want %v", got, want)
	}
}

// asking asks all of texts at once, and returns the answers.
func asking(texts ...string) runFunc {
	return func(ctx context.Context, c *call) (answers string, _ error) {
		var questions []*question
		for _, text := range texts {
			q := newQuestion(text)
			questions = append(questions, q)
			c.Ask(q)
		}
		for _, q := range questions {
			select {
			case <-q.Done():
				answers += q.answer
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}
		return answers, nil
	}
}

// impatient asks, and returns size bytes a second later with no answer.
func impatient(size int) runFunc {
	return func(_ context.Context, c *call) (string, error) {
		c.Ask(newQuestion("?"))
		time.Sleep(time.Second)
		return strings.Repeat("x", size), nil
	}
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestQuestionsComeInOrderAndUnansweredOnesAgain(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.park("ann", asking("a", "b"))
		asked := ""
		for _, answer := range []string{"1", "", "2"} {
			asked += s.Question.text
			spent := s.Token
			s, _ = f.resume("ann", spent, answer)
			_, err := f.resume("ann", spent, "again")
			f.wantError(err, suspend.ErrUnknownToken)
		}
		if asked != "abb" || s.Result != "12" {
			f.Errorf("asked %q, and got %+v", asked, s)
		}
	})
}

func TestATokenIsForOneOwnerAndSubject(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.park("ann", asking("?"))
		parked, _ := f.table.Find("ann", "book", s.Token)
		for _, other := range []request{{Owner: "bob", Subject: "book"}, {Owner: "ann", Subject: "pay"}} {
			_, err := f.table.Find(other.Owner, other.Subject, s.Token)
			f.wantError(err, suspend.ErrUnknownToken)
			_, err = parked.Resume(f.Context(), other, (*question).Cancel)
			f.wantError(err, suspend.ErrUnknownToken)
		}
		if s, err := f.resume("ann", s.Token, "yes"); s.Result != "yes" {
			f.Errorf("the owner got %+v, %v", s, err)
		}
	})
}

func TestOneOfManyIsAdmittedAndOneResumes(t *testing.T) {
	scenario(t, func(f *fixture) {
		parked, _ := f.table.Find("ann", "book", f.park("ann", asking("?")).Token)
		var admitted, answered atomic.Int32
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				if parked.Admit() {
					admitted.Add(1)
				}
				_, _ = parked.Resume(f.Context(), f.request("ann"), func(q *question) {
					answered.Add(1)
					q.settle("yes")
				})
			})
		}
		wg.Wait()
		if admitted.Load() != 1 || answered.Load() != 1 {
			f.Errorf("%d admitted, %d answered", admitted.Load(), answered.Load())
		}
	})
}

func TestOnlyTheWaitingRequestCancelsACall(t *testing.T) {
	scenario(t, func(f *fixture) {
		var running *call
		first, cancel := context.WithCancel(f.Context())
		s, _ := f.table.Start(first, f.request("ann"), func(ctx context.Context, c *call) (string, error) {
			running = c
			c.Ask(newQuestion("?"))
			<-ctx.Done()
			return "partial", ctx.Err()
		})
		cancel()
		synctest.Wait()
		if running.Waiting() != nil || f.open.Load() != 1 {
			f.Error("the call is not parked apart from its first request")
		}
		second, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		parked, _ := f.table.Find("ann", "book", s.Token)
		s, _ = parked.Resume(second, f.request("ann"), (*question).Cancel)
		if s.Result != "partial" || second.Err() == nil || running.Waiting() != nil {
			f.Errorf("got %+v", s)
		}
	})
}

func TestAParkedCallExpires(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.park("ann", asking("?"))
		sleep(time.Minute - 1)
		s, err := f.resume("ann", s.Token, "")
		f.wantError(err, nil)
		sleep(time.Until(s.Expires) - 1)
		if f.open.Load() != 1 {
			f.Error("the call expired early")
		}
		sleep(1)
		_, err = f.resume("ann", s.Token, "late")
		f.wantError(err, suspend.ErrUnknownToken)
		if s.Question.answer != "cancelled" || f.limits.Budget.Held() != 0 {
			f.Errorf("the answer is %q, and %d bytes are held", s.Question.answer, f.limits.Budget.Held())
		}
	})
}

func TestOpenQuestionsAreLimited(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.park("ann", asking("?"))
		f.park("ann", impatient(1))
		_, err := f.start("ann", asking("?"))
		f.wantError(err, suspend.ErrTooMany)
		f.park("bob", asking("?"))
		_, err = f.start("cy", asking("?"))
		f.wantError(err, suspend.ErrTooMany)
		sleep(time.Second)
		f.park("ann", asking("?")) // in the place of the call that has ended
	})
}

func TestRequestsAndQuestionsCountAsBytes(t *testing.T) {
	scenario(t, func(f *fixture) {
		large := strings.Repeat("?", 3*mib)
		f.park("ann", asking(large))
		req := f.request("ann")
		req.Size = mib
		_, err := f.table.Start(f.Context(), req, asking("?"))
		f.wantError(err, suspend.ErrNoRoom)
		f.park("bob", asking(large))
		f.limits.Budget.SetLimit(f.limits.Budget.Held())
		_, err = f.start("cy", asking("?"))
		f.wantError(err, suspend.ErrNoRoom)
	})
}

func TestResultsOfParkedCallsAreBounded(t *testing.T) {
	scenario(t, func(f *fixture) {
		kept := f.park("ann", impatient(5*mib))
		sleep(time.Millisecond)
		dropped := f.park("ann", impatient(mib))
		sleep(time.Second)
		if held := f.limits.Budget.Held(); held < 5*mib || held >= 6*mib || f.open.Load() != 0 {
			f.Errorf("%d bytes are held, and %d questions open", held, f.open.Load())
		}
		_, err := f.start("ann", asking())
		f.wantError(err, suspend.ErrNotStarted)
		f.wantError(err, suspend.ErrNoRoom)

		// Another owner has room of its own, until the common budget is spent.
		f.park("bob", impatient(3*mib))
		sleep(time.Millisecond)
		beyondBudget := f.park("cy", impatient(1))
		sleep(time.Second)
		_, err = f.resume("cy", beyondBudget.Token, "late")
		f.wantError(err, suspend.ErrResultDropped)

		_, err = f.resume("ann", dropped.Token, "late")
		f.wantError(err, suspend.ErrResultDropped)
		if s, err := f.resume("ann", kept.Token, "late"); len(s.Result) != 5*mib {
			f.Errorf("got %d bytes, %v", len(s.Result), err)
		}
		f.park("ann", asking("?"))
	})
}

func TestSurplusAndLateQuestionsAreCancelled(t *testing.T) {
	scenario(t, func(f *fixture) {
		var ended *call
		s := f.park("ann", func(ctx context.Context, c *call) (string, error) {
			ended = c
			return asking(strings.Split("abcdefghijklmnopq", "")...)(ctx, c)
		})
		synctest.Wait()
		for s.Token != "" {
			s, _ = f.resume("ann", s.Token, ".")
		}
		late := newQuestion("?")
		ended.Ask(late)
		if s.Result != strings.Repeat(".", 16)+"cancelled" || late.answer != "cancelled" {
			f.Errorf("got %q and %q", s.Result, late.answer)
		}
	})
}

func TestAPanicCostsOneCall(t *testing.T) {
	scenario(t, func(f *fixture) {
		for want, leave := range map[string]func(){"boom": func() { panic("boom") }, "without returning": runtime.Goexit} {
			s, _ := f.start("ann", func(context.Context, *call) (string, error) {
				leave()
				return "", nil
			})
			if s.Err == nil || !strings.Contains(s.Err.Error(), want) {
				f.Errorf("got %v, want %q", s.Err, want)
			}
		}
		s := f.park("ann", asking("?"))
		parked, _ := f.table.Find("ann", "book", s.Token)
		func() {
			defer func() { _ = recover() }()
			_, _ = parked.Resume(f.Context(), f.request("ann"), func(*question) { panic("boom") })
		}()
		<-s.Question.Done() // the call is not left running
	})
}

func TestCloseJoinsEveryCall(t *testing.T) {
	scenario(t, func(f *fixture) {
		var ended atomic.Int32
		slowToEnd := func(ctx context.Context, c *call) (string, error) {
			<-ctx.Done()
			c.Ask(newQuestion("after Close"))
			time.Sleep(time.Second)
			ended.Add(1)
			return "", nil
		}
		s := f.park("ann", func(ctx context.Context, c *call) (string, error) {
			c.Ask(newQuestion("?"))
			return slowToEnd(ctx, c)
		})
		go func() {
			_, err := f.start("ann", slowToEnd)
			f.wantError(err, suspend.ErrClosed)
		}()
		synctest.Wait()
		f.table.Close()
		if ended.Load() != 2 {
			f.Errorf("%d calls have ended", ended.Load())
		}
		_, err := f.resume("ann", s.Token, "late")
		f.wantError(err, suspend.ErrUnknownToken)
		_, err = f.start("ann", asking())
		f.wantError(err, suspend.ErrNotStarted)
		f.wantError(err, suspend.ErrClosed)
	})
}

func TestSmallResultsAreBoundedInNumber(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.limits.Bytes = 64 << 10
		var err error
		for i := 0; i < 10 && err == nil; i++ {
			_, err = f.start("ann", impatient(0))
			sleep(time.Second)
		}
		f.wantError(err, suspend.ErrNoRoom)
	})
}

func TestACallThatEndsAsItIsParkedReturnsItsResult(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.parkDelay = 2 * time.Second
		if s, err := f.start("ann", impatient(1)); s.Token != "" || s.Result != "x" {
			f.Errorf("got %+v, %v", s, err)
		}
	})
}
