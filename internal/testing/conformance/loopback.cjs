// A Node preload. The suite's mock servers name no host, and would otherwise
// listen on every interface.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  if (typeof port !== "number" || typeof rest[0] === "string") {
    return listen.call(this, port, ...rest);
  }
  // Given a host, Node binds only after a lookup, but the mocks read their port
  // at once. This internal method is the synchronous half of listen.
  const callback = rest.find((argument) => typeof argument === "function");
  if (callback) this.once("listening", callback);
  this._listen2("127.0.0.1", port, 4);
  return this;
};
