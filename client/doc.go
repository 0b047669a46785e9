// Package client is one MCP session with one server, in either protocol era.
// Most programs want package supervisor, which keeps sessions alive.
//
// # Use
//
// [Connect] agrees on a protocol version. Then call [Session.Listen] once and
// [Session.List], make a [Catalogue] of the listing, and send each [Call] with
// [Session.Start] or [Session.Do]. [Session.Follow] keeps the listing fresh.
//
// # Guarantees
//
//   - A call runs at most once and gets exactly one outcome: the server's own
//     bytes, a *commands.ServerError, commands.ErrNotSent if there is proof that
//     the server did not act on it, or else commands.ErrOutcomeUnknown.
//   - A question goes to a call's handler only if no other caller can have caused it.
//   - Subscriptions, the server's requests and cancellations have separate limits.
//   - A panic in the host's code costs at most its call. A panic in the session
//     ends the session, and every call is answered.
//   - A session never restarts anything. Once it is lost, new calls fail as not sent.
//
// # What callers owe it
//
// Close every session, also a lost one. Bound the calls in flight. Neither block
// nor close the session in [Call.Done] or [Options.Notify].
//
// # The path of a call
//
// Session.Start checks the call and gives it to pendingCalls, which has protocol
// write the params and passes the request to the transport. The transport gives
// the reply to receiver, which finishes the call. If the reply asks for input,
// rounds gets that from handlers and sends the call again. If the reply
// starts a task, [FollowTask] polls it, on this session or on later ones.
package client
