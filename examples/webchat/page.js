// The page draws what /events sends, and posts what the user does. It keeps no state of its own.

const byId = (id) => document.getElementById(id);

// element is the only way that anything gets on the page. A string child
// becomes a text node, so what a server or a model says is never read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// link shows the whole address, and leads there only if it is http or https.
function link(url) {
  if (!/^https?:\/\//i.test(url)) return url;
  return element("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url);
}

// post returns nothing if all went well, and else {error, fields}.
async function post(path, body = {}) {
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
    return response.ok ? undefined : await response.json();
  } catch {
    return { error: "The chat cannot be reached." };
  }
}

// act posts, shows any refusal, and reports whether there was none.
async function act(path, body) {
  const refusal = await post(path, body);
  byId("problem").textContent = refusal?.error ?? "";
  return !refusal;
}

function showModel(name) {
  byId("say").hidden = name === "";
  byId("no-model").hidden = name !== "";
}

function showServers(servers) {
  byId("servers").replaceChildren(...servers.map(({ name, state }) => {
    const row = element("li", {}, element("span", {}, name), " ", element("span", { className: state }, state));
    if (state === "needs-auth") {
      row.append(element("button", { onclick: () => act("/login", { server: name }) }, "Log in"));
    }
    return row;
  }));
}

function showTools(tools) {
  byId("tools").replaceChildren(...tools.map(({ name, summary }) => element("li", {},
    element("button", { onclick: () => act("/call", { tool: name }) }, name),
    element("small", { className: "note" }, summary),
  )));
}

function showTranscript({ entries, first_id, activity }) {
  const log = byId("transcript");
  for (const { id, kind, text } of entries) {
    const paragraph = byId(`entry-${id}`) ?? log.appendChild(element("p", { id: `entry-${id}`, className: kind }));
    paragraph.dataset.id = id;
    if (paragraph.textContent !== text) paragraph.textContent = text;
  }
  while (log.firstChild && Number(log.firstChild.dataset.id) < first_id) log.firstChild.remove();
  byId("activity").textContent = activity;
  byId("busy").hidden = activity === "";
}

// showQuestions leaves alone the forms that are still open, with what has been typed in them.
function showQuestions(questions) {
  const forms = byId("questions");
  for (const form of [...forms.children]) {
    if (!questions.some((question) => question.id === form.id)) form.remove();
  }
  for (const question of questions) {
    if (!byId(question.id)) forms.append(questionForm(question));
  }
}

function questionForm(question) {
  const fields = question.fields.map(formField);
  const problem = element("p", { className: "failure" });

  async function answer(action) {
    const values = Object.fromEntries(fields.map((field) => [field.name, field.values()]));
    const refusal = await post("/answer", { id: question.id, action, values });
    const faults = new Map(Object.entries(refusal?.fields ?? {}));
    for (const field of fields) field.problem.textContent = faults.get(field.name) ?? "";
    const firstWrong = fields.find((field) => faults.has(field.name));
    firstWrong?.label.scrollIntoView();
    problem.textContent = firstWrong ? "" : refusal?.error ?? "";
  }

  const form = element("form", { id: question.id },
    element("small", { className: "note" }, `${question.server || "The chat"} asks`),
    element("p", {}, question.message),
    element("p", {}, link(question.url)),
    ...fields.map((field) => field.label),
    problem,
  );
  // A login ends by itself, when its link has been followed.
  if (!question.login) form.append(element("button", {}, "Accept"));
  form.append(element("button", { type: "button", onclick: () => answer("decline") }, "Decline"));
  form.onsubmit = (event) => {
    event.preventDefault();
    answer("accept");
  };
  return form;
}

// The input gets no name: a field called "id" or "remove" would hide that property of its form.
function formField({ name, label, hint, choices, multiple }) {
  let input = element("input", { autocomplete: "off" });
  if (choices) {
    const options = multiple ? choices : [{ value: "", label: "" }, ...choices];
    input = element("select", { multiple }, ...options.map(({ value, label }) => element("option", { value }, label)));
  }
  const problem = element("small", { className: "failure" });
  return {
    name,
    problem,
    label: element("label", {}, label, input, element("small", { className: "note" }, hint), problem),
    values: () => [...(input.selectedOptions ?? [input])].map(({ value }) => value).filter((value) => value !== ""),
  };
}

function listen() {
  const events = new EventSource("/events");
  const shows = { model: showModel, servers: showServers, tools: showTools, transcript: showTranscript, questions: showQuestions };
  for (const [name, show] of Object.entries(shows)) {
    events.addEventListener(name, (event) => show(JSON.parse(event.data)));
  }
  events.onopen = () => {
    byId("problem").textContent = "";
    byId("transcript").replaceChildren(); // each stream starts with all of it
  };
  events.onerror = () => {
    const ended = events.readyState === EventSource.CLOSED;
    byId("problem").textContent = ended ? "The chat has ended. Reload the page." : "Reconnecting…";
  };
}

byId("stop").onclick = () => act("/stop");
byId("say").onsubmit = async (event) => {
  event.preventDefault();
  if (await act("/say", { text: byId("text").value })) byId("text").value = "";
};
if (await act("/join")) listen();
