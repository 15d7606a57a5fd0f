// The request that is being written. Its text is the truth, so a half-typed one survives a reload.

import { knownAgents } from "../api/catalog.js";
import { compact, isObject, pretty, read } from "../api/json.js";
import { recall, remember } from "../storage.js";
import { requestOf } from "../tasks/history.js";
import { EXAMPLES } from "./examples.js";
import { addStep, agentsOf, stepsOf } from "./workflow.js";

/** @typedef {{title: string, text: string, mocks: string, edited?: boolean}} Written */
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
  /** @type {Written | null} the person's own work that the last `start` replaced */
  replaced = null;
  /** @type {Json} null while the text is not a JSON object */
  request = null;
  /** Why `request` is null. */
  error = "";
  /** @type {Place} */
  selected = 0;
  saved = true;

  /** A resume that sends a payload is charged up front for its reused calls, even for the same one. */
  get order() {
    const { payload, ...rest } = this.request;
    const same =
      typeof rest.resume === "string" &&
      compact(payload) === compact(requestOf(rest.resume)?.payload);
    return same ? rest : this.request;
  }

  load() {
    const written = recall("draft");
    if (written) this.write(written);
    else this.start("Untitled workflow", blank());
  }

  /** @param {Partial<Written>} change */
  write(change) {
    this.written = { ...this.written, edited: true, ...change };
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
  }

  /** @param {string} title @param {Json} request @param {Json} [mocks] */
  start(title, request, mocks) {
    this.replaced = this.written.edited ? this.written : null;
    this.write({ title, text: pretty(request), mocks: mocks ? pretty(mocks) : "", edited: false });
    this.selected = stepsOf(request) ? 0 : "payload";
  }

  undo() {
    const { written, replaced } = this;
    if (replaced) this.write(replaced);
    this.replaced = written.edited ? written : null;
    this.selected = 0;
  }

  /** @param {Agent} agent */
  add(agent) {
    if (!stepsOf(this.request)) this.start("Untitled workflow", blank());
    this.edit((request) => {
      this.selected = addStep(request, agent);
    });
  }
}

export const draft = new Draft();
