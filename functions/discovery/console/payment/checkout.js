// The dialog that states the price and takes the payment.

import { deployment } from "../api/catalog.js";
import * as api from "../api/client.js";
import { compact } from "../api/json.js";
import { fill, h } from "../ui/dom.js";
import { counted, messageOf, short, usdc } from "../ui/format.js";
import { button, checkbox, facts, field, icon, notice, openDialog } from "../ui/widgets.js";
import { openOrder, placeOrder, sendOrder } from "./orders.js";
import { onLoopback, testWallet, wallets } from "./wallets.js";
import { chooseOffer } from "./x402.js";

/** @type {[number, string][]} */
const KEEPS = [
  [600, "10 minutes"],
  [3600, "An hour"],
  [86400, "A day"],
];

/** @param {Json} request @param {string} title */
export async function checkOut(request, title) {
  if (document.querySelector("dialog[open]")) return;
  if (openOrder()) return recoverOrder();
  const content = h("div", "stack", h("p", "muted", "Getting the price…"));
  const dialog = openDialog("Review and pay", content);
  try {
    const body = compact(request);
    const [accepts, quote] = await Promise.all([api.terms(body), api.quote(body)]);
    fill(content, review(dialog, request, title, chooseOffer(accepts), quote));
  } catch (error) {
    fill(content, notice("error", messageOf(error)));
  }
}

/**
 * The amount shown is that of the very terms that are signed.
 * @param {HTMLDialogElement} dialog @param {Json} request @param {string} title
 * @param {import("./x402.js").Offer} offer @param {Quote} quote
 */
function review(dialog, request, title, offer, quote) {
  const { terms, network } = offer;
  const plan = quote.steps.map(({ id, agent, needs }) => ({ id, agent, needs }));
  const keeps = KEEPS.filter(([seconds]) => seconds <= deployment.longestKeep);
  const keep = h(
    "select",
    "",
    keeps.map(([value, name]) => h("option", { value, selected: value === 3600 }, name)),
  );
  let debug = true;
  const progress = h("div", { "aria-live": "polite" });
  /** @param {Wallet} wallet @returns {(event: MouseEvent) => Promise<void>} */
  const payWith = (wallet) => async (event) => {
    if (event.detail > 1 || controls.disabled) return; // the rest of a double click
    controls.disabled = true;
    fill(
      progress,
      notice("info", [icon("running"), `Paying. If ${wallet.name} asks, confirm there.`]),
    );
    const body = compact({ debug, keep_seconds: Number(keep.value) || undefined, ...request });
    try {
      showTask(dialog, await placeOrder(wallet.provider, offer, body, { title, plan }));
    } catch (error) {
      if (openOrder()) {
        dialog.close();
        return recoverOrder(messageOf(error));
      }
      // Closing the dialog does not stop a wallet, so the answer may come after it.
      if (!dialog.open) openDialog("Not paid", progress);
      fill(progress, notice("error", messageOf(error)));
      controls.disabled = false;
    }
  };
  const offered = wallets();
  const controls = h(
    "fieldset",
    "stack",
    keeps.length > 0 && !("keep_seconds" in request) && field("Keep the result for", keep),
    !("debug" in request) &&
      checkbox(
        "Record each call's input. Anyone with the task's link can read it.",
        debug,
        (checked) => {
          debug = checked;
        },
      ),
    offered.map((wallet) =>
      button([icon("wallet"), `Pay with ${wallet.name}`], payWith(wallet), "primary large"),
    ),
  );
  const calls = quote.steps.reduce((sum, step) => sum + step.max_calls, 0);
  const refund = request.pipeline ? "" : " Whatever the task doesn't spend is refunded.";
  return [
    h("p", "amount", h("small", "", "The most this can cost"), h("strong", "", usdc(terms.amount))),
    h("p", "muted", `You sign one payment, and pay no gas.${refund}`),
    facts([
      ["For", title],
      ["Calls", `${counted(plan.length, "step")}, up to ${counted(calls, "call")}`],
      ["Network", testWallet() ? "The sandbox, with play money" : network.name],
      ["Paid to", h("code", { title: terms.payTo }, short(terms.payTo))],
    ]),
    walletAdvice(offered.length),
    controls,
    progress,
  ];
}

/** @param {number} count of wallets */
function walletAdvice(count) {
  if (onLoopback() && !testWallet()) {
    return notice(
      "warning",
      "If this is a sandbox, open the link that it printed, which brings a test wallet.  " +
        "A real wallet's signature is good for real money, even here.",
    );
  }
  return (
    !count &&
    notice(
      "warning",
      "This browser has no wallet. Install one that holds USDC, or copy the workflow from the Code tab.",
    )
  );
}

/** @param {HTMLDialogElement} dialog @param {string} id */
function showTask(dialog, id) {
  dialog.close();
  location.hash = `task=${id}`;
}

/**
 * Sends a stored order again, which finds its task if it was charged.
 * @param {string} [failure] why the last try failed, if that was only now
 */
export function recoverOrder(failure) {
  const order = openOrder();
  if (!order) return;
  const progress = h("div", { "aria-live": "polite" });
  const about = h(
    "p",
    "muted",
    `You signed ${usdc(order.price)} for “${order.title}”. It can't be charged twice.`,
  );
  const dialog = openDialog("Your last payment", about, progress);
  /** @param {string} message */
  const failed = (message) =>
    fill(progress, notice("error", message, openOrder() && button("Check again", check)));
  const check = () => {
    fill(progress, notice("info", [icon("running"), "Finding out what became of it…"]));
    sendOrder(order).then(
      (id) => showTask(dialog, id),
      (error) => failed(messageOf(error)),
    );
  };
  if (failure) failed(failure);
  else check();
}
