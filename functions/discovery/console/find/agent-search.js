// Searching the catalog, for the Find page and for the dialog that adds a step.

import { findAgents } from "../api/catalog.js";
import { debounced, fill, h } from "../ui/dom.js";
import { messageOf, usdc } from "../ui/format.js";
import { button, empty, icon, notice, openDialog } from "../ui/widgets.js";

/**
 * @param {(agent: Agent) => Child} draw
 * @param {AbortSignal} signal
 * @param {(text: string) => void} [searched]
 */
export function agentSearch(draw, signal, searched) {
  const list = h("div", "results");
  const foot = h("div", { class: "foot", "aria-live": "polite" }, h("p", "muted", "Searching…"));
  /** @type {Map<string, Child>} kept from search to search, so that an open one stays open */
  const drawn = new Map();
  /** @param {Agent} agent */
  const entry = (agent) => {
    if (!drawn.has(agent.id)) drawn.set(agent.id, draw(agent));
    return drawn.get(agent.id);
  };
  let latest = 0;
  /** @param {string} [cursor] */
  async function search(cursor) {
    const [mine, q] = [++latest, input.value.trim()];
    searched?.(q);
    try {
      const { agents, next_cursor } = await findAgents({
        q,
        limit: "24",
        ...(cursor && { cursor }),
      });
      if (mine !== latest) return;
      fill(list, cursor && [...list.children], agents.map(entry));
      fill(
        foot,
        next_cursor && button("Show more", () => search(next_cursor)),
        !list.firstChild && empty("No agent matches", "Try fewer words, or say what it should do."),
      );
    } catch (error) {
      const again = button("Try again", () => search(cursor));
      if (mine === latest) fill(foot, notice("error", messageOf(error), again));
    }
  }
  const input = h("input", {
    type: "search",
    placeholder: "Search by name, or by what it does",
    "aria-label": "Search",
    oninput: debounced(() => search(), 200, signal),
  });
  queueMicrotask(search);
  return { box: h("div", "search", icon("search"), input), input, results: [list, foot] };
}

/** @param {string} title @param {(agent: Agent) => void} picked */
export function pickAgent(title, picked) {
  const closing = new AbortController();
  /** @param {Agent} agent */
  const row = (agent) => {
    const onclick = () => {
      dialog.close();
      picked(agent);
    };
    return h(
      "button",
      { type: "button", class: "choice", onclick },
      h("span", "row", h("strong", "", agent.id), h("span", "price", usdc(agent.price))),
      h("span", "muted", agent.description),
    );
  };
  const { box, input, results } = agentSearch(row, closing.signal);
  const dialog = openDialog(title, box, h("div", "choices", results));
  dialog.addEventListener("close", () => closing.abort());
  input.focus();
}
