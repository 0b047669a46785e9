// A Node preload for a server under comparison. It copies the server's input to
// the file that TAP_FILE names, so that a transcript can say what the server heard.
const { appendFileSync } = require("node:fs");

const emit = process.stdin.emit;
let unfinished = "";
process.stdin.emit = function (event, chunk, ...rest) {
  if (event === "data") {
    // Only whole lines are written, since several instances share the file.
    const text = unfinished + chunk;
    const end = text.lastIndexOf("\n") + 1;
    appendFileSync(process.env.TAP_FILE, text.slice(0, end));
    unfinished = text.slice(end);
  }
  return emit.call(this, event, chunk, ...rest);
};

// The everything server draws the level of a simulated log message. This makes it "warning".
Math.random = () => 0.4;
