// The request that is being written. Its text is the truth, so a half-typed one survives a reload.

import { knownAgents } from "./catalog.js";
import { EXAMPLES } from "./examples.js";
import { isObject, pretty, read } from "./json.js";
import { recall, remember } from "./storage.js";
import { addStep, agentsOf, stepsOf } from "./workflow.js";

/** @typedef {{title: string, text: string, mocks: string}} Written */
/** @typedef {number | "payload" | "output"} Place */

export const blank = () => ({ workflow: { steps: [] }, payload: {} });

export const offeredExamples = () =>
  EXAMPLES.filter(({ request }) =>
    request.workflow.steps
      .flatMap(agentsOf)
      .every((/** @type {string} */ id) => knownAgents.has(id)),
  );

class Draft {
  /** @type {Written} */
  written = { title: "", text: "", mocks: "" };
  /** @type {Written | null} what the last `start` replaced */
  replaced = null;
  /** @type {Json} null while the text is not a JSON object */
  request = null;
  /** Why `request` is null. */
  error = "";
  /** @type {Place} */
  selected = 0;
  saved = true;

  load() {
    const [example] = offeredExamples();
    const written = recall("draft");
    if (written) this.write(written);
    else if (example) this.start(example.title, example.request, example.mocks);
    else this.start("Untitled workflow", blank());
  }

  /** @param {Partial<Written>} change */
  write(change) {
    this.written = { ...this.written, ...change };
    this.saved = remember("draft", this.written);
    if (change.text === undefined) return;
    const { value, error } = read(change.text);
    this.request = isObject(value) ? value : null;
    this.error = this.request ? "" : (error ?? 'Write an object, with "workflow" and "payload".');
  }

  /** @param {(request: Json) => void} change */
  edit(change) {
    change(this.request);
    this.write({ text: pretty(this.request) });
    this.replaced = null;
  }

  /** @param {string} title @param {Json} request @param {Json} [mocks] */
  start(title, request, mocks) {
    this.replaced = this.written.text ? this.written : null;
    this.write({ title, text: pretty(request), mocks: mocks ? pretty(mocks) : "" });
    this.selected = stepsOf(request) ? 0 : "payload";
  }

  undo() {
    if (this.replaced) this.write(this.replaced);
    this.replaced = null;
    this.selected = 0;
  }

  /** @param {Agent} agent */
  add(agent) {
    const replaced = stepsOf(this.request) ? null : this.written;
    if (replaced) this.start("Untitled workflow", blank());
    this.edit((request) => {
      this.selected = addStep(request, agent);
    });
    this.replaced = replaced;
  }
}

export const draft = new Draft();
