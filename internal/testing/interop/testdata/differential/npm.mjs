import { createRequire } from "node:module";

// load returns one of the pinned packages, which are installed outside this folder.
export const load = createRequire(`${process.env.MCPVISOR_NPM_DIR}/`);
