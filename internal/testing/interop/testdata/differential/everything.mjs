// Every feature of the everything server.
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "./session.mjs";

const DOCUMENT = "demo://resource/static/document/features.md";
const TEMPLATE = "demo://resource/dynamic/text/{resourceId}";
const LOG = "notifications/message";

export async function everything(s, { capable }) {
  const user = { roots: [{ uri: "file:///projects/one", name: "One" }], action: "accept" };
  // Only the 1.x client can answer a question with a task.
  const runsTasks = capable && s.plan.sdk === 1;
  await (capable ? connectCapable(s, user, runsTasks) : s.connect({}));
  await s.setLogLevel("debug");

  // The server adds the tools that depend on its client just after the handshake.
  const { result: listed } = await s.step("tools", "simulate-research-query", () =>
    until(async () => {
      const reply = await s.reply(s.client.listTools());
      return JSON.stringify(reply).includes("simulate-research-query") && reply;
    }),
  );
  if (capable) await roots(s, user);
  await plainTools(s);
  await s.step("server's view of the client", "differential", () => s.lastHeard("initialize"));
  await prompts(s);
  await resources(s);
  await subscriptions(s);
  await logging(s);
  await metadata(s);
  if (capable) await questions(s, user);
  if (runsTasks) await questionsAsTasks(s);
  if (!s.plan.modern) {
    await s.step("ping", "result", () => s.reply(s.client.ping()));
    await s.step("unknown method", "-32601", () => s.request("example/unknown", {}));
    await tasks(s, capable);
  }
  await progress(s);
  if (capable) await s.step("form after a cancellation", "Name: Ada", () => s.call("trigger-elicitation-request"));

  // A tool that a later version of the server adds needs a step.
  const unused = listed.tools.filter((tool) => !s.called.has(tool.name) && !(s.plan.modern && tool.execution?.taskSupport === "required"));
  if (s.route.direct && unused.length > 0) throw new Error(`no step calls ${unused.map((tool) => tool.name)}`);
}

function connectCapable(s, user, runsTasks) {
  const capabilities = {
    roots: { listChanged: true },
    sampling: { tools: {} },
    elicitation: { form: {}, url: {} },
    experimental: { "com.example/trial": { depth: 2 } },
    extensions: { "com.example/extension": { on: true } },
  };
  if (runsTasks) capabilities.tasks = { requests: { sampling: { createMessage: {} }, elicitation: { create: {} } } };

  // A question that asks for a task gets one, which is done by the first poll.
  const results = new Map();
  const task = (taskId, status) => ({ taskId, status, ttl: 60_000, createdAt: "2026-01-01T00:00:00Z", lastUpdatedAt: "2026-01-01T00:00:00Z" });
  const answer = (params, result) => {
    if (!params.task) return result;
    const taskId = `client-task-${results.size}`;
    results.set(taskId, result);
    return { task: task(taskId, "working") };
  };
  s.answerOther = async ({ method, params: { taskId } }) => (method === "tasks/get" ? task(taskId, "completed") : results.get(taskId));

  return s.connect(capabilities, {
    "roots/list": () => ({ roots: user.roots }),
    "sampling/createMessage": (params) => {
      if (user.action !== "accept") throw Object.assign(new Error("User rejected sampling request"), { code: -1 });
      return answer(params, { role: "assistant", model: "parrot", stopReason: "endTurn", content: { type: "text", text: "a haiku" } });
    },
    "elicitation/create": (params) => {
      if (params.mode === "url" || user.action !== "accept") return { action: user.action };
      const { interpretation } = params.requestedSchema.properties;
      return answer(params, { action: "accept", content: interpretation ? { interpretation: "snake" } : { name: "Ada" } });
    },
  });
}

async function roots(s, user) {
  await s.step("roots", "projects/one", () => s.call("get-roots-list"));
  if (s.plan.modern) return; // That protocol cannot announce a change of roots.

  await s.step("changed roots", "projects/two", async () => {
    user.roots = [...user.roots, { uri: "file:///projects/two", name: "Two", _meta: { "com.example/kind": "git" } }];
    await s.client.sendRootsListChanged();
    const log = await s.notified(LOG, ({ data }) => data.includes("2 root"));
    return { log, ...(await s.call("get-roots-list")) };
  });
}

