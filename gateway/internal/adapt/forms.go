package adapt

import (
	"cmp"
	"slices"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// Form returns the params of an elicitation as a version allows them, or nil if its client could not fill the form in.
//
// Before 2025-11-25 a choice has its titles in enumNames, and no field takes several
// values. Such a field is left out if it is optional.
func Form(params []byte, version string) []byte {
	form := jsonx.Field(params, "requestedSchema")
	if version >= withRicherForms || !jsonx.IsObject(form) {
		return params
	}
	required := jsonx.Lenient[[]string](jsonx.Field(form, "required"))
	answerable := true
	fields := eachMember(func(name string, field []byte) []byte {
		if textAt(field, "type") != "array" {
			return withEnumNames(field)
		}
		if slices.Contains(required, name) {
			answerable = false
		}
		return nil
	})
	params = Members(map[string]Rewrite{"requestedSchema": Members(map[string]Rewrite{"properties": Lenient(fields)})})(params)
	if !answerable {
		return nil
	}
	return params
}

func withEnumNames(field []byte) []byte {
	var values, titles [][]byte
	for _, option := range itemsOf(jsonx.Field(field, "oneOf")) {
		value := textAt(option, "const")
		values = append(values, jsonx.Quote(value))
		titles = append(titles, jsonx.Quote(cmp.Or(textAt(option, "title"), value)))
	}
	if values == nil {
		return field
	}
	field = Members(map[string]Rewrite{"oneOf": leaveOut})(field)
	field = jsonx.WithMember(field, "enum", jsonx.Array(values))
	return jsonx.WithMember(field, "enumNames", jsonx.Array(titles))
}
