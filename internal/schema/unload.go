package schema

import "github.com/santhosh-tekuri/jsonschema/v6"

// Unload lets go of the meta-schemas, which the library compiles at every program's start. They
// are most of the heap of a small process. No schema may be compiled in this process afterwards.
func Unload() {
	for _, draft := range []*jsonschema.Draft{jsonschema.Draft4, jsonschema.Draft6, jsonschema.Draft7, jsonschema.Draft2019, jsonschema.Draft2020} {
		*draft = jsonschema.Draft{}
	}
}
