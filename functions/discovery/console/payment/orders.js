// Paying once. An order is stored before it is sent, and stays until its fate is known.

import { ApiError, invoke, pause } from "../api/client.js";
import { forget, recall, remember } from "../storage.js";
import { recordPurchase } from "../tasks/history.js";
import { randomHex, signPayment } from "./x402.js";

const RETRY_MS = [500, 1000, 2000, 4000];
// Each says that its own attempt was not charged, which settles the matter only if it is the first.
const TURNED_AWAY = [
  "wallet_low",
  "subsidy_cap_reached",
  "facilitator_unavailable",
  "chain_unavailable",
  "too_slow",
];

/** @returns {Order | null} one that may have been charged */
export const openOrder = () => recall("order");

/**
 * @param {Provider} provider @param {import("./x402.js").Offer} offer
 * @param {string} body @param {Purchase} purchase
 * @returns {Promise<string>} the task's id
 */
export async function placeOrder(provider, offer, body, purchase, wait = pause) {
  refuseASecond();
  const signature = await signPayment(provider, offer);
  refuseASecond(); // another tab may have paid while the wallet was open
  const price = Number(offer.terms.amount);
  const order = { ...purchase, body, signature, key: randomHex(16), price };
  if (!remember("order", order)) {
    throw new Error(
      "This browser can't store the order, which keeps a reload from paying twice. Nothing was " +
        "charged. Allow site data, or use a smaller payload.",
    );
  }
  return sendOrder(order, { fresh: true, wait });
}

function refuseASecond() {
  if (openOrder()) throw new Error("An earlier payment has no answer yet. Check on that first.");
}

/** @param {Order} order @returns {Promise<string>} the task's id */
export async function sendOrder(order, { fresh = false, wait = pause } = {}) {
  for (let attempt = 0; ; attempt++) {
    try {
      return close(order, (await invoke(order)).task_id);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (error.status === 410) return close(order, error.body.task_id);
      const turnedAway = fresh && attempt === 0 && TURNED_AWAY.includes(error.body.code);
      if (turnedAway || (!error.passing && error.body.code)) {
        close(order, "");
        throw new Error(explain(error));
      }
      const delay = RETRY_MS[attempt];
      if (delay === undefined) {
        throw new Error(
          "Your payment was sent, and no answer came. Checking again never pays twice.",
        );
      }
      await wait(delay);
    }
  }
}

/** @param {Order} order @param {string} taskId empty if it bought none */
function close(order, taskId) {
  if (taskId) recordPurchase(taskId, order);
  if (openOrder()?.key === order.key) forget("order");
  return taskId;
}

/** @param {ApiError} error */
function explain({ message, body }) {
  if (body.code === "payment_refused" && /insufficient/.test(message)) {
    return "Your wallet holds too little USDC for this. Nothing was charged.";
  }
  if (body.code === "invalid_validity") {
    return "The signature ran out before it was used. Nothing was charged.";
  }
  return /charged/.test(message) ? message : `${message.replace(/\.$/, "")}. Nothing was charged.`;
}
