// Serves the official App example in protocol 2026-07-28. Its own command speaks only the legacy protocol.
import { load } from "./npm.mjs";

const { serveStdio } = load("@modelcontextprotocol/server/stdio");
const { createServer } = await import(`${process.env.MCPVISOR_NPM_DIR}/node_modules/@modelcontextprotocol/server-basic-vanillajs/dist/server.js`);
// The example bundles its own McpServer class, which serveStdio would not recognize.
serveStdio(() => createServer().server);
