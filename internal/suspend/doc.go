// Package suspend holds a call while its question goes back to a caller that
// cannot be called back, and lets a later request continue it with a token.
//
// # Use
//
// [Table.Start] runs the call on a goroutine of its own, and waits for the next
// [Step]: the call has ended, or it has passed a question to [Call.Ask] and is
// parked. A later request gives the token to [Table.Find], checks what else it
// must, and answers with [Parked.Resume], which waits for the next Step in turn.
// Progress and log messages go to [Call.Waiting], the request that waits for the
// call at that moment. The package's example shows all of this.
//
// # Guarantees
//
//   - A call runs once. It keeps the values of the context that it was started
//     with, and is cancelled by a request's context only while that request waits.
//   - A token cannot be guessed, works only for the same owner and subject, and
//     resumes its call at most once. Each question gets a new token.
//   - A call that stays parked for [Config.TTL] is cancelled and forgotten.
//   - A call that ends while it is parked keeps its result for the token. It
//     stops counting as an open question, and its result counts as bytes.
//   - What parked calls hold stays within [Limits], plus one result. While an
//     owner is at its limit of bytes its new calls are refused, and results that
//     still arrive are dropped. Resuming frees room, and is never refused for a limit.
//   - Every question is cancelled when its call has ended, and not before.
//   - A panic in a call is that call's error.
//   - None of the caller's code runs under a lock of this package.
//   - [Table.Close] returns when all of the table's goroutines have ended.
//
// # What callers owe
//
//   - A call returns soon after its context ends.
//   - A [Question] closes its Done channel as it is answered. One that is still
//     open after Resume is asked again.
//   - The functions in [Config] are quick and do not panic.
//   - The bytes of a result leave the budget with the Step that returns it. A
//     caller that holds the result for longer counts it itself.
//   - A table that has started a call is closed.
package suspend
