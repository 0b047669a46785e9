package supervisor_test

import (
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestANilCommandHarmsNothing(t *testing.T) {
	rt := spawn(t, inMemory(config.Server{Name: "a"}))
	rt.Commands() <- nil
	rt.Commands() <- (*commands.CallTool)(nil)
	rt.Commands() <- struct{ *commands.Restart }{}
	mustEcho(t, rt, "a")
}

func TestACommandThatIsWrittenAsALiteralRuns(t *testing.T) {
	rt := spawn(t, inMemory(config.Server{Name: "a"}))
	call := &commands.CallTool{Name: "a__echo", Arguments: args(`{"text":"hi"}`)}
	rt.Commands() <- call
	if result, err := call.Wait(); err != nil || result.Text() != "hi" {
		t.Errorf("got %v, %v", result, err)
	}
}

func TestACommandThatIsSentTwiceRunsOnceAndIsThenRefused(t *testing.T) {
	s := script(t)
	rt := spawnServers(t, testserver.Entry("a", s))
	call := startCall(t.Context(), rt, "a__write", args(`{"key":"k","ms":50}`))
	rt.Commands() <- call // while it runs
	if first := receive(t, call.Reply()); first.Err != nil {
		t.Fatal(first.Err)
	}
	rt.Commands() <- call // after its reply
	for range 2 {
		if again := receive(t, call.Reply()); again.Err == nil || !strings.Contains(again.Err.Error(), "sent once") {
			t.Errorf("a further sending gave %+v", again)
		}
	}
	mustEcho(t, rt, "a")
	if runs := len(s.Noted("write k")); runs != 1 {
		t.Errorf("it ran %d times", runs)
	}
}

func TestWaitAfterTheReplyWasReadIsRefused(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, inMemory(config.Server{Name: "a"}))
		waited, received := startCall(t.Context(), rt, "a__echo", nil), startCall(t.Context(), rt, "a__echo", nil)
		if _, err := waited.Wait(); err != nil {
			t.Fatal(err)
		}
		<-received.Reply()
		for _, call := range []*commands.CallTool{waited, received} {
			_, err := call.Wait()
			wantFailure(t, err, commands.ErrOutcomeUnknown)
		}
	})
}
