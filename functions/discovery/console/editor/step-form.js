// The form for one step of the draft.

import { knownAgents } from "../api/catalog.js";
import { isObject } from "../api/json.js";
import { pickAgent } from "../find/agent-search.js";
import { fill, focusOn, h } from "../ui/dom.js";
import { button, checkbox, field, icon, textBox } from "../ui/widgets.js";
import { draft } from "./draft.js";
import { agentsOf, fromField, idOf, labelOf, removeStep, renameStep, toField } from "./workflow.js";

/** `typed` follows a change that the form shows already, and `reshaped` one that needs a new form. */
/** @typedef {{typed: () => void, reshaped: () => void}} Changes */
/** @typedef {(change: (step: Json) => void, then?: () => void) => void} Edit */

/** @param {Json} object @param {string} name @param {Json} value An empty one is left out. */
export function assign(object, name, value) {
  if (value === "") delete object[name];
  else
    Object.defineProperty(object, name, {
      value,
      enumerable: true,
      configurable: true,
      writable: true,
    });
}

/** @param {number} index @param {Changes} changes */
export function stepForm(index, { typed, reshaped }) {
  const steps = draft.request.workflow.steps;
  const step = isObject(steps[index]) ? steps[index] : { agent: steps[index] };
  /** @type {Edit} */
  const edit = (change, then = typed) => {
    draft.edit(({ workflow }) => {
      if (!isObject(workflow.steps[index]))
        workflow.steps[index] = { agent: workflow.steps[index] };
      change(workflow.steps[index]);
    });
    then();
  };
  /** @param {number} by */
  const move = (by) => () =>
    edit(() => {
      const all = draft.request.workflow.steps;
      all.splice(index + by, 0, ...all.splice(index, 1));
      draft.selected = index + by;
    }, reshaped);
  const remove = () =>
    edit(() => {
      removeStep(draft.request.workflow, index);
      draft.selected = Math.max(0, index - 1);
    }, reshaped);
  const earlier = steps.slice(0, index);
  return h(
    "div",
    "stack",
    h("div", "pair", idField(step, index, edit), agentField(step, edit, reshaped)),
    inputFields(step, earlier, edit),
    flowFields(step, earlier, edit),
    h(
      "div",
      "row start",
      button("Move earlier", move(-1), "small", { disabled: index === 0, "data-key": "earlier" }),
      button("Move later", move(1), "small", {
        disabled: index === steps.length - 1,
        "data-key": "later",
      }),
      button("Remove step", remove, "small danger", { "data-key": "remove" }),
    ),
  );
}

/** @param {Json} step @param {number} index @param {Edit} edit */
function idField(step, index, edit) {
  const onchange = () => {
    const id = box.value.trim();
    const others = draft.request.workflow.steps.toSpliced(index, 1).map(idOf);
    const taken = [...others, "payload", "item"].includes(id) ? "That id is taken." : "";
    box.setCustomValidity(
      /^[A-Za-z_]\w*$/.test(id) ? taken : "Use letters, digits and _, starting with a letter.",
    );
    if (box.reportValidity()) edit(() => renameStep(draft.request.workflow, index, id));
  };
  const box = h("input", { value: idOf(step), class: "mono", spellcheck: "false", onchange });
  return field("Step id", box);
}

/** @param {Json} step @param {Edit} edit @param {() => void} reshaped */
function agentField(step, edit, reshaped) {
  const agents = agentsOf(step);
  /** @param {Json[]} chosen */
  const choose = (chosen) =>
    edit((edited) => {
      edited.id = idOf(edited); // or it would change with the first agent
      edited.agent = chosen.length === 1 ? chosen[0] : chosen;
    }, reshaped);
  const chips = agents.map((agent, at) => {
    const more = { "aria-label": `Remove ${labelOf(agent)}` };
    const drop = button(icon("close"), () => choose(agents.toSpliced(at, 1)), "link", more);
    return h("code", "chip", labelOf(agent), agents.length > 1 && drop);
  });
  const add = () => pickAgent("Add a fallback", ({ id }) => choose([...agents, id]));
  const change = () => pickAgent("Change the agent", ({ id }) => choose([id]));
  return h(
    "div",
    "field",
    h("div", "label", agents.length > 1 ? "Agents, tried in turn" : "Agent"),
    h(
      "div",
      "chips",
      chips,
      agents.length < 2 && button("Change", change, "link", { "data-key": "change" }),
      button("Add a fallback", add, "link", { "data-key": "fallback" }),
    ),
  );
}

