// The Tasks page: what this browser has bought, and a way to open any other task.

import { fill, h } from "../ui/dom.js";
import { moment, usdc } from "../ui/format.js";
import { button, empty, pill } from "../ui/widgets.js";
import { boughtTasks, clearHistory } from "./history.js";

/** @type {View} */
export function tasksPage() {
  const list = h("div", "stack");
  const clear = () => {
    clearHistory();
    show();
  };
  function show() {
    const rows = boughtTasks().map(({ id, title, at, price, status }) =>
      h(
        "a",
        { class: "choice", href: `#task=${id}` },
        h(
          "span",
          "row",
          h("strong", "", title),
          status && status !== "running" && status !== "queued" && pill(status),
        ),
        h("span", "row muted", h("span", "", moment(at)), h("span", "", `Up to ${usdc(price)}`)),
      ),
    );
    const none = empty(
      "No tasks yet",
      "Those that you buy in this browser are listed here.",
      h("a", { class: "button primary", href: "#find" }, "Find a workflow"),
    );
    fill(
      list,
      h("div", "card", rows.length ? rows : none),
      rows.length > 0 && h("div", "row start", button("Clear this list", clear, "small")),
    );
  }
  show();
  const given = h("input", {
    required: true,
    placeholder: "A task's id or link",
    "aria-label": "A task's id or link",
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const text = given.value.trim().toLowerCase();
    location.hash = `task=${encodeURIComponent(/[0-9a-f]{8}-[0-9a-f-]{27}/.exec(text)?.[0] ?? text)}`;
  };
  const open = h("form", { class: "row start", onsubmit }, given, h("button", "button", "Open"));
  return h("div", "stack", h("div", "row", h("h1", "", "Tasks"), open), list);
}
