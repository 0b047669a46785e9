package access

import (
	"maps"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/mcpvisor/mcpvisor/internal/budget"
)

// Accounts holds each caller's [Account], and their sums. It is safe for concurrent use.
type Accounts struct {
	limits atomic.Pointer[Limits]
	counts [kinds]atomic.Int64
	bytes  *budget.Budget
	// work counts requests and questions together, since a call can turn from one into the other.
	work atomic.Int64

	mu       sync.Mutex
	byCaller map[string]*Account
	onIdle   []chan struct{}
}

// NewAccounts returns accounts that refuse everything until [Accounts.SetLimits].
func NewAccounts() *Accounts {
	as := &Accounts{bytes: budget.New(0, nil), byCaller: map[string]*Account{}}
	as.limits.Store(&Limits{})
	return as
}

// SetLimits changes the limits. What callers hold stays theirs.
func (as *Accounts) SetLimits(limits Limits) {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.limits.Store(&limits)
	as.bytes.SetLimit(limits.MaxBytes)
	for _, a := range as.byCaller {
		a.setLimits(&limits)
	}
}

// Open returns the account for a [Caller.ID]. It stays that caller's until it is closed and holds nothing.
func (as *Accounts) Open(callerID string) *Account {
	as.mu.Lock()
	defer as.mu.Unlock()
	a := as.byCaller[callerID]
	if a == nil {
		a = &Account{all: as, bytes: budget.New(0, as.bytes)}
		a.setLimits(as.limits.Load())
		as.byCaller[callerID] = a
	}
	a.opened.Add(1)
	return a
}

// Count returns how many of a kind all callers have.
func (as *Accounts) Count(kind Kind) int { return int(as.counts[kind].Load()) }

// Bytes returns how many bytes all callers hold.
func (as *Accounts) Bytes() int { return as.bytes.Held() }

// Idle returns a channel that is closed once no request is in progress and no question is open.
func (as *Accounts) Idle() <-chan struct{} {
	idle := make(chan struct{})
	as.mu.Lock()
	as.onIdle = append(as.onIdle, idle)
	as.mu.Unlock()
	as.announceIfIdle()
	return idle
}

func (as *Accounts) announceIfIdle() {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.work.Load() > 0 {
		return
	}
	for _, idle := range as.onIdle {
		close(idle)
	}
	as.onIdle = nil
}

// Sweep drops the accounts that are as good as new.
func (as *Accounts) Sweep() {
	as.mu.Lock()
	defer as.mu.Unlock()
	maps.DeleteFunc(as.byCaller, func(_ string, a *Account) bool { return a.unused() })
}

// Account counts what one caller holds. It is safe for concurrent use.
type Account struct {
	all    *Accounts
	opened atomic.Int64
	counts [kinds]atomic.Int64
	bytes  *budget.Budget
	rate   atomic.Pointer[rate.Limiter] // nil without a limit
}

// Close undoes one [Accounts.Open].
func (a *Account) Close() { a.opened.Add(-1) }

// Take gives the caller one more of a kind, which it must give back, or returns
// a [*LimitError]. A request also needs room in the budget of bytes, and in the rate.
func (a *Account) Take(kind Kind) error {
	own, inAll := a.add(kind, 1)
	limits := a.all.limits.Load()
	err := limits.check(kind, own, inAll)
	if err == nil && kind == Requests {
		err = a.admitRequest(limits)
	}
	if err != nil {
		a.Give(kind)
	}
	return err
}

func (a *Account) admitRequest(limits *Limits) error {
	if err := a.TakeBytes(0); err != nil {
		return err
	}
	if limiter := a.rate.Load(); limiter != nil && !limiter.Allow() {
		return OverLimit("ratePerMinute", "you have sent too many requests: the limit is %d a minute", limits.RatePerMinute)
	}
	return nil
}

// Force is Take past all limits.
func (a *Account) Force(kind Kind) { a.add(kind, 1) }

// Give returns one of a kind.
func (a *Account) Give(kind Kind) { a.add(kind, -1) }

func (a *Account) add(kind Kind, n int64) (own, inAll int) {
	own = int(a.counts[kind].Add(n))
	inAll = int(a.all.counts[kind].Add(n))
	isWork := kind == Requests || kind == Questions
	if isWork && a.all.work.Add(n) == 0 {
		a.all.announceIfIdle()
	}
	return own, inAll
}

// TakeBytes holds n more bytes, which the caller must give back, or returns a [*LimitError].
func (a *Account) TakeBytes(n int) error {
	switch {
	case a.bytes.Take(n):
		return nil
	case a.bytes.Held()+n > a.bytes.Limit():
		return OverLimit("maxCallerBytes", "your requests, results and sessions hold too much memory: the limit is %d bytes", a.bytes.Limit())
	}
	return OverLimit("maxBytes", "the gateway holds too much memory")
}

// Budget returns the budget behind TakeBytes.
func (a *Account) Budget() *budget.Budget { return a.bytes }

// ForceBytes is TakeBytes past the limits, for what is in memory already.
func (a *Account) ForceBytes(n int) { a.bytes.Force(n) }

// GiveBytes returns bytes that were taken or forced.
func (a *Account) GiveBytes(n int) { a.bytes.Give(n) }

func (a *Account) setLimits(limits *Limits) {
	a.bytes.SetLimit(limits.MaxCallerBytes)
	perSecond := rate.Limit(limits.RatePerMinute) / 60
	switch old := a.rate.Load(); {
	case perSecond == 0:
		a.rate.Store(nil)
	case old == nil || old.Limit() != perSecond || old.Burst() != limits.RateBurst:
		a.rate.Store(rate.NewLimiter(perSecond, limits.RateBurst))
	}
}

func (a *Account) unused() bool {
	if a.opened.Load() > 0 || a.bytes.Held() > 0 {
		return false
	}
	for kind := range kinds {
		if a.counts[kind].Load() > 0 {
			return false
		}
	}
	limiter := a.rate.Load()
	return limiter == nil || limiter.Tokens() >= float64(limiter.Burst())
}
