// Package hidden lets a public struct carry a value that only this module can
// reach. Package bridge has the main uses.
//
// The struct embeds a [Field] under a name that starts with "hidden":
//
//	type Source struct{ hiddenSource }
//	type hiddenSource = hidden.Field[bridge.Source]
//
// The struct then has the field's methods. They are unexported, so only [Of] and
// [Get] can call them, and a host cannot import this package.
package hidden

// Field holds a T. It has the size of one, and its zero value holds the zero T.
type Field[T any] struct{ value T }

func (f *Field[T]) pointer() *T { return &f.value }
func (f Field[T]) get() T       { return f.value }

// Holder is a pointer to a struct that embeds a Field[T].
type Holder[T any] interface{ pointer() *T }

// Of returns the value in a struct's field, to be read or changed.
func Of[T any](holder Holder[T]) *T { return holder.pointer() }

// Value is a struct that embeds a Field[T].
type Value[T any] interface{ get() T }

// Get is [Of] for a struct that has no address, such as a function's result.
func Get[T any](value Value[T]) T { return value.get() }
