// Package kept holds the text of results that were too long to give out whole,
// and is the tool with which a model reads them.
//
// [Store.Cut] keeps a text, and returns the note that stands in for its middle.
// [Store.Read] answers the calls of the tool that the note names.
//
// A store guarantees that:
//
//   - a text is read only by its owner, and for anyone else it is as if it had never been kept;
//   - it holds no more than its [Terms] allow, and drops the oldest text first;
//   - an answer is bounded in size and in time, and never splits a UTF-8 character.
//
// In return the caller keeps only what the model may see, and calls [Store.Forget] when a session ends.
package kept
