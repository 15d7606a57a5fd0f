// The Find page: examples, published workflows and agents.

import { deployment } from "../api/catalog.js";
import { isObject, pretty } from "../api/json.js";
import { blank, draft, offeredExamples } from "../editor/draft.js";
import { agentsOf } from "../editor/workflow.js";
import { fill, h } from "../ui/dom.js";
import { counted, usdc } from "../ui/format.js";
import { button, icon } from "../ui/widgets.js";
import { agentSearch } from "./agent-search.js";

/** @param {() => void} change */
const thenBuild = (change) => () => {
  change();
  location.hash = "build";
};

/** @type {View} */
export function findPage(signal) {
  const ready = h("div", "stack wide");
  const cards = new Map(deployment.workflows.map((workflow) => [workflow, workflowCard(workflow)]));
  const { box, results } = agentSearch(agentCard, signal, (text) => {
    const words = text.toLowerCase().split(/\s+/);
    /** @param {string} about */
    const matches = (about) => words.every((word) => about.toLowerCase().includes(word));
    const examples = offeredExamples().filter(({ title, about }) => matches(`${title} ${about}`));
    const published = deployment.workflows.filter((w) => matches(`${w.name} ${w.description}`));
    fill(
      ready,
      examples.length > 0 &&
        section("Start from an example", h("div", "examples", examples.map(exampleCard))),
      published.length > 0 &&
        section(
          "Published workflows",
          h(
            "div",
            "results",
            published.map((workflow) => cards.get(workflow)),
          ),
        ),
    );
  });
  return h(
    "div",
    "stack wide",
    h(
      "div",
      "hero",
      h("h1", "", "Many agents. One payment."),
      h(
        "p",
        "",
        "Compose paid agents into a workflow, see the most it can cost, and sign once. What it doesn't spend comes back.",
      ),
      h(
        "div",
        "row",
        box,
        button(
          [icon("plus"), "New workflow"],
          thenBuild(() => draft.start("Untitled workflow", blank())),
          "primary",
        ),
      ),
    ),
    ready,
    section("Agents", results),
  );
}

/** @param {string} title @param {Child} content */
const section = (title, content) =>
  h("section", { class: "stack", "aria-label": title }, h("h2", "", title), content);

/** @param {ReturnType<typeof offeredExamples>[number]} example */
function exampleCard({ title, about, request, mocks }) {
  /** @type {Set<string>} */
  const agents = new Set(request.workflow.steps.flatMap(agentsOf));
  return h(
    "button",
    {
      type: "button",
      class: "card example",
      onclick: thenBuild(() => draft.start(title, request, mocks)),
    },
    h("strong", "", title),
    h("span", "muted", about),
    h(
      "span",
      "chips",
      [...agents].map((agent) => h("code", "chip", agent)),
    ),
  );
}

/** @param {Agent} agent */
function agentCard(agent) {
  const add = button(
    [icon("plus"), "Add as a step"],
    thenBuild(() => draft.add(agent)),
    "small",
  );
  return listing(agent.id, usdc(agent.price), agent, Object.entries(agent.inputs), add);
}

/** @param {Published} workflow */
function workflowCard(workflow) {
  const { name, price, example } = workflow;
  const use = thenBuild(() => draft.start(name, { workflow: name, payload: example ?? {} }));
  const cost = price === null ? "Priced by its input" : `Up to ${usdc(price)}`;
  return listing(
    name,
    cost,
    workflow,
    inputsOf(workflow),
    button("Use this workflow", use, "small"),
  );
}

/** @param {Published} workflow @returns {[string, AgentInput][]} the top level of its schema */
export function inputsOf({ inputs }) {
  return Object.entries(isObject(inputs?.properties) ? inputs.properties : {}).map(
    ([name, schema]) => [
      name,
      {
        type: [schema?.type ?? "any"].flat().join(" or "),
        required: [inputs.required].flat().includes(name),
        description: String(schema?.description ?? ""),
      },
    ],
  );
}

/**
 * @param {string} name @param {string} price
 * @param {{description: string, example?: Json, outputs?: string[]}} entry
 * @param {[string, AgentInput][]} inputs @param {Child} action
 */
function listing(name, price, { description, example, outputs }, inputs, action) {
  return h(
    "article",
    { class: "card listing", "aria-label": name },
    h("div", "row", h("h3", "", name), h("span", "price", price)),
    h("p", "muted", description),
    h(
      "details",
      "",
      h("summary", "", counted(inputs.length, "input"), example ? ", and an example" : ""),
      inputs.map(([input, { type, required, description: about }]) =>
        h(
          "p",
          "input",
          h("code", "", input),
          h("small", "", ` ${type}${required ? ", required" : ""}`),
          h("span", "hint", about),
        ),
      ),
      outputs && h("p", "input", h("small", "", "Gives "), h("code", "", outputs.join(", "))),
      example && h("pre", { class: "code", tabindex: 0 }, pretty(example)),
    ),
    action,
  );
}
