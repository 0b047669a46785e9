package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/names"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// maxWarnings keeps a status readable when a whole listing is malformed.
const maxWarnings = 20

// Tool is a tool that is ready to be called.
type Tool struct {
	*commands.Tool
	params   []byte // the member that names it in a request
	mirrored wire.MirroredParams
}

// Catalogue is a Listing that was checked, filtered, named and sorted by name.
// It does not change.
type Catalogue struct {
	Tools   []commands.Tool
	Prompts []commands.Prompt
	// Warnings name the definitions that were left out, and why, and the tools
	// that the entry describes but the server does not have.
	Warnings []string

	callable map[string]*Tool
}

// NewCatalogue reads a listing that server gave under a protocol version. A
// malformed definition costs only itself.
func NewCatalogue(server config.Server, version string, l Listing) *Catalogue {
	server = server.WithDefaults()
	c := &Catalogue{callable: make(map[string]*Tool, len(l.Tools))}
	mirrors := server.Transport == config.HTTP && wire.IsModern(version)
	listed := make(map[string]bool, len(l.Tools))
	for i, raw := range l.Tools {
		d, err := readDefinition(raw)
		listed[d.Name] = true
		if d.Name != "" && !server.Tools.Keeps(d.Name) {
			continue
		}
		tool := &Tool{params: member("name", d.Name)}
		if err = checkTool(&d, err); err == nil && mirrors {
			tool.mirrored, err = wire.ReadMirrored(d.InputSchema)
		}
		if err != nil {
			c.warn("tool %q (number %d) is left out: %v", text.Cut(d.Name, 128), i+1, err)
			continue
		}
		name := names.Join(server.Prefix, d.Name)
		if c.callable[name] != nil {
			continue
		}
		c.callable[name] = tool
		c.Tools = append(c.Tools, commands.Tool{
			Name: name, Server: server.Name, OriginalName: d.Name,
			Title: cmp.Or(d.Title, d.Annotations.Title), Description: d.Description,
			InputSchema: d.InputSchema, OutputSchema: d.OutputSchema, TaskSupport: d.taskSupport(),
			ReadOnly: d.Annotations.ReadOnly, Idempotent: d.Annotations.Idempotent, Deferred: server.Deferred, Position: i, Raw: raw,
		})
	}
	c.applyToolTexts(server, listed)
	slices.SortFunc(c.Tools, func(a, b commands.Tool) int { return cmp.Compare(a.Name, b.Name) })
	for i := range c.Tools {
		c.callable[c.Tools[i].Name].Tool = &c.Tools[i]
	}

	for i, raw := range l.Prompts {
		if d, _ := readDefinition(raw); d.Name == "" {
			c.warn("prompt number %d is left out: it has no name", i+1)
		} else {
			c.Prompts = append(c.Prompts, commands.Prompt{
				Name: names.Join(server.Prefix, d.Name), Server: server.Name, OriginalName: d.Name,
				Title: d.Title, Description: d.Description, Arguments: d.Arguments, Position: i, Raw: raw,
			})
		}
	}
	slices.SortStableFunc(c.Prompts, func(a, b commands.Prompt) int { return cmp.Compare(a.Name, b.Name) })
	c.Prompts = slices.CompactFunc(c.Prompts, func(a, b commands.Prompt) bool { return a.Name == b.Name })
	return c
}

// checkTool completes a definition whose meaning is plain, or says what is wrong with it.
func checkTool(d *definition, decoding error) error {
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](decoding); ok &&
		(mistyped.Field == "name" || mistyped.Field == "description") {
		return fmt.Errorf("its %s is not a string", mistyped.Field)
	}
	if d.Name == "" {
		return errors.New("it has no name")
	}
	if jsonx.IsNull(d.InputSchema) || string(d.InputSchema) == "{}" || string(d.InputSchema) == "true" {
		d.InputSchema = json.RawMessage(`{"type":"object"}`)
	}
	if !jsonx.IsObject(d.InputSchema) {
		return errors.New("its inputSchema is not an object")
	}
	if !jsonx.IsObject(d.OutputSchema) {
		d.OutputSchema = nil
	}
	return nil
}

func (c *Catalogue) warn(format string, args ...any) {
	if len(c.Warnings) < maxWarnings {
		c.Warnings = append(c.Warnings, text.Line(fmt.Sprintf(format, args...)))
	}
}

// Tool returns the tool with this catalogue name, or nil.
func (c *Catalogue) Tool(name string) *Tool { return c.callable[name] }

// Prompt returns the prompt with this catalogue name, or nil.
func (c *Catalogue) Prompt(name string) *commands.Prompt {
	i, ok := slices.BinarySearchFunc(c.Prompts, name, func(p commands.Prompt, name string) int { return cmp.Compare(p.Name, name) })
	if !ok {
		return nil
	}
	return &c.Prompts[i]
}
