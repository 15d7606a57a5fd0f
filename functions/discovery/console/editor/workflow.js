// Reading and changing a request that is being written, and so may have any shape.

import { compact, isObject, kindOf, read } from "../api/json.js";

const TEMPLATE = /\{\{[\s\S]*?\}\}(?!\})/g;
// A literal, which is passed over, or a name that is not a field, a key or a function.
const ROOT = /'[^']*'|`[^`]*`|(?<![\w.])[A-Za-z_]\w*(?!\w|\s*[:(])/g;
const TEMPLATED = ["input", "if", "for_each", "output", "accept", "agent"];

/** @param {Json} request @returns {Json[] | null} null unless it spells out a workflow */
export const stepsOf = (request) =>
  Array.isArray(request?.workflow?.steps) ? request.workflow.steps : null;

/** @param {Json} step @returns {Json[]} its agent, and then its fallbacks */
export const agentsOf = (step) => [isObject(step) ? (step.agent ?? []) : step].flat();

/** @param {Json} agent an id, a seller with a URL, or a choice that has either @returns {string} */
export function labelOf(agent) {
  if (isObject(agent) && "agent" in agent) return labelOf(agent.agent);
  if (!isObject(agent))
    return String(agent ?? "")
      .trim()
      .toLowerCase();
  return URL.canParse(agent.url) ? new URL(agent.url).hostname : "seller";
}

/** @param {Json} step */
export const idOf = (step) =>
  String(step?.id ?? labelOf(agentsOf(step)[0]).replace(/\W/g, "_")).trim();

/**
 * @param {Json} value
 * @param {(name: string) => string} change given each name that its templates start from
 * @returns {Json}
 */
function mapRoots(value, change) {
  if (typeof value === "string")
    return value.replace(TEMPLATE, (text) => text.replace(ROOT, change));
  if (Array.isArray(value)) return value.map((item) => mapRoots(item, change));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([k, item]) => [k, mapRoots(item, change)]));
}

/** @param {Json[]} steps @returns {Planned[]} a guess, to draw until a quote says better */
export function planOf(steps) {
  const ids = steps.map(idOf);
  return steps.map((step, index) => {
    const named = new Set([step?.needs].flat());
    mapRoots(
      TEMPLATED.map((field) => step?.[field]),
      (name) => {
        named.add(name);
        return name;
      },
    );
    const waitsForAll = !step?.input && !step?.needs && !agentsOf(step).every((one) => one?.input);
    const needs = ids.slice(0, index).filter((id) => waitsForAll || named.has(id));
    return { id: idOf(step), agent: labelOf(agentsOf(step)[0]), needs };
  });
}

/** @param {Json} workflow @param {number} index @param {string} id Whatever names it follows. */
export function renameStep(workflow, index, id) {
  const old = idOf(workflow.steps[index]);
  /** @param {string} name */
  const change = (name) => (name === old ? id : name);
  workflow.steps[index] = Object.assign({ id }, workflow.steps[index], { id });
  for (const step of workflow.steps.slice(index + 1).filter(isObject)) {
    for (const field of TEMPLATED) if (field in step) step[field] = mapRoots(step[field], change);
    if (step.needs) step.needs = [step.needs].flat().map(change);
  }
  if ("output" in workflow) workflow.output = mapRoots(workflow.output, change);
}

/** @param {Json} workflow @param {number} index */
export function removeStep(workflow, index) {
  const id = idOf(workflow.steps.splice(index, 1)[0]);
  for (const step of workflow.steps) {
    if (Array.isArray(step?.needs))
      step.needs = step.needs.filter((/** @type {Json} */ n) => n !== id);
  }
}

/** @param {Json} request @param {Agent} agent @returns {number} the new step's place */
export function addStep(request, agent) {
  const steps = request.workflow.steps;
  const taken = new Set(["payload", "item", ...steps.map(idOf)]);
  const stem = agent.id.replace(/\W/g, "_").replace(/^\d/, "_$&");
  let id = stem;
  for (let count = 2; taken.has(id); count++) id = `${stem}_${count}`;
  // Without an input, an agent that declares none is refused, or else sent everything.
  const example = agent.example ?? (Object.keys(agent.inputs).length ? null : {});
  const input = example && { input: structuredClone(example) };
  return steps.push({ id, agent: agent.id, ...input }) - 1;
}

/**
 * The part of the request that an error is about, and the error without its path.
 * @param {string} message
 * @returns {{place: number | "payload" | "output" | null, text: string}}
 */
export function locate(message) {
  const step = /^(?:workflow[. ])?(?:steps|pipeline)\[(\d+)\](?: \([^)]*\))?(\.|: )?/.exec(message);
  if (step) {
    const text = (step[2] ? "" : "This step") + message.slice(step[0].length);
    return { place: Number(step[1]), text: text.replace(/^nothing /, "Nothing ") };
  }
  const output = /^workflow(\.|: )(?=output\b)/.exec(message);
  if (output) return { place: "output", text: message.slice(output[0].length) };
  return { place: /^(The )?payload\b/.test(message) ? "payload" : null, text: message };
}

/** @param {string} error as `locate` gives it @param {string} name */
export const isAboutInput = (error, name) =>
  (/^input\.([\w-]+)/.exec(error) ??
    /^(?:Nothing provides the required )?"([^"]+)"/.exec(error))?.[1] === name;

/** What a form's field means: JSON if it can be, unless the agent takes a string there. */
export function fromField(/** @type {string} */ text, type = "") {
  if (type === "string") return text;
  const { value, error } = read(text);
  return error ? text : value;
}

/** @param {Json} value */
export function toField(value, type = "") {
  if (value === undefined) return "";
  return kindOf(value) === "string" && fromField(value, type) === value ? value : compact(value);
}
