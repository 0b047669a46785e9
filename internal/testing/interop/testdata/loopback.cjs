// A Node preload for the everything server, which would listen on every
// interface. It binds to loopback, prints the address, and ends the server
// when the test that holds its stdin is gone.
const { Server } = require("node:net");
const { writeSync } = require("node:fs");

console.log = () => {}; // Stdout carries only the address.

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, callback) {
  this.once("listening", () => writeSync(1, `${this.address().address}:${this.address().port}\n`));
  return listen.call(this, Number(port), "127.0.0.1", callback);
};

process.stdin.on("end", () => process.exit()).resume();
