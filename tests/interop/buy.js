// A caller who knows nothing of Pipeline but its URL, with the official client as it comes.
// The same file runs in Node and, bundled, in the browser.
import { ExactEvmScheme } from "@x402/evm";
import { decodePaymentResponseHeader, wrapFetchWithPaymentFromConfig } from "@x402/fetch";
import { privateKeyToAccount } from "viem/accounts";

async function sendingTwice(request) {
  await (await fetch(request.clone())).arrayBuffer();
  return fetch(request);
}

export async function buy({ url, key, request, spendControls, losesAnAnswer }) {
  const paying = wrapFetchWithPaymentFromConfig(losesAnAnswer ? sendingTwice : fetch, {
    schemes: [{ network: "eip155:8453", client: new ExactEvmScheme(privateKeyToAccount(key)) }],
    spendControls,
  });
  const answer = await paying(`${url}/entrypoints/pipeline/invoke`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(request),
  });
  const accepted = await answer.json();
  if (!answer.ok) return { http: answer.status, ...accepted };

  const receipt = decodePaymentResponseHeader(answer.headers.get("PAYMENT-RESPONSE"));
  for (;;) {
    const polled = await fetch(`${url}/entrypoints/pipeline/status/${accepted.task_id}`, {
    headers: { Prefer: "wait=5" },
  });
    const { status, payment } = await polled.json();
    if (status !== "queued" && status !== "running") {
      return { http: answer.status, receipt, status, payment, redirected: polled.redirected };
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * polled.headers.get("Retry-After")));
  }
}
