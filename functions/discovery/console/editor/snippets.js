// A request as a program that buys it.

import { compact, pretty } from "../api/json.js";
import { decimal } from "../ui/format.js";

const PYTHON_WORDS = new Map([
  ["true", "True"],
  ["false", "False"],
  ["null", "None"],
]);

/** @param {string} text */
const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** @typedef {(request: Json, url: string, price?: number) => string} Snippet */

/** @type {Snippet} */
function command(request, url, price) {
  const cap = price === undefined ? "" : ` --max-price ${decimal(price)}`;
  // No line of JSON can be END, and the quotes around it stop the shell from expanding anything.
  return `pipeline run --url ${shellQuoted(url)}${cap} -f - <<'END'\n${pretty(request)}\nEND\n`;
}

/** @type {Snippet} */
function python({ workflow, pipeline, payload, mocks: _, ...options }, url, price) {
  /** @param {Json} value */
  const literal = (value) =>
    pretty(value, (scalar) => PYTHON_WORDS.get(compact(scalar)) ?? compact(scalar), "", "    ");
  const cap = price === undefined ? "" : `, max_price=${price}`;
  const subject =
    typeof workflow === "string" ? "workflow=workflow, payload=payload" : "workflow, payload";
  const more = Object.entries(options)
    .filter(([name]) => /^[a-z_]+$/.test(name))
    .map(([name, value]) => `, ${name}=${literal(value)}`);
  return `import os

from distill_pipeline import Client

workflow = ${literal(workflow ?? pipeline)}
payload = ${literal(payload ?? {})}

client = Client(${compact(url)}, os.environ["PIPELINE_PRIVATE_KEY"]${cap})
task = client.run(${subject}${more.join("")})
print(task.status, task.final_output)
`;
}

/** @param {Json} request @param {string} url @param {string} network */
function typescript(request, url, network) {
  return `// npm install @x402/fetch @x402/evm viem
import { ExactEvmScheme } from "@x402/evm";
import { wrapFetchWithPaymentFromConfig } from "@x402/fetch";
import { privateKeyToAccount } from "viem/accounts";

const request = ${pretty(request)};

const api = ${compact(`${url}/entrypoints/pipeline`)};
const account = privateKeyToAccount(process.env.PIPELINE_PRIVATE_KEY as \`0x\${string}\`);
const pay = wrapFetchWithPaymentFromConfig(fetch, {
  schemes: [{ network: ${compact(network)}, client: new ExactEvmScheme(account) }],
});

let answer = await pay(\`\${api}/invoke\`, { method: "POST", body: JSON.stringify(request) });
let task = await answer.json();
while (answer.ok && !task.completed_at) {
  answer = await fetch(\`\${api}/status/\${task.task_id}\`, { headers: { Prefer: "wait=20" } });
  task = await answer.json();
}
if (!answer.ok) throw new Error(task.error);
console.log(task.status, task.final_output);
`;
}

/** @param {Json} request @param {string} url @param {string} network @param {number} [price] */
export const snippets = (request, url, network, price) => ({
  Command: command(request, url, price),
  Python: python(request, url, price),
  TypeScript: typescript(request, url, network),
});
