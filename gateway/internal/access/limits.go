package access

import "fmt"

// Limits are those of gateway.Settings that an [Account] is held to.
type Limits struct {
	MaxSessions, MaxCallerSessions int
	MaxQuestions, MaxConcurrent    int
	RatePerMinute, RateBurst       int
	MaxBytes, MaxCallerBytes       int
}

// Kind is a kind of thing that a caller can have only so many of.
type Kind int

// The kinds.
const (
	Requests  Kind = iota // in progress
	Questions             // that wait for the caller's answer
	Sessions              // and subscription streams
	Uploads               // HTTP bodies that are being read
	kinds
)

// maxUploads keeps one caller from using up the connections with bodies that it never finishes.
const maxUploads = 1024

// LimitError is a refusal for a limit. Its text is for the caller.
type LimitError struct {
	// Limit is the key in the config, if the limit has one.
	Limit string
	text  string
}

func (e *LimitError) Error() string { return e.text }

// OverLimit returns a [*LimitError].
func OverLimit(limit, format string, args ...any) error {
	return &LimitError{limit, fmt.Sprintf(format, args...)}
}

// TooManyQuestions returns the [*LimitError] for [Limits.MaxQuestions].
func TooManyQuestions(limit int) error {
	return OverLimit("maxQuestions", "too many questions wait for your answer: the limit is %d", limit)
}

// check says whether a caller may have this many of a kind, while all callers have inAll.
func (l *Limits) check(kind Kind, own, inAll int) error {
	switch {
	case kind == Requests && own > l.MaxConcurrent:
		return OverLimit("maxConcurrent", "you have too many requests in progress: the limit is %d", l.MaxConcurrent)
	case kind == Questions && own > l.MaxQuestions:
		return TooManyQuestions(l.MaxQuestions)
	case kind == Sessions && own > l.MaxCallerSessions:
		return OverLimit("maxCallerSessions", "you have too many sessions: the limit is %d", l.MaxCallerSessions)
	case kind == Sessions && inAll > l.MaxSessions:
		return OverLimit("maxSessions", "the gateway has too many sessions")
	case kind == Uploads && own > max(maxUploads, l.MaxConcurrent):
		return OverLimit("uploads", "too many of your messages are unfinished")
	}
	return nil
}
