package main

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// user is one browser's chat. It does one job at a time: a message, a call or a login.
// A job belongs to the user and not to a request, so it goes on through a page reload.
type user struct {
	view       *supervisor.View // only this user's instances, questions and logins
	tools      *registry.Registry
	model      model
	keeper     *llm.Keeper
	transcript *transcript

	ctx        context.Context // ends with the user
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	mu      sync.Mutex
	stopJob context.CancelFunc // set while a job runs

	// These belong to the running job.
	messages []message       // the conversation with the model
	loggedIn map[string]bool // by server
}

func newUser(view *supervisor.View, m model, keeper *llm.Keeper) (*user, error) {
	// The model needs the user's permission for a tool that is not read-only.
	tools, err := registry.New(registry.Config{
		Policy:        registry.AllowRegistered().Confirm(),
		Source:        view.Source(),
		Operations:    []registry.Operation{keeper.Operation()},
		OnElicitation: view.Ask, // so that this question is among view.Questions too
	})
	if err != nil {
		return nil, err
	}
	u := &user{view: view, tools: tools, model: m, keeper: keeper, transcript: newTranscript(), loggedIn: map[string]bool{}}
	// By the owner in the context, the keeper lets each user read only their own results.
	u.ctx, u.cancel = context.WithCancel(commands.WithOwner(context.Background(), view.Owner()))
	questions := view.Elicitations()
	u.goroutines.Go(func() { u.watchQuestions(questions) })
	// Some servers list their tools for each user, or ask for a login. The outcome shows in their statuses.
	u.goroutines.Go(func() { _ = view.Wait(u.ctx) })
	return u, nil
}

// start runs a job in the background. Its error goes in the transcript.
func (u *user) start(title string, job func(context.Context) error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ctx.Err() != nil {
		return errors.New("the chat has ended")
	}
	if u.stopJob != nil {
		return errors.New("the last request is still running: wait for it, or stop it")
	}
	ctx, stop := context.WithCancel(u.ctx)
	u.stopJob = stop
	u.transcript.setActivity("Working")
	u.transcript.add(fromUser, title)
	u.goroutines.Go(func() { u.finish(job(ctx)) })
	return nil
}

func (u *user) finish(err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.stopJob()
	u.stopJob = nil
	if errors.Is(err, context.Canceled) {
		u.transcript.add(note, "Stopped.")
	} else if err != nil {
		u.transcript.add(failure, err.Error())
	}
	u.transcript.setActivity("")
}

func (u *user) stop(struct{}) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.stopJob != nil {
		u.stopJob()
	}
	return nil
}

// end stops the user's job and instances, and revokes their logins, which View.End would keep.
func (u *user) end() {
	u.mu.Lock() // so that no job starts during the wait
	u.cancel()
	u.mu.Unlock()
	u.goroutines.Wait()
	u.keeper.Forget(u.view.Owner())

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	var err error
	for server := range u.loggedIn {
		_, failed := u.view.Logout(ctx, server)
		err = errors.Join(err, failed)
	}
	// The instances must end even if an issuer has used up the time.
	err = errors.Join(err, u.view.End(context.Background()))
	if err != nil {
		log.Printf("ending a user: %v", err)
	}
}
