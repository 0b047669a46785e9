package serve

import (
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// maxQuoted is the length at which a client's words are cut in an error.
const maxQuoted = 128

// ListTasks is a method that only the gateway's clients send, and the runtime never does.
const ListTasks = "tasks/list"

// methodRules says when a method may be called.
type methodRules struct {
	legacy, modern bool
	needsParams    bool
	// beforeHandshake says that a legacy client needs no session for it.
	beforeHandshake bool
	// needsTasks says that a modern client must declare the extension.
	needsTasks bool
}

var requestMethods = map[string]methodRules{
	wire.Initialize:    {legacy: true, needsParams: true, beforeHandshake: true},
	wire.Ping:          {legacy: true, beforeHandshake: true},
	wire.SetLogLevel:   {legacy: true, needsParams: true},
	wire.Subscribe:     {legacy: true, needsParams: true},
	wire.Unsubscribe:   {legacy: true, needsParams: true},
	wire.Discover:      {modern: true},
	wire.Listen:        {modern: true, needsParams: true},
	wire.ListTools:     {legacy: true, modern: true},
	wire.ListPrompts:   {legacy: true, modern: true},
	wire.ListResources: {legacy: true, modern: true},
	wire.ListTemplates: {legacy: true, modern: true},
	wire.CallTool:      {legacy: true, modern: true, needsParams: true},
	wire.GetPrompt:     {legacy: true, modern: true, needsParams: true},
	wire.ReadResource:  {legacy: true, modern: true, needsParams: true},
	wire.Complete:      {legacy: true, modern: true, needsParams: true},
	wire.GetTask:       {legacy: true, modern: true, needsParams: true, needsTasks: true},
	wire.CancelTask:    {legacy: true, modern: true, needsParams: true, needsTasks: true},
	wire.UpdateTask:    {modern: true, needsParams: true, needsTasks: true},
	wire.TaskResult:    {legacy: true, needsParams: true},
	ListTasks:          {legacy: true},
}

// check says why r must not get to the handler, if so. Otherwise it fills in r's capabilities and software.
func (r *Request) check() *wire.Error {
	if r.Modern {
		if err := checkModernMeta(&r.Params.Meta); err != nil {
			return err
		}
	}
	rules, known := requestMethods[r.Method]
	if !known && mayBeExtension(r.Method) {
		rules = methodRules{legacy: true, modern: true}
	}
	handshake := r.Session.currentHandshake()
	switch {
	case r.Modern && !rules.modern, !r.Modern && !rules.legacy:
		return unknownMethod(r.Method)
	case !r.Modern && handshake == nil && !rules.beforeHandshake:
		return invalidRequest("%q needs a session: send %q first", r.Method, wire.Initialize)
	case r.mistyped:
		return InvalidParams("a member of the params has the wrong type")
	case rules.needsParams && jsonx.IsNull(r.Params.Raw):
		return InvalidParams("%q needs params", r.Method)
	}
	if r.Modern {
		r.Capabilities = readCapabilities(r.Params.Meta.Capabilities)
	} else if handshake != nil {
		r.Capabilities = handshake.capabilities
	}
	if r.Modern || handshake == nil {
		r.Software = readSoftware(r.Params.Meta.ClientInfo)
	} else {
		r.Software = handshake.software
	}
	if r.Modern && rules.needsTasks && !r.Capabilities.Tasks {
		return ErrNeedsTasks
	}
	return nil
}

// mayBeExtension reports whether a method that we do not know is for the handler to
// judge. Those that only a client serves are not, nor further ones of tasks, which could reach another user's.
func mayBeExtension(method string) bool {
	family, _, _ := strings.Cut(method, "/")
	return !slices.Contains([]string{"", "notifications", "sampling", "elicitation", "roots", "tasks"}, family)
}

func checkModernMeta(meta *Meta) *wire.Error {
	switch {
	case !wire.Offers(meta.Version):
		return unsupportedVersion(meta.Version)
	case !jsonx.IsObject(meta.Capabilities):
		return InvalidParams("_meta needs an object under %q", wire.MetaCapabilities)
	case meta.ClientInfo != nil && !jsonx.IsObject(meta.ClientInfo):
		return InvalidParams("%q in _meta must be an object", wire.MetaClientInfo)
	case meta.LogLevel != "" && !slices.Contains(wire.LogLevels, meta.LogLevel):
		return InvalidParams("unknown log level %q", text.Cut(meta.LogLevel, maxQuoted))
	}
	return nil
}

func unknownMethod(method string) *wire.Error {
	return newError(wire.CodeMethodNotFound, "the method %q does not exist in this protocol version", text.Cut(method, maxQuoted))
}

func unsupportedVersion(requested string) *wire.Error {
	data := struct {
		Supported []string `json:"supported"`
		Requested string   `json:"requested"`
	}{wire.Versions(), text.Cut(requested, maxQuoted)}
	return &wire.Error{Code: wire.CodeUnsupportedVersion, Message: "unsupported protocol version", Data: Encode(data)}
}
