package gateway

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// holding is a kind of thing that a caller can hold only so many of.
type holding int

const (
	requests holding = iota
	questions
	sessions
	holdings
)

// limitError is a refusal for a limit. Its text is for the caller.
type limitError struct {
	limit string // the key in the config
	text  string
}

func (e *limitError) Error() string { return e.text }

func overLimit(limit, format string, args ...any) error {
	return &limitError{limit, fmt.Sprintf(format, args...)}
}

// ledger counts what each caller holds.
type ledger struct {
	mu       sync.Mutex
	accounts map[string]*account
	total    [holdings]int
	waiting  []chan struct{}
}

type account struct {
	held   [holdings]int
	rate   *rate.Limiter
	rounds []round // oldest first
}

// take gives the caller one more of kind, which it must give back. With nil limits it cannot fail.
func (l *ledger) take(caller string, kind holding, limits *Settings) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[caller]
	if a == nil {
		a = &account{}
		l.accounts[caller] = a
	}
	switch held := a.held[kind]; {
	case limits == nil:
	case kind == questions && held >= limits.MaxQuestions:
		return overLimit("maxQuestions", "too many questions wait for your answer: the limit is %d", limits.MaxQuestions)
	case kind == sessions && held >= limits.MaxCallerSessions:
		return overLimit("maxCallerSessions", "you have too many sessions: the limit is %d", limits.MaxCallerSessions)
	case kind == sessions && l.total[sessions] >= limits.MaxSessions:
		return overLimit("maxSessions", "the gateway has too many sessions")
	case kind == requests && held >= limits.MaxConcurrent:
		return overLimit("maxConcurrent", "you have too many requests in progress: the limit is %d", limits.MaxConcurrent)
	case kind == requests && limits.RatePerMinute > 0 && !a.allow(limits):
		return overLimit("ratePerMinute", "you have sent too many requests: the limit is %d a minute", limits.RatePerMinute)
	}
	a.held[kind]++
	l.total[kind]++
	return nil
}

func (a *account) allow(limits *Settings) bool {
	perSecond := rate.Limit(limits.RatePerMinute) / 60
	if a.rate == nil || a.rate.Limit() != perSecond || a.rate.Burst() != limits.RateBurst {
		a.rate = rate.NewLimiter(perSecond, limits.RateBurst)
	}
	return a.rate.Allow()
}

func (l *ledger) give(caller string, kind holding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounts[caller].held[kind]--
	l.total[kind]--
	l.wake()
}

func (l *ledger) count(kind holding) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total[kind]
}

// quiet returns a channel that is closed once no request is in progress and no question is open.
func (l *ledger) quiet() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	done := make(chan struct{})
	l.waiting = append(l.waiting, done)
	l.wake()
	return done
}

func (l *ledger) wake() {
	if l.total[requests]+l.total[questions] == 0 {
		for _, done := range l.waiting {
			close(done)
		}
		l.waiting = nil
	}
}

// sweep drops the accounts that are as good as new.
func (l *ledger) sweep(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.accounts, func(_ string, a *account) bool {
		a.rounds = slices.DeleteFunc(a.rounds, func(r round) bool { return now.After(r.until) })
		return a.held == [holdings]int{} && len(a.rounds) == 0 && (a.rate == nil || a.rate.TokensAt(now) >= float64(a.rate.Burst()))
	})
}
