// An editor on one of the TypeScript SDKs, whose only server is mcpvisor connect or mcpvisor serve.
//
// It reads calls from stdin and prints their results, a line of JSON each. It never
// connects a second time, and exits if its connection closes.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { load } from "../differential/npm.mjs";

const { cli, config, sdk, modern, root, command } = JSON.parse(process.argv[2]);
const { Client } = load(sdk === 1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = load(sdk === 1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");

const versionNegotiation = modern ? { mode: { pin: "2026-07-28" } } : undefined;
const client = new Client({ name: `sdk-${sdk}`, version: "1" }, { capabilities: root ? { roots: {} } : {}, versionNegotiation });
if (root) {
  const method = sdk === 1 ? load("@modelcontextprotocol/sdk/types.js").ListRootsRequestSchema : "roots/list";
  client.setRequestHandler(method, () => ({ roots: [{ uri: pathToFileURL(root).href }] }));
}
await client.connect(new StdioClientTransport({ command: cli, args: [command, "-c", config] }));

function fail(why) {
  console.error(why);
  process.exit(1);
}
client.onclose = () => fail("the connection has closed");
client.onerror = fail; // such as a second reply to one request
await client.listTools();

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(line))));
}
client.onclose = undefined;
await client.close();