async function plainTools(s) {
  // The default of "data" is a public URL, which a test must not fetch.
  const gzip = { name: "a.gz", data: "data:text/plain,hello", outputType: "resource" };
  for (const [tool, args, want] of [
    ["echo", { message: "héllo <&> \u2028 😀" }, "Echo: héllo"],
    ["get-sum", { a: 0.1, b: 1e21 }, "The sum"],
    ["get-annotated-message", { messageType: "error", includeImage: true }, "audience"],
    ["get-resource-links", { count: 3 }, "resource_link"],
    ["get-resource-reference", { resourceType: "Blob", resourceId: 2 }, "blob"],
    ["get-structured-content", { location: "Chicago" }, "structuredContent"],
    ["get-tiny-image", {}, "image/png"],
    ["gzip-file-as-resource", gzip, "application/gzip"],
  ]) {
    await s.step(tool, want, () => s.call(tool, args));
  }
  await s.step("get-env", "from the config", async () => {
    const { result } = await s.call("get-env");
    return JSON.parse(result.content[0].text);
  });
  await s.step("wrong arguments", "isError", () => s.call("get-sum", { a: "one" }));
  await s.step("unknown tool", "not found", () => s.call("missing"));
}

async function prompts(s) {
  await s.step("prompts", "args-prompt", () => s.reply(s.client.listPrompts()));
  const get = (name, args) => s.reply(s.client.getPrompt({ name: s.name(name), arguments: args }));
  for (const [name, args, want] of [
    ["simple-prompt", undefined, "simple prompt"],
    ["args-prompt", { city: "Zürich" }, "Zürich"],
    ["completable-prompt", { department: "Sales", name: "Eve" }, "promote Eve"],
    ["resource-prompt", { resourceType: "Text", resourceId: "3" }, "Resource 3"],
  ]) {
    await s.step(name, want, () => get(name, args));
  }
  await s.step("prompt without its argument", "-32602", () => get("args-prompt", {}));
  await s.step("unknown prompt", "-32602", () => get("missing"));

  const prompt = { type: "ref/prompt", name: s.name("completable-prompt") };
  const complete = (ref, name, value, context) => s.reply(s.client.complete({ ref, argument: { name, value }, context }));
  await s.step("completion", "Sales", () => complete(prompt, "department", "S"));
  await s.step("completion in context", "Eve", () => complete(prompt, "name", "", { arguments: { department: "Sales" } }));
  await s.step("completion of nothing", '"values":[]', () => complete(prompt, "department", "X"));
  await s.step("completion of a template", '["7"]', () => complete({ type: "ref/resource", uri: TEMPLATE }, "resourceId", "7"));
}

async function resources(s) {
  const read = (uri) => s.reply(s.client.readResource({ uri }));
  await s.step("resources", DOCUMENT, () => s.reply(s.client.listResources()));
  await s.step("templates", TEMPLATE, () => s.reply(s.client.listResourceTemplates()));
  await s.step("document", "text/markdown", () => read(DOCUMENT));
  await s.step("text of a template", "Resource 7", () => read("demo://resource/dynamic/text/7"));
  await s.step("blob of a template", "blob", () => read("demo://resource/dynamic/blob/7"));
  await s.step("unknown resource", "not found", () => read("demo://resource/missing"));
}

async function subscriptions(s) {
  let unsubscribe;
  await s.step("subscription", DOCUMENT, async () => {
    unsubscribe = await s.subscribe(DOCUMENT);
    const started = await s.call("toggle-subscriber-updates");
    const update = await s.notified("notifications/resources/updated");
    await s.call("toggle-subscriber-updates");
    return { ...started, update };
  });
  await s.step("new resource", "b.gz", async () => {
    const { result } = await s.call("gzip-file-as-resource", { name: "b.gz", data: "data:text/plain,again" });
    const change = await s.notified("notifications/resources/list_changed");
    const { resources } = await s.client.listResources();
    return { change, resources, ...(await s.reply(s.client.readResource({ uri: result.content[0].uri }))) };
  });
  await s.step("end of the subscription", DOCUMENT, async () => {
    await unsubscribe();
    return { heard: await s.heard("resources/unsubscribe") };
  });
}

async function logging(s) {
  const isSimulated = ({ data }) => data.includes("-level");
  await s.step("log message", "Warning-level", async () => {
    const started = await s.call("toggle-simulated-logging");
    const log = await s.notified(LOG, isSimulated);
    await s.call("toggle-simulated-logging");
    return { ...started, log };
  });
  await s.step("log message below the level", '"logs":[]', async () => {
    await s.setLogLevel("error");
    await s.call("toggle-simulated-logging");
    await s.call("toggle-simulated-logging");
    await sleep(200); // Over HTTP, it could come on another stream than the results.
    return { logs: s.notifications(LOG).filter(isSimulated) };
  });
  await s.step("server's log level", "error", () => ({ level: s.lastHeard("logging/setLevel")?.level ?? "never set" }));
}

