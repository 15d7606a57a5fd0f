// One Chromium for a file's tests, and for each test a visitor with nothing stored.

import assert from "node:assert/strict";
import { after, before } from "node:test";
import { chromium } from "playwright-core";

export const setting = JSON.parse(process.env.CONSOLE_SETTING);
export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

const PATIENCE = 90_000; // only stops a hang
const ARGS = [
  "--no-proxy-server",
  "--host-resolver-rules=MAP pay.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

let browser;
before(async () => {
  browser = await chromium.launch({ executablePath: setting.chromium, args: ARGS });
});
after(() => browser.close());

/** A new tab, whose test fails on any script error or breach of the page's policy. */
export async function visitor(t, options) {
  const context = await browser.newContext(options);
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()),
  );
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  return page;
}

export async function open(t, options, url = setting.console_url) {
  const page = await visitor(t, options);
  await page.goto(url);
  await see(page, "Agents");
  return page;
}

export const button = (page, name) => page.getByRole("button", { name });
export const press = (page, name) => button(page, name).first().click();
export const tab = (page, name) => page.getByRole("tab", { name }).click();
export const see = (within, text) => within.getByText(text).first().waitFor();
export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const figure = (page, name) => page.getByRole("group", { name, exact: true });
export const ended = (page, state) => page.locator(`h1 + .pill.${state}`).waitFor();

export const ONE_FEED = { workflow: { steps: [{ agent: "feed-a" }] }, payload: { symbol: "ETH" } };
export const ONE_FEED_PRICE = 4250;

export async function write(page, request) {
  await page.getByRole("link", { name: "Build" }).click();
  await tab(page, "JSON");
  await page
    .getByLabel("Request")
    .fill(typeof request === "string" ? request : JSON.stringify(request));
}

export async function review(page) {
  await page.locator('[aria-busy="false"] .amount').waitFor();
  await press(page, "Review and run");
  await see(page, "The most this can cost");
}

export async function buy(page) {
  await review(page);
  await press(page, "Pay with");
  await page.waitForURL(/#task=/);
}

/** Asks the sandbox's wallet, as the page does. */
export async function askWallet(call, key = setting.buyer_key) {
  const port = /wallet=(\d+)/.exec(setting.console_url)[1];
  const body = JSON.stringify({ ...call, key });
  const answer = await fetch(`http://127.0.0.1:${port}/`, { method: "POST", body });
  return (await answer.json()).result;
}

export async function balance() {
  const [address] = await askWallet({ method: "eth_accounts" });
  const call = { to: setting.usdc, data: `0x70a08231${address.slice(2).padStart(64, "0")}` };
  return Number(await askWallet({ method: "eth_call", params: [call, "latest"] }));
}

/** The paid requests that a page sends from here on. */
export function payments(page) {
  const sent = [];
  page.on("request", (request) => {
    const signature = request.headers()["payment-signature"];
    if (signature) sent.push(signature);
  });
  return sent;
}
