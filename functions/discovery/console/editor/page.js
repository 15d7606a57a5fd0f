// The Build page: the draft's graph, its editors, and a quote that follows every change.

import { learnAgents } from "../api/catalog.js";
import * as api from "../api/client.js";
import { compact, isObject } from "../api/json.js";
import { pickAgent } from "../find/agent-search.js";
import { checkOut } from "../payment/checkout.js";
import { debounced, fill, h, refill } from "../ui/dom.js";
import { decimal, messageOf } from "../ui/format.js";
import { graph } from "../ui/graph.js";
import { button, card, icon, notice, tabs } from "../ui/widgets.js";
import { draft } from "./draft.js";
import { bill } from "./price.js";
import { codePanel, formPanel, jsonPanel, rehearsalPanel } from "./tabs.js";
import { agentsOf, isAboutInput, locate, planOf, stepsOf } from "./workflow.js";

const TABS = ["Form", "JSON", "Rehearse", "Code"];
let tab = "Form";

/** @type {View} */
export const buildPage = (signal) => new Builder(signal).element;

class Builder {
  /** @type {Quote | null} the latest, which is of an older text while `stale` */
  quote = null;
  /** @type {import("./price.js").Problem | null} */
  problem = null;
  stale = true;
  asked = 0;
  banners = h("div", "stack");
  tabs = h("header");
  flagged = h("div");
  warnings = h("div", "stack");
  panel = h("div", { role: "tabpanel" });
  bill = h("div", { class: "stack", "aria-live": "polite" });
  title = h("input", {
    class: "title",
    "aria-label": "Name",
    maxlength: 80,
    oninput: () => draft.write({ title: this.title.value }),
  });
  run = button([icon("play"), "Review and run"], () => this.checkOut(), "primary large");

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.signal = signal;

