package supervisor

import (
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/mcpvisor/mcpvisor/commands"
)

func TestSlowReaderGetsTheLatestEventsAndACountOfTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard()
		defer b.closeFeeds()
		events := b.eventFeed.watch(t.Context(), nil)
		const sent = 5000
		for i := range sent {
			b.announce(commands.Event{Kind: commands.Notification, Server: "s", Method: "m", Params: []byte(strconv.Itoa(i))})
		}
		var last commands.Event
		read, missed := 0, 0
		for synctest.Wait(); len(events) > 0; synctest.Wait() {
			last = <-events
			read, missed = read+1, missed+last.Missed
		}
		if read < feedBacklog || read > 4*feedBacklog || read+missed != sent || string(last.Params) != strconv.Itoa(sent-1) {
			t.Errorf("read %d and missed %d, ending with %s", read, missed, last.Params)
		}
	})
}
