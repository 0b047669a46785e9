// What the clients do. A scenario is the same on every route.
import { pathToFileURL } from "node:url";
import { everything } from "./everything.mjs";
import { until } from "./session.mjs";

export const scenarios = {
  "everything": (s) => everything(s, { capable: true }),
  "everything, no capabilities": (s) => everything(s, { capable: false }),
  "filesystem": filesystem,
  "app": app,
  "modern app": app,
};

// The filesystem server has no folders but its client's roots.
async function filesystem(s) {
  const first = `${s.route.folder}/first`;
  const second = `${s.route.folder}/second`;
  let root = first;
  await s.connect({ roots: { listChanged: true } }, { "roots/list": () => ({ roots: [{ uri: pathToFileURL(root).href }] }) });

  // The server takes up roots in its own time, and does not say when.
  const allowed = () =>
    until(async () => {
      const reply = await s.call("list_allowed_directories");
      return JSON.stringify(reply).includes(root) && reply;
    }, 30_000);

  await s.step("tools", "read_text_file", () => s.reply(s.client.listTools()));
  await s.step("roots", first, allowed);
  await s.step("write", "Successfully", () => s.call("write_file", { path: `${first}/note.txt`, content: "héllo\n" }));
  await s.step("edit", "+wörld", () => s.call("edit_file", { path: `${first}/note.txt`, edits: [{ oldText: "héllo", newText: "wörld" }] }));
  await s.step("read", "wörld", () => s.call("read_text_file", { path: `${first}/note.txt` }));
  await s.step("tree", "note.txt", () => s.call("directory_tree", { path: first }));
  await s.step("outside the roots", "Access denied", () => s.call("list_directory", { path: second }));
  if (s.plan.modern) return; // That protocol cannot announce a change of roots.

  root = second;
  await s.client.sendRootsListChanged();
  await s.step("changed roots", second, allowed);
  await s.step("write in the new root", "Successfully", () => s.call("write_file", { path: `${second}/note.txt`, content: "x" }));
  await s.step("read in the old root", "Access denied", () => s.call("read_text_file", { path: `${first}/note.txt` }));
}

// A host shows an App's view, and passes on the calls of its page.
async function app(s) {
  const extension = "io.modelcontextprotocol/ui";
  await s.connect({ extensions: { [extension]: { mimeTypes: ["text/html;profile=mcp-app"] } } });

  const { result } = await s.step("tools", "ui://", () => s.reply(s.client.listTools()));
  const uri = result.tools[0]._meta.ui.resourceUri;
  await s.step("resources", uri, () => s.reply(s.client.listResources()));
  await s.step("view", "<!DOCTYPE html>", () => s.reply(s.client.readResource({ uri })));
  await s.step("model's call", '"time"', () => s.call("get-time"));
  await s.step("page's call", '"time"', () => s.callAs({ name: "get-time", arguments: {} })); // A page knows no prefix.
  await s.step("capability", "profile=mcp-app", () => {
    const declared = s.lastHeard("tools/call")._meta?.["io.modelcontextprotocol/clientCapabilities"];
    return declared ?? s.lastHeard("initialize").capabilities;
  });
}