async function progress(s) {
  const tool = "trigger-long-running-operation";
  await s.step("progress", '"progress":3', async () => {
    const reply = await s.call(tool, { duration: 0.3, steps: 3 }, { onprogress() {} });
    // The token is the number of the SDK's request, and so depends on how often earlier steps polled.
    return { ...reply, progress: s.notifications("notifications/progress").map(({ progressToken, ...rest }) => rest) };
  });
  await s.step("cancellation", "the user left", async () => {
    const abort = new AbortController();
    // The SDK also reports a round of questions as progress, with no total. The tool has not begun by then.
    const onprogress = ({ total }) => total && abort.abort("the user left");
    const { thrown } = await s.call(tool, { duration: 1, steps: 5 }, { signal: abort.signal, onprogress });
    const { requestId, reason } = await s.heard("notifications/cancelled");
    return { thrown, serverWasTold: requestId !== undefined, reason };
  });
}

// What the server gets of each request's _meta.
async function metadata(s) {
  const _meta = { traceparent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "com.example/tenant": { id: 7 } };
  const ref = { type: "ref/prompt", name: s.name("completable-prompt") };
  for (const [method, send] of Object.entries({
    "tools/call": () => s.callAs({ name: s.name("echo"), arguments: { message: "x" }, _meta }),
    "prompts/get": () => s.client.getPrompt({ name: s.name("simple-prompt"), _meta }),
    "resources/read": () => s.client.readResource({ uri: "demo://resource/dynamic/text/8", _meta }),
    "completion/complete": () => s.client.complete({ ref, argument: { name: "department", value: "" }, _meta }),
    "resources/list": () => s.client.listResources({ _meta }),
  })) {
    await s.step(`_meta of ${method}`, "traceparent", async () => {
      await send();
      return { _meta: s.lastHeard(method)._meta };
    });
  }
}

async function questions(s, user) {
  const visit = { url: "https://example.com/consent", elicitationId: "visit-1" };
  await s.step("sampling", "a haiku", () => s.call("trigger-sampling-request", { prompt: "write", maxTokens: 9 }));
  await s.step("form", "Name: Ada", () => s.call("trigger-elicitation-request"));
  await s.step("URL", "completed the URL", () => s.call("trigger-url-elicitation", visit));
  await s.step("URL as an error", "-32042", () => s.call("trigger-url-elicitation", { ...visit, errorPath: true }));
  user.action = "decline";
  await s.step("declined form", "declined", () => s.call("trigger-elicitation-request"));
  if (!s.plan.modern) {
    // A modern client has no way to answer with an error.
    await s.step("refused sampling", "User rejected", () => s.call("trigger-sampling-request", { prompt: "write" }));
  }
  user.action = "accept";
}

async function questionsAsTasks(s) {
  await s.step("sampling as a task", "[COMPLETED]", () => s.call("trigger-sampling-request-async", { prompt: "write" }));
  await s.step("form as a task", "[COMPLETED]", () => s.call("trigger-elicitation-request-async"));
}

async function tasks(s, capable) {
  const name = s.name("simulate-research-query");
  s.called.add(name);
  const start = (args) => s.request("tools/call", { name, arguments: args, task: { ttl: 60_000 } });
  // Which stage a running task has reached depends on the clock.
  const withoutStage = ({ result, ...rest }) => {
    for (const task of [result?.task ?? result, ...(result?.tasks ?? [])]) {
      if (task?.status === "working") delete task.statusMessage;
    }
    return { result, ...rest };
  };

  const created = await s.step("task", "taskId", async () => withoutStage(await start({ topic: "python", ambiguous: true })));
  const taskId = created.result?.task?.taskId;
  await s.step("running task", "working", async () => withoutStage(await s.request("tasks/get", { taskId })));
  await s.step("task's result", capable ? "python (snake)" : "Research Report", () => s.request("tasks/result", { taskId }));
  await s.step("finished task", "completed", () => s.request("tasks/get", { taskId }));
  await s.step("task's notifications", "completed", async () => {
    const statuses = () => s.received.filter(({ method }) => method === "notifications/tasks/status").map(({ params }) => params);
    // It was sent before the result, so there is little to wait for.
    return { last: await until(() => statuses().find((task) => task.taskId === taskId && task.status === "completed"), 500) };
  });
  await s.step("list of tasks", "completed", () => s.request("tasks/list", {}));
  await s.step("cancelled task", "cancelled", async () => {
    const { result } = await start({ topic: "go" });
    return s.request("tasks/cancel", { taskId: result?.task?.taskId });
  });
  await s.step("cancelling a finished task", "-32602", () => s.request("tasks/cancel", { taskId }));
  await s.step("unknown task", "-32602", () => s.request("tasks/get", { taskId: "missing" }));
}
