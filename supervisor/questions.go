package supervisor

import (
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// interestWait is how long a question waits for the host to show that it takes any.
const interestWait = time.Second

type questions struct {
	channel chan *commands.Elicitation
	wanted  atomic.Bool
}

// Elicitations returns the channel of servers' questions, less those that a
// call's own handler takes. All callers get the same channel, which is never
// closed. Answer each question, and close its form when its Done is closed.
//
// A question is withdrawn when its call or server ends, or after 10 minutes.
// Until this method has been called, it is cancelled after a second.
func (rt *Runtime) Elicitations() <-chan *commands.Elicitation {
	rt.questions.wanted.Store(true)
	return rt.questions.channel
}

// ask offers a question to the host. It runs on a goroutine of its own.
func (rt *Runtime) ask(e *commands.Elicitation) {
	if rt.onElicit != nil {
		rt.onElicit(e)
		return
	}
	interestDue := time.After(interestWait)
	for {
		select {
		case rt.questions.channel <- e:
			return
		case <-e.Done():
			return
		case <-interestDue:
			if !rt.questions.wanted.Load() {
				e.Cancel()
			}
		}
	}
}
