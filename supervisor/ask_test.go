package supervisor_test

import (
	"errors"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/registry"
)

func TestAPolicysQuestionIsAmongItsUsersQuestions(t *testing.T) {
	rt := spawnServers(t, testserver.Entry("a", script(t)))
	user, other := rt.User("one"), rt.User("two")
	questions := user.Elicitations()
	session := user.Session("chat")
	tools, err := registry.New(registry.Config{
		Policy: registry.AllowRegistered().Confirm(), Source: session.Source(), OnElicitation: session.Ask,
	})
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() {
		_, err := tools.Invoke(t.Context(), "a__write", args(`{"key":"k"}`))
		ended <- err
	}()

	var question *commands.Elicitation
	select {
	case question = <-questions:
	case <-time.After(patience):
		t.Fatal("the question did not reach the user's channel")
	}
	if open := user.Questions(); len(open) != 1 || open[0].ID != question.ID || question.Owner != session.Owner() {
		t.Fatalf("%v are open, and the question belongs to %v", open, question.Owner)
	}
	yes := commands.Answer{Action: commands.Accepted}
	if err := other.Answer(question.ID, yes); !errors.Is(err, commands.ErrQuestionEnded) {
		t.Errorf("another user's answer gave %v", err)
	}
	if err := user.Answer(question.ID, yes); err != nil {
		t.Fatal(err)
	}
	if err := <-ended; err != nil {
		t.Errorf("the confirmed call gave %v", err)
	}
}

func TestAQuestionForAUserWithNoIDIsCancelled(t *testing.T) {
	rt := spawnServers(t, testserver.Entry("a", script(t)))
	question := commands.NewElicitation(commands.Question{Message: "Go on?"})
	rt.User("").Ask(question)
	if err := question.Accept(nil); !errors.Is(err, commands.ErrQuestionEnded) {
		t.Errorf("accepting it gave %v", err)
	}
}
