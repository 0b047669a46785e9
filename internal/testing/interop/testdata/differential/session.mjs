// One client of either TypeScript SDK, and the transcript of what it is sent.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { load } from "./npm.mjs";

const MODERN = "2026-07-28";
// How long a step waits for a message before it records that none came.
const PATIENCE_MS = 5000;

const sdks = {
  1: () => {
    const types = load("@modelcontextprotocol/sdk/types.js");
    const schemas = {
      "roots/list": types.ListRootsRequestSchema,
      "elicitation/create": types.ElicitRequestSchema,
      "sampling/createMessage": types.CreateMessageRequestSchema,
    };
    return {
      ...load("@modelcontextprotocol/sdk/client/index.js"),
      ...load("@modelcontextprotocol/sdk/client/stdio.js"),
      ...load("@modelcontextprotocol/sdk/client/streamableHttp.js"),
      handle: (client, method, handler) => client.setRequestHandler(schemas[method], handler),
      callTool: (client, params, options) => client.callTool(params, undefined, options),
    };
  },
  2: () => ({
    ...load("@modelcontextprotocol/client"),
    ...load("@modelcontextprotocol/client/stdio"),
    handle: (client, method, handler) => client.setRequestHandler(method, handler),
    callTool: (client, params, options) => client.callTool(params, options),
  }),
};

export class Session {
  transcript = {};
  // All messages from the other side, as they were on the wire.
  received = [];
  // The names of the tools that were called.
  called = new Set();
  // Answers the requests for which connect was given no handler.
  answerOther;
  // Where in received the present step began.
  #stepStart = 0;
  #heardAtStepStart = 0;
  #questions = [];
  #logLevel;

  constructor(plan, route) {
    this.plan = plan;
    this.route = route;
    this.sdk = sdks[plan.sdk]();
  }

  // connect declares the capabilities. Each of the handlers answers one of the server's methods.
  async connect(capabilities, handlers = {}) {
    const { Client, StdioClientTransport, StreamableHTTPClientTransport, handle } = this.sdk;
    const { url, command, args, env, modern } = this.route;
    const versionNegotiation = modern ? { mode: { pin: MODERN } } : undefined;
    this.client = new Client({ name: "differential", title: "A client", version: "1.2.3" }, { capabilities, versionNegotiation });
    for (const [method, handler] of Object.entries(handlers)) {
      handle(this.client, method, ({ params }) => {
        if (method !== "roots/list") this.#questions.push({ method, params }); // Servers ask for roots in their own time.
        return handler(params);
      });
    }
    this.client.fallbackRequestHandler = this.answerOther;
    const transport = url ? new StreamableHTTPClientTransport(new URL(url)) : new StdioClientTransport({ command, args, env });
    transport.onmessage = (message) => this.received.push(structuredClone(message));
    await this.client.connect(transport);

    // The SDK finds a modern server's description on a connection of its own.
    const initialized = this.received.find((message) => message.result?.protocolVersion)?.result;
    this.transcript.handshake = initialized ?? {
      protocolVersion: this.client.getNegotiatedProtocolVersion(),
      capabilities: this.client.getServerCapabilities(),
      serverInfo: this.client.getServerVersion(),
      instructions: this.client.getInstructions(),
    };
  }

  async close() {
    await this.client?.close();
  }

  // step records what run returns, and the questions that were asked meanwhile. Directly, the
  // record must contain want, so that a step which fails on every route does not pass as equal.
  async step(name, want, run) {
    this.#stepStart = this.received.length;
    this.#heardAtStepStart = this.#allHeard().length;
    this.#questions = [];
    const record = { ...(await run()) };
    if (this.#questions.length > 0) record.questions = this.#questions;
    if (this.route.direct && !JSON.stringify(record).includes(want)) {
      throw new Error(`directly, the step "${name}" has no ${want}: ${JSON.stringify(record)}`);
    }
    this.transcript[name] = record;
    return record;
  }

  // reply returns the wire's form of the reply to a request of the SDK's, since the SDK drops
  // members that it does not know. It also says if the SDK refused what it got.
  async reply(request) {
    const start = this.received.length;
    const thrown = await request.then(() => undefined, (error) => error.message);
    const { result, error } = this.received.slice(start).findLast((message) => !message.method) ?? {};
    return error ? { error } : { result, thrown };
  }

  // name returns what a tool or prompt is called on this route.
  name(own) {
    return this.route.prefix + own;
  }

  // params adds the log level, which a modern client sends with each request.
  params(params) {
    if (!this.route.modern || !this.#logLevel) return params;
    return { ...params, _meta: { ...params._meta, "io.modelcontextprotocol/logLevel": this.#logLevel } };
  }

  async setLogLevel(level) {
    this.#logLevel = level;
    if (!this.route.modern) await this.client.setLoggingLevel(level);
  }

  call(tool, args = {}, options = undefined) {
    return this.callAs({ name: this.name(tool), arguments: args }, options);
  }

  callAs(params, options) {
    this.called.add(params.name);
    return this.reply(this.sdk.callTool(this.client, this.params(params), options));
  }

  // request sends a method for which not both SDKs have a function.
  request(method, params) {
    return this.reply(this.client.request({ method, params }, load("zod/v4").looseObject({})));
  }

  // subscribe returns the function that ends the subscription.
  async subscribe(uri) {
    if (this.route.modern) {
      const subscription = await this.client.listen({ resourceSubscriptions: [uri], resourcesListChanged: true });
      return () => subscription.close();
    }
    await this.client.subscribeResource({ uri });
    return () => this.client.unsubscribeResource({ uri });
  }

  // notifications returns the params of those that have come during this step.
  notifications(method) {
    return this.received.slice(this.#stepStart).filter((message) => message.method === method).map((message) => message.params ?? {});
  }

  // notified waits for a notification during this step.
  notified(method, matches = () => true) {
    return until(() => this.notifications(method).find(matches));
  }

  // heard waits for the server to get a message during this step, and returns its params.
  heard(method) {
    return until(() => this.#allHeard().slice(this.#heardAtStepStart).findLast((message) => message.method === method)?.params);
  }

  // lastHeard returns the params of the server's last such message, in whichever step.
  lastHeard(method) {
    return this.#allHeard().findLast((message) => message.method === method)?.params;
  }

  #allHeard() {
    return readFileSync(this.route.tapFile, "utf8").split("\n").slice(0, -1).map((line) => JSON.parse(line));
  }
}

// until polls for the first truthy value of get.
export async function until(get, patience = PATIENCE_MS) {
  for (const start = Date.now(); Date.now() - start < patience; await sleep(25)) {
    const value = await get();
    if (value) return value;
  }
  return "nothing came";
}
