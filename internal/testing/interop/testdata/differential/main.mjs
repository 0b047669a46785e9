// Plays one scenario over several routes at once, and prints a transcript for each.
// The argument is a plan in JSON: see the type plan in differential_test.go.
import { scenarios } from "./scenarios.mjs";
import { Session } from "./session.mjs";

const plan = JSON.parse(process.argv[2]);

async function play(route) {
  const session = new Session(plan, route);
  try {
    await scenarios[plan.scenario](session);
  } finally {
    await session.close();
  }
  return session.transcript;
}

console.log(JSON.stringify(await Promise.all(plan.routes.map(play))));
