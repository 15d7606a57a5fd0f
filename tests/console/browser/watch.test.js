import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import {
  balance,
  button,
  buy,
  ended,
  figure,
  open,
  press,
  region,
  see,
  setting,
  visitor,
  write,
} from "./harness.js";

test("a running task is watched, canceled, refunded and resumed", async (t) => {
  const [page, funds] = [await open(t), await balance()];
  const steps = [{ agent: "feed-a" }, { agent: "held" }, { agent: "feed-b" }];
  await write(page, { workflow: { steps }, payload: { symbol: "ETH" } });
  await buy(page);
  await button(page, /^held, held, running/).waitFor();
  await button(page, /^feed_b, feed-b, waiting/).waitFor();
  await button(region(page, "Timeline"), /^feed_a.*completed/).waitFor();

  const canceled = page.waitForResponse(/\/cancel\//);
  await press(page, "Cancel task");
  await canceled;
  await fetch(`${setting.sellers}/release`);
  await ended(page, "canceled");
  await see(figure(page, "Refund"), /0x\w{4}…/);
  const refund = await figure(page, "Refund").locator("strong").innerText();
  const kept = funds - (await balance());
  assert.equal(Math.round(Number.parseFloat(refund) * 1e6), 6750 - kept);

  await button(page, /^Resume/).click();
  await press(page, "Pay with");
  await ended(page, "completed");
  await button(region(page, "Timeline"), /^feed_a.*reused/).waitFor();
  await see(region(page, "Details"), "4101.53");
});

test("a failed step shows why, and is corrected and resumed", async (t) => {
  const page = await open(t);
  const steps = [
    { agent: "feed-a" },
    { id: "b", agent: "feed-b", input: { symbol: "NOPE" }, needs: ["feed_a"] },
  ];
  await write(page, { workflow: { steps }, payload: { symbol: "ETH" } });
  await buy(page);
  await ended(page, "partial");
  await see(page.getByRole("alert"), /b failed\..*404/);

  await press(page, "Edit and resume");
  await see(page, "This resumes a task");
  await press(page, /^b,/);
  await page.getByLabel("symbol", { exact: true }).fill("BTC");
  await buy(page);
  await ended(page, "completed");
  await see(figure(page, "Charged"), "0.00425 USDC"); // nothing for the call that is reused
  await press(page, /^Payload/);
  await see(region(page, "Details"), '"ETH"');
});

test("a task's link opens elsewhere, and a seller's markup stays text", async (t) => {
  const page = await open(t);
  await see(page.getByRole("article", { name: "markup" }), setting.markup);
  assert.equal(await page.locator("main img, main b").count(), 0);
  await write(page, {
    workflow: { steps: [{ agent: "markup" }, { id: "again", agent: "markup" }] },
  });
  await page.getByLabel("Name", { exact: true }).fill(setting.markup);
  await buy(page);
  await see(page.locator("h1"), setting.markup);

  const stranger = await visitor(t);
  await stranger.goto(page.url());
  await see(region(stranger, "Details"), `${setting.markup}: ${JSON.stringify(setting.markup)}`);
  await button(stranger, /^again,.*after markup/).waitFor();
  for (const tab of [page, stranger])
    assert.equal(await tab.locator("main img, main b").count(), 0);

  await stranger.getByRole("link", { name: "Tasks" }).click();
  await stranger.getByLabel("A task's id or link").fill("../agents?");
  await press(stranger, "Open");
  await see(stranger, "There is no such task");
});

test("a 10 MB result is drawn a little at a time, and downloads with every digit", async (t) => {
  const page = await open(t);
  const steps = [{ agent: "rows", for_each: "{{ payload.parts }}", input: { part: "{{ item }}" } }];
  await write(page, { workflow: { steps }, payload: { parts: [1, 2] } });
  await buy(page);
  await ended(page, "completed");
  const details = region(page, "Details");
  await details.getByText("[48,000 items]").first().click();
  await press(details, "Show more (47,950 left)");
  await button(details, "Show more (47,900 left)").waitFor();
  assert.ok((await page.locator("*").count()) < 2000);

  const [download] = await Promise.all([page.waitForEvent("download"), press(details, "Download")]);
  const text = await readFile(await download.path(), "utf8");
  assert.ok(text.length > 10_000_000);
  assert.equal(JSON.parse(text)[1].length, 48_000);
  assert.ok(text.includes(`"id":${2n ** 70n + 47_999n},`));
});
