package jsonx

// Text returns a JSON value as a person would type it: a string without its quotes.
func Text(value []byte) string {
	if s, isString := String(value); isString {
		return s
	}
	return string(value)
}
