// Package llm puts operations, results and instructions into the JSON that
// model providers accept. It links no provider's SDK.
//
// One schema that a provider refuses fails the whole request, so
// [Provider.Tools] rewrites what it can and leaves out, and reports, the rest.
// A rewritten schema is only the model's guide: the registry still validates
// each call against the original.
package llm
