package lifecycle

import (
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// Event is something that has happened to a server.
type Event struct {
	Kind Kind
	// Err is the cause, for Park, Retire, Failed, Lost and Panicked.
	Err error
	// State is where Park leaves the server.
	State commands.State
}

// Kind tells events apart.
type Kind int

// The kinds of event. The first are what the host wants.
const (
	// Start asks for a new connection, in place of any present one.
	Start Kind = iota
	// StartToList is Start for a lazy server, which is stopped again once its tools are known.
	StartToList
	// Park stops the server, and leaves it in Event.State.
	Park
	// SettingsChanged says that Facts has new settings.
	SettingsChanged
	// Drain retires the server once it has no call that can still be run.
	Drain
	// Retire stops the server for good.
	Retire

	// What its connection reports.

	// Cached says that the cache has a listing, while the attempt goes on.
	Cached
	// FreshInCache ends an attempt that was only to list, because the cache has the listing.
	FreshInCache
	// Connected says that the attempt succeeded.
	Connected
	// Failed says that the attempt failed.
	Failed
	// Lost says that the connection ended.
	Lost

	// What else its actor notices.

	// CallWaits says that a call needs a connection.
	CallWaits
	// CallsEnded says that the last call has ended.
	CallsEnded
	// Measured says that Facts has new usage.
	Measured
	// TokenFound says that the token store has a token that the server has not refused.
	TokenFound
	// NoTokenFound says that it has none.
	NoTokenFound
	// Tick says that the time of [Machine.Alarm] has come.
	Tick
	// Panicked says that the actor did not finish something, so its connection cannot be trusted.
	Panicked
)

// Facts is what a step needs to know of the world. It comes with every event.
type Facts struct {
	Now    time.Time
	Jitter float64 // in [0, 1)

	Restart   config.Restart
	IdleAfter time.Duration // or 0, to keep running
	// Lazy says that the server is to run only when it is called.
	Lazy bool
	// HasTokenStore says that another process may supply a login.
	HasTokenStore bool

	// HasCalls says that calls wait or run, and CallsWait that some wait.
	HasCalls, CallsWait bool
	// LastUsed is when a call or a subscription last needed the server, or zero.
	LastUsed time.Time
	// HeldUp says that the attempt waits for an old process to finish its calls.
	HeldUp bool

	// The rest is needed only if Limits has one on memory or processes.
	Limits config.Limits
	// Usage is that of the present attempt or instance, and Unmeasured why there is none.
	Usage      commands.Usage
	Unmeasured error
	// InFlight says that the instance has a call, a task or a question.
	InFlight    bool
	LastCallEnd time.Time
}

// Effects is what the actor must do after a step, in this order.
type Effects struct {
	// Retire says that the actor takes no more mail.
	Retire bool
	// Excess is set if HangUp is for a limit that was passed.
	Excess *Excess
	// Kill then fails the calls in flight with it, and ends the processes with no grace.
	Kill bool
	// HangUp ends the present connection or attempt.
	HangUp bool
	// Dial begins an attempt.
	Dial bool
	// CheckStore asks for a look at the token store, and then TokenFound or NoTokenFound.
	CheckStore bool
	// Settle answers those who wait for the outcome of an attempt.
	Settle bool
	// Refuse fails the waiting calls, for the reason that the state gives.
	Refuse bool
	// RefuseHeldUp fails them because an old process is still at work.
	RefuseHeldUp bool
}
