package commands

import "context"

// Owner says whose a command, a question or a server's instance is. The zero
// Owner is the runtime itself, which is one user with one session.
type Owner struct {
	// User is a person or a service. Users share no instance, login or question.
	User string `json:"user,omitempty"`
	// Session is one of the user's conversations. It keeps the instance that it writes to.
	Session string `json:"session,omitempty"`
}

type ownerKey struct{}

// WithOwner returns a context whose commands are the owner's. A view of a
// runtime does this for its own calls.
func WithOwner(ctx context.Context, owner Owner) context.Context {
	return context.WithValue(ctx, ownerKey{}, owner)
}

// OwnerOf returns the owner of a command's context. In a hook of the runtime's,
// it tells for which user the hook is run.
func OwnerOf(ctx context.Context) Owner {
	owner, _ := ctx.Value(ownerKey{}).(Owner)
	return owner
}
