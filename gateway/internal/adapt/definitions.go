package adapt

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/schema"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Tool returns a tool's definition as a version allows it, or nil if no client could call the tool.
func Tool(definition []byte, version string) []byte {
	if wire.IsModern(version) {
		return modernTool(definition)
	}
	return legacyTool(definition)
}

// Prompt returns a prompt's definition as all versions allow it.
func Prompt(definition []byte) []byte { return prompt(definition) }

// Resource returns the definition of a resource or a template as all versions allow it.
func Resource(definition []byte) []byte {
	definition = resource(definition)
	if definition == nil || jsonx.Field(definition, "name") != nil {
		return definition
	}
	uri := textAt(definition, "uri") + textAt(definition, "uriTemplate")
	return jsonx.WithMember(definition, "name", jsonx.Quote(uri))
}

var (
	modernTool = tool(modernSchema, anObject)
	legacyTool = tool(legacySchema, legacyOutputSchema)

	prompt = described(map[string]Rewrite{
		"arguments": Items(needing("name", described(map[string]Rewrite{"required": aBoolean}))),
	})
	resource = described(map[string]Rewrite{
		"mimeType": aString,
		"size":     aNumber,
		"annotations": Members(map[string]Rewrite{
			"audience": Items(oneOf("user", "assistant")), "priority": keepIf(isFraction), "lastModified": keepIf(isTime),
		}),
	})
	icons = Items(needing("src", Members(map[string]Rewrite{
		"src": aString, "mimeType": aString, "sizes": Items(aString), "theme": oneOf("light", "dark"),
	})))
)

// described adds the rules for the members that all definitions have.
func described(own map[string]Rewrite) Rewrite {
	rules := map[string]Rewrite{"name": aString, "title": aString, "description": aString, "icons": icons, "_meta": anObject}
	maps.Copy(rules, own)
	return Members(rules)
}

func tool(input, output Rewrite) Rewrite {
	mend := described(map[string]Rewrite{
		"inputSchema":  func(s []byte) []byte { return input(forObjects(s)) },
		"outputSchema": output,
		"execution":    Members(map[string]Rewrite{"taskSupport": oneOf("required", "optional", "forbidden")}),
		"annotations": Members(map[string]Rewrite{
			"title": aString, "readOnlyHint": aBoolean, "destructiveHint": aBoolean, "idempotentHint": aBoolean, "openWorldHint": aBoolean,
		}),
	})
	return needing("inputSchema", func(definition []byte) []byte {
		if jsonx.Field(definition, "inputSchema") == nil {
			definition = jsonx.WithMember(definition, "inputSchema", []byte("{}"))
		}
		return mend(definition)
	})
}

// forObjects makes an input schema say that it is for objects, as arguments always are. It returns nil if the schema takes none.
func forObjects(s []byte) []byte {
	if jsonx.IsNull(s) || string(s) == "true" {
		s = []byte("{}")
	}
	if !jsonx.IsObject(s) {
		return nil
	}
	kind := jsonx.Field(s, "type")
	isObject := func(kind []byte) bool { return textOf(kind) == "object" }
	switch {
	case isObject(kind):
		return s
	case jsonx.IsNull(kind) || slices.ContainsFunc(itemsOf(kind), isObject):
		return jsonx.WithMember(s, "type", jsonx.Quote("object"))
	}
	return nil
}

var (
	modernSchema = Members(map[string]Rewrite{"$schema": aString})
	legacySchema = Members(map[string]Rewrite{"$schema": aString, "required": Items(aString), "properties": eachMember(asSchemaObject)})
)

// asSchemaObject writes the schemas true and false as objects that mean the same.
func asSchemaObject(_ string, s []byte) []byte {
	switch {
	case jsonx.IsObject(s):
		return s
	case string(s) == "false":
		return []byte(`{"not":{}}`)
	}
	return []byte("{}")
}

// legacyOutputSchema leaves out a schema that is not for objects, as [ToolResult] does its values.
// It also leaves out one that does not compile, since the TypeScript SDK compiles all while it lists.
func legacyOutputSchema(s []byte) []byte {
	if textAt(s, "type") != "object" {
		return nil
	}
	s = legacySchema(s)
	if _, err := schema.Compile(s); err != nil {
		return nil
	}
	return s
}

func isFraction(value []byte) bool {
	n, err := strconv.ParseFloat(string(value), 64)
	return err == nil && n >= 0 && n <= 1
}

func isTime(value []byte) bool {
	_, err := time.Parse(time.RFC3339, textOf(value))
	return err == nil
}
