package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func (a *app) loginCommand() *cobra.Command {
	var scopes []string
	cmd := &cobra.Command{
		Use: "login SERVER", Short: "Log in to a hosted server in the browser", Args: takes(1, 1), ValidArgsFunction: a.completeServer,
		RunE: func(cmd *cobra.Command, args []string) error {
			server, err := a.hostedServer(cmd.Context(), args[0])
			if err == nil {
				err = a.runnable(server)
			}
			if err != nil {
				return err
			}
			grant := oauth.Browser(a.activity)
			grant.Scopes = scopes
			return a.runAlone(cmd.Context(), []config.Server{server}, live, func(rt *supervisor.Runtime) error {
				stop := a.activity.show(func() string { return "waiting for the login; Ctrl-C gives up" })
				login := commands.NewAuthenticateWith(cmd.Context(), server.Name, grant)
				rt.Commands() <- login
				status, err := login.Wait()
				stop()
				if err != nil {
					return failed(err, fmt.Sprintf("`%s` shows whether it needs a login, and --verbose logs each step.", a.commandLine("status", server.Name)))
				}
				a.restartInDaemon(cmd.Context(), server.Name)
				return a.printLogin(server, true, fmt.Sprintf("Logged in to %s, which has %s.", server.Name, count(status.Tools, "tool")))
			})
		},
	}
	cmd.Flags().StringArrayVar(&scopes, "scope", nil, "ask for `SCOPE` beside those held so far; repeatable")
	return cmd
}

func (a *app) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use: "logout SERVER", Short: "Delete a server's tokens, and have them revoked", Args: takes(1, 1), ValidArgsFunction: a.completeServer,
		RunE: func(cmd *cobra.Command, args []string) error {
			server, err := a.hostedServer(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			server.Disabled = true // it need not be reached
			return a.runAlone(cmd.Context(), []config.Server{server}, live, func(rt *supervisor.Runtime) error {
				if _, err := rt.Logout(cmd.Context(), server.Name); err != nil {
					return failed(err, "Run it with --verbose to see each step.")
				}
				a.restartInDaemon(cmd.Context(), server.Name)
				return a.printLogin(server, false, "Logged out of "+server.Name+".")
			})
		},
	}
}

// hostedServer returns the named server, if it is one that can have a login.
func (a *app) hostedServer(ctx context.Context, name string) (config.Server, error) {
	servers, err := a.load(ctx, a.named(name))
	if err != nil {
		return config.Server{}, err
	}
	s := servers[0]
	switch {
	case len(s.Problems) > 0:
		return s, a.runnable(s)
	case s.URL == "":
		return s, misuse(fmt.Errorf("server %q has no URL, and so no login", name), `A local server takes its credentials from "env" in `+s.Source+".")
	}
	return s, nil
}

func (a *app) printLogin(server config.Server, loggedIn bool, message string) error {
	if a.json {
		return a.out.json(struct {
			Name     string `json:"name"`
			LoggedIn bool   `json:"logged_in"`
		}{server.Name, loggedIn})
	}
	a.out.printf("%s\n", text.Line(message))
	return nil
}
