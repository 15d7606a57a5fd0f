// The Build page's tabs.

import { deployment, knownAgents } from "../api/catalog.js";
import * as api from "../api/client.js";
import { compact, isObject, pretty, read } from "../api/json.js";
import { inputsOf } from "../find/page.js";
import { fill, h } from "../ui/dom.js";
import { messageOf } from "../ui/format.js";
import { viewer } from "../ui/json-viewer.js";
import {
  button,
  copyButton,
  empty,
  field,
  icon,
  notice,
  pill,
  tabs,
  textBox,
} from "../ui/widgets.js";
import { draft } from "./draft.js";
import { snippets } from "./snippets.js";
import { assign, stepForm, suggesting } from "./step-form.js";
import { agentsOf, fromField, idOf, labelOf, stepsOf, toField } from "./workflow.js";

/** @typedef {import("./step-form.js").Changes} Changes */

const unreadable = () =>
  empty("The JSON has a mistake", "Correct it in the JSON tab, and come back.");

/** @param {Changes} changes @param {Child} addButton */
export function formPanel(changes, addButton) {
  const { request, selected } = draft;
  const steps = stepsOf(request);
  if (!request) return unreadable();
  if (selected === "payload") return payloadForm(changes);
  if (typeof request.workflow === "string") {
    return empty(
      "A published workflow",
      "Its steps are its author's. Choose Payload to say what it works on.",
    );
  }
  if (!steps)
    return empty(
      "Edit this as JSON",
      'The form is for a request with a "workflow" that has "steps".',
    );
  if (selected === "output") return outputForm(steps, changes);
  if (selected < steps.length) return stepForm(selected, changes);
  return empty(
    "Add your first step",
    "Each step calls one paid agent. Steps that don't need each other run at once.",
    h("div", "row", addButton, h("a", { class: "button", href: "#find" }, "Start from an example")),
  );
}

/**
 * A box whose text reaches the draft only while it is JSON.
 * @param {string} label @param {string} hint @param {Json} value @param {(value: Json) => void} changed
 */
function jsonField(label, hint, value, changed) {
  const problem = h("div");
  /** @param {string} text */
  const typed = (text) => {
    const { value: parsed, error } = text.trim() ? read(text) : { value: "", error: "" };
    box.setCustomValidity(error ?? "");
    fill(problem, error && notice("error", error));
    if (!error) changed(parsed);
  };
  const box = textBox(value === undefined ? "" : pretty(value), typed, { class: "tall", rows: 6 });
  return h("div", "stack", field(label, box, hint), problem);
}

/** @param {Changes} changes */
function payloadForm({ typed }) {
  const { workflow, payload } = draft.request;
  const published = deployment.workflows.find(({ name }) => name === workflow);
  const inputs = published ? inputsOf(published) : [];
  if (!inputs.length) {
    return jsonField(
      "Payload",
      "What the workflow works on. A step reads it as {{ payload.name }}.",
      payload,
      (value) => {
        draft.edit((request) => assign(request, "payload", value));
        typed();
      },
    );
  }
  const fields = inputs.map(([name, { type, required, description }]) => {
    const box = textBox(toField(payload?.[name], type), (text) => {
      draft.edit((request) => {
        if (!isObject(request.payload)) request.payload = {};
        assign(request.payload, name, fromField(text, type));
      });
      typed();
    });
    return field(
      h("code", "", name),
      box,
      description,
      h("small", "", type, required && ", required"),
    );
  });
  return h("div", "stack", h("p", "muted", published?.description), fields);
}

/** @param {Json[]} steps @param {Changes} changes */
function outputForm(steps, { typed }) {
  const hint =
    "JSON with {{ templates }} in its strings. Leave it empty for the last step's output.";
  const box = jsonField("Result", hint, draft.request.workflow.output, (value) => {
    draft.edit(({ workflow }) => assign(workflow, "output", value));
    typed();
  });
  return h("div", "stack", suggesting(box, steps));
}

/** @param {Changes} changes */
export function jsonPanel({ typed }) {
  /** @param {string} text */
  const changed = (text) => {
    draft.write({ text });
    typed();
  };
  const box = textBox(draft.written.text, changed, { class: "tall", rows: 12 });
  return field("Request", box, "The body of an invoke, as the API takes it.");
}

/** Each step's output with its known fields, for the person to fill in. */
function emptyMocks() {
  const mocks = (stepsOf(draft.request) ?? []).map((step) => {
    const fields = knownAgents.get(labelOf(agentsOf(step)[0]))?.outputs ?? [];
    const output = Object.fromEntries(fields.map((name) => [name, null]));
    return [idOf(step), step?.for_each ? [output] : output];
  });
  return Object.fromEntries(mocks);
}

export function rehearsalPanel() {
  if (!draft.request) return unreadable();
  const outcome = h("div", { class: "stack", "aria-live": "polite" });
  const box = textBox(
    draft.written.mocks || pretty(emptyMocks()),
    (mocks) => draft.write({ mocks }),
    {
      rows: 4,
    },
  );
  const rehearse = async () => {
    const { value: mocks, error } = read(box.value);
    if (error) return fill(outcome, notice("error", error));
    fill(outcome, h("p", "muted", "Rehearsing…"));
    try {
      fill(
        outcome,
        rehearsal(await api.quote(compact({ ...draft.request, resume: undefined, mocks }))),
      );
    } catch (failure) {
      fill(outcome, notice("error", messageOf(failure)));
    }
  };
  return h(
    "div",
    "stack",
    field("Mocks", box, "A made-up output for each step. A rehearsal is free, and calls no agent."),
    h("div", "row start", button([icon("play"), "Rehearse"], rehearse)),
    outcome,
  );
}

/** @param {Quote} quote */
function rehearsal({ steps, output, warnings }) {
  return [
    warnings.map((warning) => notice("warning", warning)),
    steps.map(({ id, agent, input, skipped, error }) =>
      h(
        "section",
        { class: "stack close", "aria-label": `Rehearsal of ${id}` },
        h(
          "div",
          "row start",
          h("h3", "", id),
          skipped ? pill("skipped") : h("span", "muted", `would send ${agent}`),
        ),
        error && notice("warning", error),
        input !== undefined && viewer(input, `${id}-input`),
      ),
    ),
    h(
      "section",
      { class: "stack close", "aria-label": "Rehearsed result" },
      h("h3", "", "Result"),
      viewer(output, "rehearsal"),
    ),
  ];
}

let language = "Command";

/** @param {number} [price] */
export function codePanel(price) {
  if (!draft.request) return unreadable();
  /** @type {Record<string, string>} */
  const programs = snippets(draft.order, api.baseUrl(), deployment.network, price);
  const code = h("pre", { class: "code", tabindex: 0 }, programs[language]);
  const languages = tabs("Language", Object.keys(programs), language, (name) => {
    language = name;
    fill(code, programs[name]);
  });
  return h(
    "div",
    "stack",
    h(
      "div",
      "row segmented",
      languages,
      copyButton("Copy", () => programs[language], "small"),
    ),
    code,
    h("p", "hint", "It pays with the key in PIPELINE_PRIVATE_KEY."),
  );
}
