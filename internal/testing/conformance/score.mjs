// Runs one leg of the suite and scores it:
//
//   node score.mjs SUITE_DIR client PATTERN COMMAND
//   node score.mjs SUITE_DIR server PATTERN LEGACY_URL MODERN_URL TASKS_URL
//
// Each scenario runs alone, because the suite's batch mode overlooks a client
// that fails or hangs. One passes if the suite says so, which a warning
// prevents, and at least one of its checks succeeded.
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";

const [suiteDir, leg, pattern, ...targets] = process.argv.slice(2);
const suite = join(suiteDir, "node_modules/@modelcontextprotocol/conformance");
const yaml = createRequire(join(suite, "package.json"))("yaml");
const results = resolve(`results-${leg}`);

// required reads a revision's list, whose length must be the published one.
function required(revision, count, ...flags) {
  const names = yaml.parse(readFileSync(join(suite, "requirements", `${revision}.yaml`), "utf8"))[leg];
  if (names.length !== count) throw new Error(`${revision} requires ${names.length} scenarios, not ${count}`);
  return { group: revision, names, flags: [...flags, "--spec-version", revision, "--force"] };
}

const legs = {
  server: (legacy, modern, tasks) => [
    required("2025-11-25", 30, "--url", legacy),
    required("2026-07-28", 37, "--url", modern),
    {
      group: "optional",
      names: ["server-session-lifecycle", "json-schema-2020-12"],
      flags: ["--url", legacy, "--spec-version", "2025-11-25", "--force"],
    },
    {
      group: "optional",
      names: ["http-header-validation", "http-custom-header-server-validation"],
      flags: ["--url", modern, "--spec-version", "2026-07-28", "--force"],
    },
    {
      group: "tasks", // without tasks-status-notifications, which only skips
      names: [
        "tasks-lifecycle",
        "tasks-capability-negotiation",
        "tasks-wire-fields",
        "tasks-request-state-removal",
        "tasks-mrtr-input",
        "tasks-request-headers",
        "tasks-dispatch-and-envelope",
        "tasks-required-task-error",
        "tasks-mrtr-composition",
      ],
      flags: ["--url", tasks, "--spec-version", "2026-07-28", "--force"],
    },
  ],
  client: (command) => [
    required("2025-11-25", 18, "--command", command),
    required("2026-07-28", 32, "--command", command),
    {
      group: "optional",
      names: [
        "auth/client-credentials-basic",
        "auth/client-credentials-jwt",
        "auth/wif-jwt-bearer",
        "auth/enterprise-managed-authorization",
        "auth/2025-03-26-oauth-metadata-backcompat",
        "auth/2025-03-26-oauth-endpoint-fallback",
        "json-schema-2020-12-preservation",
      ],
      flags: ["--command", command],
    },
  ],
};

async function run({ group, name, flags }) {
  const dir = join(results, group, name.replaceAll("/", "-"));
  mkdirSync(dir, { recursive: true });
  const command = [
    ...["--require", join(import.meta.dirname, "loopback.cjs"), join(suite, "dist/index.js")],
    ...[leg, "--scenario", name, "--output-dir", dir, ...flags],
  ];
  const { error, output } = await new Promise((done) =>
    execFile(process.execPath, command, { timeout: 120_000, maxBuffer: 1 << 26 }, (error, stdout, stderr) =>
      done({ error, output: stdout + stderr }),
    ),
  );
  writeFileSync(join(dir, "log.txt"), output);
  const checks = readdirSync(dir, { recursive: true })
    .filter((file) => file.endsWith("checks.json"))
    .flatMap((file) => JSON.parse(readFileSync(join(dir, file), "utf8")));
  const count = (status) => checks.filter((check) => check.status === status).length;
  const passed = !error && count("SUCCESS") > 0;

  const skipped = count("SKIPPED") > 0 ? `, ${count("SKIPPED")} skipped` : "";
  console.log(`${passed ? "ok  " : "FAIL"} ${group} ${name} (${count("SUCCESS")} checks passed${skipped})`);
  if (!passed) {
    for (const check of checks.filter(({ status }) => status === "FAILURE" || status === "WARNING")) {
      console.log(`       ${check.id}: ${check.errorMessage ?? check.description}`);
    }
    console.log(`       see ${join(dir, "log.txt")}`);
  }
  return passed;
}

const scenarios = legs[leg](...targets)
  .flatMap(({ group, names, flags }) => names.map((name) => ({ group, name, flags })))
  .filter(({ group, name }) => new RegExp(pattern).test(`${group} ${name}`));
if (scenarios.length === 0) throw new Error(`no scenario matches ${pattern}`);

rmSync(results, { recursive: true, force: true });
// One at a time: sse-retry measures a delay, which load would stretch.
for (const scenario of scenarios) scenario.passed = await run(scenario);

console.log();
for (const [group, members] of Map.groupBy(scenarios, ({ group }) => group)) {
  console.log(`${leg} ${group}: ${members.filter(({ passed }) => passed).length} of ${members.length} passed`);
}
process.exitCode = scenarios.every(({ passed }) => passed) ? 0 : 1;
