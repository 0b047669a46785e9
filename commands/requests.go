package commands

import (
	"context"
	"encoding/json"
)

// CallTool runs a tool.
type CallTool struct {
	Future[*Result]
	// Name is the tool's name in the catalogue, such as "files__read_file".
	Name string
	// Arguments is a JSON object, or empty. It must not change until the reply.
	Arguments json.RawMessage
	Options   CallOptions
}

// NewCallTool returns a command that runs the named tool.
func NewCallTool(ctx context.Context, name string, arguments json.RawMessage, opts ...CallOption) *CallTool {
	c := &CallTool{Future: newFuture[*Result](ctx), Name: name, Arguments: arguments}
	c.Options.apply(opts)
	return c
}

// Request sends a server any method, such as one of an extension that this
// library does not know. The reply is the result, in the server's bytes. Like a
// tool call, it is never sent twice, and it can report progress and ask questions.
// It is a write, unless the protocol defines the method as one that only reads.
type Request struct {
	Future[json.RawMessage]
	Server, Method string
	// Params is a JSON object, or empty. It must not change until the reply.
	Params  json.RawMessage
	Options CallOptions
}

// NewRequest returns a command that sends a method with raw parameters.
func NewRequest(ctx context.Context, server, method string, params json.RawMessage, opts ...CallOption) *Request {
	c := &Request{Future: newFuture[json.RawMessage](ctx), Server: server, Method: method, Params: params}
	c.Options.apply(opts)
	return c
}

// ListPrompts asks a server for its prompts.
type ListPrompts struct {
	Future[[]Prompt]
	Server string
}

// NewListPrompts returns a command that lists a server's prompts.
func NewListPrompts(ctx context.Context, server string) *ListPrompts {
	return &ListPrompts{newFuture[[]Prompt](ctx), server}
}

// GetPrompt fills in a prompt.
type GetPrompt struct {
	Future[*PromptResult]
	// Name is the prompt's name in the catalogue, such as "git__commit_message".
	Name      string
	Arguments map[string]string
	Options   CallOptions
}

// NewGetPrompt returns a command that gets the named prompt.
func NewGetPrompt(ctx context.Context, name string, arguments map[string]string, opts ...CallOption) *GetPrompt {
	c := &GetPrompt{Future: newFuture[*PromptResult](ctx), Name: name, Arguments: arguments}
	c.Options.apply(opts)
	return c
}

// ListResources asks a server for its resources.
type ListResources struct {
	Future[[]Resource]
	Server string
}

// NewListResources returns a command that lists a server's resources.
func NewListResources(ctx context.Context, server string) *ListResources {
	return &ListResources{newFuture[[]Resource](ctx), server}
}

// ListResourceTemplates asks a server for its resource templates.
type ListResourceTemplates struct {
	Future[[]ResourceTemplate]
	Server string
}

// NewListResourceTemplates returns a command that lists a server's resource templates.
func NewListResourceTemplates(ctx context.Context, server string) *ListResourceTemplates {
	return &ListResourceTemplates{newFuture[[]ResourceTemplate](ctx), server}
}

// ReadResource reads one resource of a server.
type ReadResource struct {
	Future[*ResourceResult]
	Server, URI string
	Options     CallOptions
}

// NewReadResource returns a command that reads a server's resource.
func NewReadResource(ctx context.Context, server, uri string, opts ...CallOption) *ReadResource {
	c := &ReadResource{Future: newFuture[*ResourceResult](ctx), Server: server, URI: uri}
	c.Options.apply(opts)
	return c
}

// Subscribe asks for a [ResourceUpdated] event whenever a resource changes. The
// subscription outlasts restarts, until as many [Unsubscribe] commands undo it.
type Subscribe struct {
	Future[struct{}]
	Server, URI string
}

// NewSubscribe returns a command that subscribes to a server's resource.
func NewSubscribe(ctx context.Context, server, uri string) *Subscribe {
	return &Subscribe{newFuture[struct{}](ctx), server, uri}
}

// Unsubscribe undoes one [Subscribe].
type Unsubscribe struct {
	Future[struct{}]
	Server, URI string
}

// NewUnsubscribe returns a command that ends a subscription.
func NewUnsubscribe(ctx context.Context, server, uri string) *Unsubscribe {
	return &Unsubscribe{newFuture[struct{}](ctx), server, uri}
}

// Partial is an argument that is being typed, of a prompt or a resource template.
type Partial struct {
	// Prompt is a prompt's name in the catalogue. If it is empty, Server and
	// URITemplate name a resource template.
	Prompt              string
	Server, URITemplate string
	// Argument is the argument's name, and Value what has been typed of it.
	Argument, Value string
	// Filled holds the arguments that are already known.
	Filled map[string]string
	// Meta, if set, is a JSON object for the request's _meta.
	Meta json.RawMessage
}

// Complete asks for values that an argument could take.
type Complete struct {
	Future[*Completion]
	Partial Partial
}

// NewComplete returns a command that completes an argument.
func NewComplete(ctx context.Context, partial Partial) *Complete {
	return &Complete{newFuture[*Completion](ctx), partial}
}
