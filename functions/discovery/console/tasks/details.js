// The details of a task: its result, one of its steps or calls, and its money.

import { onLoopback } from "../payment/wallets.js";
import { NETWORKS } from "../payment/x402.js";
import { h } from "../ui/dom.js";
import { counted, duration, short, usdc } from "../ui/format.js";
import { viewer } from "../ui/json-viewer.js";
import { copyButton, empty, facts, notice, pill } from "../ui/widgets.js";
import { callsOf, costOf, hasEnded, outputOf } from "./status.js";

/** @param {"tx" | "address"} kind @param {string} hex @param {string} network */
function onChain(kind, hex, network) {
  const explorer = !onLoopback() && NETWORKS[network]?.explorer; // none has the sandbox's chain

  const href = `${explorer}/${kind}/${encodeURIComponent(hex)}`;
  return h(
    "span",
    { class: "on-chain", title: hex },
    copyButton(short(hex), () => hex, "link hash"),
    explorer && h("a", { href, target: "_blank", rel: "noreferrer" }, "View"),
  );
}

/** @param {string} title @param {Json} value @param {string} file */
const part = (title, value, file) =>
  value !== undefined &&
  h(
    "section",
    { class: "stack close", "aria-label": title },
    h("h3", "", title),
    viewer(value, file),
  );

/** @param {Status} status */
export function resultDetails(status) {
  if (!hasEnded(status))
    return empty("Still working", "Choose a step or a call to look inside it.");
  if (status.final_output === null)
    return empty("There is no result", "Choose a step to see what happened.");
  return viewer(status.final_output, "result");
}

/** @param {Json} payload undefined unless this browser bought the task */
export const payloadDetails = (payload) =>
  payload === undefined
    ? empty("The payload is private", "A status never has it, and this browser has no copy.")
    : viewer(payload, "payload");

/** @param {Step | undefined} step @param {number | null} index of a call @param {string} network */
export function stepDetails(step, index, network) {
  if (!step) return empty("Not started", "It has called nobody, and has cost nothing.");
  const calls = callsOf(step);
  const call = calls[index ?? (calls.length === 1 && typeof calls[0].item !== "number" ? 0 : -1)];
  const { status, agent, duration_ms, error, reused } = call ?? step;
  const payment = call?.payment;
  const output = call ? outputOf(step, call) : (step.output ?? undefined);
  return [
    error && notice("error", error),
    facts([
      ["Status", pill(status)],
      ["Agent", agent],
      !call && ["Calls", counted(calls.length, "call")],
      typeof duration_ms === "number" && !reused && ["Took", duration(duration_ms)],
      ["Cost", reused ? "Nothing: it was reused" : usdc(costOf(call ? [call] : calls))],
      payment?.status === "pending" && ["Signed, and not collected", usdc(payment.amount ?? 0)],
      payment?.pay_to ? ["Payee", onChain("address", payment.pay_to, network)] : null,
      payment?.transaction ? ["Receipt", onChain("tx", payment.transaction, network)] : null,
    ]),
    part("Input", call?.input, `${step.id}-input`),
    part("Output", output, `${step.id}-output`),
  ];
}

/** @param {Status} status @param {number} elapsed */
export function figures(status, elapsed) {
  const { payment } = status;
  const { refund, network } = payment;
  const charged = payment.status === "unpaid" ? 0 : (payment.amount ?? 0);
  const calls = status.steps.flatMap(callsOf);
  const known = hasEnded(status) && refund?.amount !== null;
  /** @param {Movement} movement @param {string} unpaid */
  const receipt = ({ status: state, transaction }, unpaid) =>
    state === "paid" && transaction
      ? onChain("tx", transaction, network)
      : { paid: "Paid", pending: "On its way", unpaid }[state];
  /** @param {string} name @param {string} value @param {Child} note */
  const figure = (name, value, note) =>
    h(
      "div",
      { role: "group", "aria-label": name },
      h("small", "", name),
      h("strong", "", value),
      h("small", "", note),
    );
  const back = refund?.status === "unpaid" ? 0 : (refund?.amount ?? 0);
  return [
    figure("Charged", usdc(charged), receipt(payment, "The payment never settled")),
    figure(
      "Refund",
      known ? usdc(refund?.amount ?? 0) : "–",
      refund
        ? receipt(refund, "It could not be sent")
        : known
          ? "None is due"
          : "Once the task ends",
    ),
    figure("Final cost", known ? usdc(charged - back) : "–", `${usdc(costOf(calls))} to agents`),
    figure("Time", duration(elapsed), counted(calls.length, "call")),
  ];
}
