// The tasks that this browser has bought. The API lists none, since an id is a task's only guard.

import { parse } from "../api/json.js";
import { forget, recall, remember } from "../storage.js";

const LONGEST = 50;
const LARGEST_REQUEST = 20_000;

/** @returns {Bought[]} newest first */
export const boughtTasks = () => recall("tasks") ?? [];

/**
 * @param {string} id
 * @returns {Json} its request with what a resume inherits, or null if this browser has no copy
 */
export function requestOf(id) {
  const request = parse(recall(`request:${id}`) ?? "null");
  if (!request?.resume) return request;
  const { workflow, pipeline, payload } = requestOf(request.resume) ?? {};
  return {
    ...(request.workflow || request.pipeline ? {} : { workflow, pipeline }),
    payload,
    ...request,
  };
}

/** @param {string} id @param {Order} order */
export function recordPurchase(id, { title, plan, price, body }) {
  const others = boughtTasks().filter((task) => task.id !== id);
  for (const old of others.splice(LONGEST - 1)) forget(`request:${old.id}`);
  remember("tasks", [{ id, title, plan, price, at: Date.now() }, ...others]);
  if (body.length <= LARGEST_REQUEST) remember(`request:${id}`, body);
}

/** @param {string} id @param {string} status */
export function recordStatus(id, status) {
  const tasks = boughtTasks();
  const task = tasks.find((bought) => bought.id === id);
  if (task && task.status !== status) {
    task.status = status;
    remember("tasks", tasks);
  }
}

export function clearHistory() {
  for (const task of boughtTasks()) forget(`request:${task.id}`);
  forget("tasks");
}
