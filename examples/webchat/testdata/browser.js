// Runs one scenario of browser_test.go in Chromium. The servers are those of fixture_test.go.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const { CHROMIUM, SITE, MARKUP } = process.env;

const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const idle = (page) => page.locator("#busy").waitFor({ state: "hidden" });
const field = (page, name) => page.getByLabel(name);

async function add(page, item, cart) {
  await press(page, "shop__add");
  await field(page, "item").fill(item);
  await press(page, "Accept");
  await shows(page, ".tool", new RegExp(`^cart: ${cart}$`));
  await idle(page);
}

async function say(page, text) {
  await idle(page);
  await field(page, "Message").fill(text);
  await press(page, "Send");
}

// Each scenario gets a function that opens the page as a new user.
const scenarios = {
  async twoUsers(open) {
    const first = await open();
    const second = await open();
    await add(first, "tea", "tea");
    await press(first, "shop__order");
    await shows(first, "#questions", "Where to?");

    await add(second, "jam", "jam");
    assert.doesNotMatch(await second.innerText("main"), /tea|Where to/);
    await press(first, "Decline");
    await shows(first, ".tool", "decline");
    await idle(first);
    await add(first, "milk", "tea, milk");
    assert.doesNotMatch(await first.innerText("main"), /jam/);
    assert.equal(await first.evaluate(() => document.cookie), "");
  },

  async form(open) {
    const page = await open();
    await add(page, "tea", "tea");
    await press(page, "shop__order");
    await shows(page, "#questions", "Where to?");
    await page.reload();
    await shows(page, ".tool", "cart: tea");

    await field(page, "Street").fill("A");
    await field(page, "Count").fill("two");
    await field(page, "Size").selectOption({ label: "large" });
    await press(page, "Accept");
    await shows(page, "label:has-text('Count') .failure", '"two" is not a whole number');
    await shows(page, "label:has-text('Street') .failure", "minLength");
    assert.equal(await page.locator("#questions .failure:visible").count(), 2);

    await field(page, "Street").fill("High Street");
    await field(page, "Count").fill("2");
    await field(page, "Extras").selectOption(["bag", "card"]);
    await field(page, "Gift").selectOption({ label: "no" });
    await press(page, "Accept");
    await shows(page, ".tool", "accept map[count:2 extras:[bag card] gift:false size:l street:High Street]");
    await page.locator("#questions form").waitFor({ state: "detached" });
  },

  async login(open) {
    const owner = await open();
    const other = await open();
    await press(owner, "Log in");
    const link = owner.locator("#questions a");

    const forwarded = await other.context().newPage();
    await forwarded.goto(await link.getAttribute("href"));
    await shows(forwarded, "body", "not started in this browser");

    const [tab] = await Promise.all([owner.context().waitForEvent("page"), link.click()]);
    await shows(tab, "body", "The login was received");
    await shows(owner, "#servers li", "hosted connected");
    await idle(owner);
    await press(owner, "hosted__hello");
    await shows(owner, ".tool", "hello");

    await other.reload();
    await shows(other, "#servers li", "hosted needs-auth");
    await shows(other, "#tools", "shop__add");
    assert.doesNotMatch(await other.innerText("#tools"), /hosted/);
  },

  async markup(open) {
    const page = await open();
    const stayedText = async () => {
      assert.equal(await page.locator("body img, body script").count(), 0);
      assert.equal(await page.evaluate(() => window.ran), undefined);
    };
    await shows(page, "#tools", MARKUP);
    await press(page, "html__form");
    for (const selector of ["#questions p", "#questions label", "#questions label small"]) await shows(page, selector, MARKUP);
    await page.locator("select").selectOption({ label: MARKUP });
    await stayedText();
    await press(page, "Accept");
    await shows(page, ".tool", MARKUP);
    await stayedText();

    // Should the page ever slip, the browser still refuses.
    await assert.rejects(page.evaluate((html) => { document.body.innerHTML = html; }, MARKUP), /TrustedHTML/);

    // The library passes on no such link, so the stream is staged.
    const question = { id: "q", server: "html", message: "Go", url: "javascript:window.ran=1", fields: [] };
    await page.route("**/events", (route) => route.fulfill({
      contentType: "text/event-stream",
      body: `event: questions\ndata: ${JSON.stringify([question])}\n\n`,
    }));
    await page.reload();
    await shows(page, "#questions", question.url);
    assert.equal(await page.locator("a").count(), 0);
  },

  async model(open) {
    const page = await open();
    await say(page, "A story");
    await shows(page, ".model", "Once upon");
    await press(page, "Stop");
    await shows(page, ".note", "Stopped.");

    await say(page, 'shop__add {"item":"tea"}');
    await shows(page, "#questions", "Run shop__add");
    await page.reload();
    await press(page, "Accept");
    await shows(page, ".model", "The tool said: cart: tea");
  },
};

async function main(scenario) {
  const browser = await chromium.launch({
    executablePath: CHROMIUM,
    chromiumSandbox: process.getuid() !== 0, // Chromium has none for root.
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
  });
  const pageErrors = [];
  async function open() {
    const context = await browser.newContext();
    const page = await context.newPage();
    page.on("pageerror", (error) => pageErrors.push(error));
    await page.goto(SITE);
    return page;
  }
  try {
    await scenarios[scenario](open);
    assert.deepEqual(pageErrors, []);
  } finally {
    await browser.close();
  }
}

main(process.argv[2]).catch((error) => {
  console.error(error);
  process.exitCode = 1;
});
