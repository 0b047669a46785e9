// Uses the npm servers through a gateway with the official TypeScript SDK, and
// prints what it saw. The go-sdk client of interop_test.go does the same.
//
//   node client.mjs NPM_DIR WORK_DIR (URL TOKEN | COMMAND ARGUMENT...)
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const [npm, dir, target, ...rest] = process.argv.slice(2);
const sdk = (path) => createRequire(join(npm, "package.json"))(`@modelcontextprotocol/sdk/${path}`);
const { Client } = sdk("client/index.js");
const { ElicitRequestSchema, CreateMessageRequestSchema } = sdk("types.js");

const transport = target.startsWith("http")
  ? new (sdk("client/streamableHttp.js").StreamableHTTPClientTransport)(new URL(target), {
      requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } },
    })
  : new (sdk("client/stdio.js").StdioClientTransport)({ command: target, args: rest, env: process.env });

const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: { form: {} }, sampling: {} } });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { name: "Ada" } }));
client.setRequestHandler(CreateMessageRequestSchema, () => ({ role: "assistant", model: "m", content: { type: "text", text: "a haiku" } }));
await client.connect(transport);

const call = async (name, args, options) =>
  (await client.callTool({ name, arguments: args }, undefined, options)).content.map(({ text }) => text).join("\n");
const path = join(dir, "note.txt");
const seen = { tools: (await client.listTools()).tools.map(({ name }) => name).join(" ") };
await call("files__write_file", { path, content: "héllo" });
seen.file = await call("files__read_text_file", { path });
seen.memory = await call("memory__create_entities", { entities: [{ name: "Babbage", entityType: "person", observations: [] }] });
seen.elicitation = await call("everything__trigger-elicitation-request", {});
seen.sampling = await call("everything__trigger-sampling-request", { prompt: "write" });
seen.prompt = JSON.stringify(await client.getPrompt({ name: "everything__simple-prompt" }));
seen.resource = JSON.stringify(await client.readResource({ uri: "demo://resource/dynamic/text/7" }));

let killed = false;
const onprogress = () => (killed ||= process.kill(Number(readFileSync(join(dir, "pid"), "utf8")), "SIGKILL"));
seen.killed = await call("everything__trigger-long-running-operation", { duration: 60, steps: 600 }, { onprogress });
seen.after = await call("everything__echo", { message: "back" });
await client.close();
console.log(JSON.stringify(seen));