/** @param {Json} step @param {Json[]} earlier @param {Edit} edit */
function inputFields(step, earlier, edit) {
  const given = isObject(step.input) ? step.input : {};
  const declared = new Map(
    Object.entries(knownAgents.get(labelOf(agentsOf(step)[0]))?.inputs ?? {}),
  );
  const names = new Set([...declared.keys(), ...Object.keys(given)]);
  /** @param {string} name */
  const row = (name) => {
    const {
      type = "",
      required = false,
      description = "",
      enum: choices,
    } = declared.get(name) ?? {};
    /** @param {string} text */
    const changed = (text) =>
      edit((edited) => {
        if (!isObject(edited.input)) edited.input = {};
        assign(edited.input, name, fromField(text, type));
      });
    const value = toField(Object.hasOwn(given, name) ? given[name] : undefined, type);
    const box = textBox(value, changed, { "data-key": `input-${name}`, "data-input": name });
    const hint = [description, choices && `One of: ${choices.join(", ")}.`]
      .filter(Boolean)
      .join(" ");
    return field(h("code", "", name), box, hint, h("small", "", type, required && ", required"));
  };
  const rows = h("div", "stack", [...names].map(row));
  const add = (/** @type {Event} */ event) => {
    event.preventDefault();
    const name = other.value.trim();
    if (name && !names.has(name)) rows.append(row(name));
    names.add(name);
    other.value = "";
    focusOn(rows, `input-${name}`);
  };
  const other = h("input", {
    placeholder: "Another field's name",
    "aria-label": "Another field's name",
  });
  return h(
    "fieldset",
    "stack",
    h("legend", "", "Input"),
    suggesting(rows, earlier, step.for_each ? ["item"] : []),
    h("form", { class: "row start", onsubmit: add }, other, h("button", "button", "Add field")),
    routeField(step, edit),
  );
}

/** @param {Json} step @param {Edit} edit */
function routeField(step, edit) {
  const usual = draft.request.workflow.route === true;
  return checkbox(
    "Route: fill the rest by name, from the payload and earlier outputs",
    (step.route ?? usual) === true,
    (checked) => edit((edited) => assign(edited, "route", checked === usual ? "" : checked)),
  );
}

/**
 * Adds buttons that put a template in whichever of these boxes last had the focus.
 * @param {HTMLElement} boxes @param {Json[]} earlier @param {string[]} more
 */
export function suggesting(boxes, earlier, more = []) {
  /** @param {string} root @param {string[]} keys */
  const paths = (root, keys) =>
    keys.map((key) => `${root}.${/^[A-Za-z_]\w*$/.test(key) ? key : JSON.stringify(key)}`);
  const { payload } = draft.request;
  const offered = [
    ...more,
    ...paths("payload", isObject(payload) ? Object.keys(payload) : []),
    ...earlier.flatMap((step) => {
      const first = agentsOf(step)[0];
      const shape = first?.output ?? step?.output;
      const known = shape ? null : knownAgents.get(labelOf(first))?.outputs;
      const outputs = isObject(shape) ? Object.keys(shape) : known;
      return outputs ? paths(idOf(step) + (step.for_each ? "[]" : ""), outputs) : [idOf(step)];
    }),
  ].slice(0, 30);
  /** @type {HTMLTextAreaElement | null} */
  let box = null;
  boxes.addEventListener("focusin", ({ target }) => {
    if (target instanceof HTMLTextAreaElement) box = target;
  });
  /** @param {string} path */
  const insert = (path) => () => {
    const into = box ?? boxes.querySelector("textarea");
    into?.setRangeText(`{{ ${path} }}`, into.selectionStart, into.selectionEnd, "end");
    into?.dispatchEvent(new Event("input"));
    into?.focus();
  };
  const chips = h("div", { class: "chips", role: "group", "aria-label": "Insert a template" });
  fill(
    chips,
    h("small", "", "Insert"),
    offered.map((path) => button(path, insert(path), "chip")),
  );
  return [boxes, offered.length > 0 && chips];
}

/** @param {Json} step @param {Json[]} earlier @param {Edit} edit */
function flowFields(step, earlier, edit) {
  /** @param {string} name @param {string} placeholder */
  const box = (name, placeholder) =>
    textBox(
      toField(step[name]),
      (text) => edit((edited) => assign(edited, name, fromField(text.trim()))),
      { placeholder, "data-field": name },
    );
  const waits = earlier.map(idOf).map((id) =>
    checkbox(h("code", "", id), [step.needs].flat().includes(id), (checked) =>
      edit((edited) => {
        const needs = [edited.needs ?? []].flat().filter((other) => other !== id);
        if (checked) needs.push(id);
        assign(edited, "needs", needs.length ? needs : "");
      }),
    ),
  );
  return h(
    "details",
    { class: "more", open: ["if", "for_each", "needs"].some((name) => name in step) },
    h("summary", "", "Conditions, loops and failure"),
    h(
      "div",
      "stack",
      field("Run only if", box("if", "{{ payload.amount > `100` }}")),
      h(
        "div",
        "pair",
        field("For each item of", box("for_each", "{{ payload.urls }}")),
        field("Most items to pay for", box("max_items", "10")),
      ),
      checkbox(
        "Optional: a failure gives null, and the task goes on",
        step.optional === true,
        (checked) => edit((edited) => assign(edited, "optional", checked || "")),
      ),
      waits.length > 0 &&
        h(
          "div",
          { class: "chips", role: "group", "aria-label": "Also wait for" },
          h("small", "", "Also wait for"),
          waits,
        ),
    ),
  );
}