    this.quoteSoon = debounced(() => this.ask(), 300, signal);
    this.graph = graph((place) => this.select(place), signal);
    this.element = h(
      "div",
      "stack",
      h("h1", "unseen", "Build"),
      h("div", "row", this.title, this.addButton("")),
      this.banners,
      h("div", "card", this.graph.element),
      h(
        "div",
        "columns",
        h(
          "section",
          { class: "card", "aria-label": "Editor" },
          this.tabs,
          h("div", "body stack", this.panel, this.warnings),
        ),
        h(
          "div",
          "quote",
          card(
            "Quote",
            h("small", "", "Free, as you type"),
            h("div", "body stack", this.bill, this.run),
          ),
        ),
      ),
    );
    this.showEditor();
    this.show();
    this.ask();
  }

  /** @param {string} kind */
  addButton(kind) {
    const add = () =>
      pickAgent("Add a step", (agent) => {
        draft.add(agent);
        if (tab !== "JSON") tab = "Form";
        this.reshaped();
      });
    return button([icon("plus"), "Add step"], add, kind);
  }

  typed = () => {
    this.stale = true;
    this.asked++;
    this.show();
    this.quoteSoon();
  };

  reshaped = () => {
    this.problem = null;
    this.showEditor();
    this.typed();
  };

  /** @param {import("./draft.js").Place} place */
  select(place) {
    draft.selected = place;
    tab = "Form";
    this.showEditor();
    this.show();
    if (this.tabs.getBoundingClientRect().top > 0.7 * innerHeight) this.tabs.scrollIntoView();
  }

  async ask() {
    const mine = ++this.asked;
    let [quote, problem] = /** @type {[Quote | null, Builder["problem"]]} */ ([null, null]);
    try {
      if (draft.request && stepsOf(draft.request)?.length !== 0)
        quote = await api.quote(compact(draft.order));
    } catch (error) {
      problem = {
        ...locate(messageOf(error)),
        passing: error instanceof api.ApiError && error.passing,
      };
    }
    if (mine !== this.asked || this.signal.aborted) return;
    Object.assign(this, { quote, problem, stale: false });
    this.show();
    const learnt = await learnAgents(
      planOf(stepsOf(draft.request) ?? []).map((step) => step.agent),
    );
    if ((learnt || tab === "Code") && !this.panel.contains(document.activeElement))
      this.showPanel();
  }

  checkOut() {
    // A box that holds a mistake has not reached the draft, and what is seen must be what is bought.
    const boxes = [...this.panel.querySelectorAll("textarea")];
    if (!this.quote || !boxes.every((box) => box.reportValidity())) return;
    checkOut(draft.order, draft.written.title.trim() || "Untitled workflow");
  }

  showEditor() {
    this.title.value = draft.written.title;
    fill(
      this.tabs,
      tabs("Editor", TABS, tab, (name) => {
        tab = name;
        this.showPanel();
        this.show();
      }),
    );
    this.showPanel();
  }

  showPanel() {
    const last = (stepsOf(draft.request)?.length ?? Number.POSITIVE_INFINITY) - 1;
    if (typeof draft.selected === "number")
      draft.selected = Math.max(0, Math.min(draft.selected, last));
    this.panel.ariaLabel = tab;
    if (tab === "Form") fill(this.panel, formPanel(this, this.addButton("primary")));
    else if (tab === "JSON") fill(this.panel, jsonPanel(this));
    else if (tab === "Rehearse") fill(this.panel, rehearsalPanel());
    else fill(this.panel, codePanel(this.quote?.price));
    this.showOrigins();
  }

  /** An empty input says where its value will come from. */
  showOrigins() {
    const origins = new Map(
      Object.entries(this.quote?.steps[Number(draft.selected)]?.inputs ?? {}),
    );
    for (const box of this.panel.querySelectorAll("textarea[data-input]")) {
      const origin = origins.get(box.getAttribute("data-input") ?? "");
      box.setAttribute("placeholder", origin ? `Filled from ${origin}` : "");
    }
  }

  show() {
    const { quote, problem, stale } = this;
    const own = tab === "Form" && problem?.place === draft.selected ? problem.text : "";
    const flagged = tab === "JSON" ? draft.error : own;
    refill(this.flagged, flagged, () => flagged && h("p", "mistake", flagged));
    this.fieldNamedBy(flagged).after(this.flagged);
    refill(this.warnings, quote?.warnings, () =>
      quote?.warnings.map((text) => notice("warning", text)),
    );
    refill(this.banners, [draft.replaced?.title, draft.saved, draft.request?.resume], () =>
      this.notices(),
    );
    refill(this.bill, [quote, problem, draft.error, stale && !quote], () =>
      bill(
        this,
        (place) => this.select(place),
        () => this.ask(),
      ),
    );
    this.bill.ariaBusy = String(stale);
    this.run.disabled = !quote || !draft.request;
    this.showOrigins();
    if (draft.request) this.graph.show(this.picture());
  }

  /** @param {string} error It goes below what it is about, so that typing there is not disturbed. */
  fieldNamedBy(error) {
    const named = (/** @type {Element} */ box) => {
      const [input, own] = [box.getAttribute("data-input"), box.getAttribute("data-field")];
      return input ? isAboutInput(error, input) : own && error.startsWith(own);
    };
    return [...this.panel.querySelectorAll("textarea")].find(named) ?? this.panel;
  }

  notices() {
    const undo = () => {
      draft.undo();
      this.reshaped();
    };
    const afresh = () => {
      draft.edit((request) => delete request.resume);
      this.reshaped();
    };
    return [
      draft.replaced &&
        notice(
          "info",
          `This replaced your draft “${draft.replaced.title}”.`,
          button("Bring it back", undo, "link"),
        ),
      !draft.saved &&
        notice("warning", "This browser can't store the draft, so a reload will lose it."),
      draft.request?.resume &&
        notice(
          "info",
          "This resumes a task. Its finished calls are reused for free.",
          button("Run it all afresh", afresh, "link"),
        ),
    ];
  }

  /** @returns {import("../ui/graph.js").Picture} */
  picture() {
    const { quote, problem } = this;
    const written = stepsOf(draft.request);
    const guessed = planOf(written ?? []);
    const agrees =
      quote &&
      (!written ||
        compact(quote.steps.map(({ id }) => id)) === compact(guessed.map(({ id }) => id)));
    /** @param {import("./draft.js").Place} place */
    const flag = (place) =>
      problem?.place === place ? { state: "failed", note: "needs a fix" } : {};
    const steps = (agrees ? quote.steps : guessed).map(({ id, agent, needs }, index) => {
      const step = written?.[index];
      const tags = [
        step?.if !== undefined && "if",
        step?.for_each && "each",
        agentsOf(step).length > 1 && "fallback",
        step?.optional && "optional",
      ];
      const note = agrees ? decimal(quote.steps[index].cost) : "";
      return { id, agent, needs, note, tags: tags.filter(Boolean), ...flag(index) };
    });
    /** @param {Json} value @param {string} otherwise */
    const keys = (value, otherwise) =>
      (isObject(value) && Object.keys(value).slice(0, 8).join(", ")) || otherwise;
    const output = draft.request.workflow?.output;
    const ends = {
      payload: { note: keys(draft.request.payload, "empty"), ...flag("payload") },
      output: {
        note: keys(output, output || !written ? "" : "the last output"),
        ...flag("output"),
      },
    };
    return { steps, ends, selected: tab === "Form" ? draft.selected : null };
  }
}
