// A seller on the official Hono middleware, of either version. It prints its port.
// Both versions call x402.org unless they are given a facilitator.
import { serve } from "@hono/node-server";
import { Hono } from "hono";

const [version, url, payTo] = process.argv.slice(2);
if (new URL(url).hostname !== "127.0.0.1") throw new Error("the facilitator must be local");

async function v1() {
  const { paymentMiddleware } = await import("x402-hono");
  const terms = { price: "$0.001", network: "base" };
  return paymentMiddleware(payTo, { "POST /shout": terms, "GET /price/[symbol]": terms }, { url });
}

async function v2() {
  const { HTTPFacilitatorClient } = await import("@x402/core/server");
  const { ExactEvmScheme } = await import("@x402/evm/exact/server");
  const { paymentMiddleware, x402ResourceServer } = await import("@x402/hono");
  const network = "eip155:8453";
  const server = new x402ResourceServer(new HTTPFacilitatorClient({ url }));
  server.register(network, new ExactEvmScheme());
  const terms = { accepts: { scheme: "exact", price: "$0.001", network, payTo } };
  return paymentMiddleware({ "POST /shout": terms, "GET /price/:symbol": terms }, server);
}

const app = new Hono();
app.use(await { v1, v2 }[version]());
app.post("/shout", async (c) => {
  const { text } = await c.req.json();
  return text ? c.json({ text: text.toUpperCase() }) : c.json({ error: "say something" }, 400);
});
app.get("/price/:symbol", (c) => c.json({ symbol: c.req.param("symbol"), in: c.req.queries("in") }));
serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) => console.log(port));
