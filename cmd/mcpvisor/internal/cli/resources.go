package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// resource is a resource or, with a URITemplate, a family of them.
type resource struct {
	Server      string `json:"server"`
	URI         string `json:"uri,omitempty"`
	URITemplate string `json:"uri_template,omitempty"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	MIMEType    string `json:"mime_type,omitempty"`
}

func (a *app) resourcesCommand() *cobra.Command {
	return &cobra.Command{
		Use: "resources [SERVER...]", Short: "List the resources and their templates", ValidArgsFunction: a.completeServers,
		RunE: func(cmd *cobra.Command, args []string) error {
			servers, err := a.load(cmd.Context(), a.named(args...))
			if err != nil {
				return err
			}
			return a.run(cmd.Context(), servers, live, func(rt backend) error {
				found, listErr := a.resources(cmd.Context(), rt)
				err := list(a, "resources", found, func(r resource) []string {
					return []string{text.Line(r.Server), a.out.paint(bold, text.Line(r.URI+r.URITemplate)), firstLine(cmp.Or(r.Description, r.Name))}
				})
				return cmp.Or(err, listErr, a.reportTrouble(rt))
			})
		},
	}
}

// resources asks all servers at once. One that fails costs only its own.
func (a *app) resources(ctx context.Context, rt backend) ([]resource, error) {
	defer a.activity.show(func() string { return "listing resources" })()
	servers := keep(rt.Statuses(), func(s commands.Status) bool { return !isDown(s) && s.Capabilities.Resources != nil })
	found := make([][]resource, len(servers))
	var asking errgroup.Group
	for i, s := range servers {
		asking.Go(func() error {
			plain, err := rt.ListResources(ctx, s.Server)
			for _, r := range plain {
				found[i] = append(found[i], resource{r.Server, r.URI, "", r.Name, r.Description, r.MIMEType})
			}
			templates, templatesErr := rt.ListResourceTemplates(ctx, s.Server)
			for _, t := range templates {
				found[i] = append(found[i], resource{t.Server, "", t.URITemplate, t.Name, t.Description, t.MIMEType})
			}
			err = cmp.Or(err, templatesErr)
			if err != nil {
				return a.requestFailed(rt, s.Server, fmt.Errorf("server %q: %w", s.Server, err))
			}
			return nil
		})
	}
	err := asking.Wait()
	return slices.Concat(found...), err
}

func (a *app) readCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "read SERVER URI", Short: "Read a resource", Args: takes(2, 2), ValidArgsFunction: a.completeServer}
	return a.requesting(cmd, func(ctx context.Context, r *request, args []string) error {
		return a.withServer(ctx, args[0], func(rt backend) error { return r.read(ctx, rt, args[0], args[1]) })
	})
}

func (r *request) read(ctx context.Context, rt backend, server, uri string) error {
	var res *commands.ResourceResult
	err := r.do(ctx, uri, func(ctx context.Context, opts ...commands.CallOption) (err error) {
		res, err = rt.ReadResource(ctx, server, uri, opts...)
		return err
	})
	if _, refused := errors.AsType[*commands.ServerError](err); refused {
		return failed(err, fmt.Sprintf("`%s` lists its resources.", r.commandLine("resources", server)))
	}
	if err != nil {
		return r.requestFailed(rt, server, err)
	}
	return r.deliver(server, res.Raw, res.Text(), res.Content())
}
