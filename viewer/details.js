// The chosen function: its whole name, its source lines, its callers and its callees.
import { NONE } from "./call_tree.js";
import { cell, functionCells, weightCell } from "./cells.js";
import { arrowDirection, element, keepingEnd, setText } from "./dom.js";
import { amount, grouped, percent } from "./format.js";
import { baseName } from "./profile.js";
import { findRelatives, Tally } from "./relatives.js";
import { Rows } from "./rows.js";
import { Store } from "./store.js";
import { heatOf, isPresent, Memo } from "./view.js";

/** @typedef {import("./view.js").View} View */

const TABS = /** @type {const} */ (["source", "callers", "callees"]);
const COPIED_FOR_MS = 1500;

/** Those that the selection has, hottest first. @param {View} view @param {Tally[]} tallies */
function hottestTallies(view, tallies) {
  return tallies
    .filter((tally) => isPresent(view, (weights) => tally.total(weights)))
    .map((tally) => ({ tally, heat: heatOf(view, (weights) => tally.total(weights)) }))
    .sort((a, b) => b.heat - a.heat || a.tally.key - b.tally.key)
    .map(({ tally }) => tally);
}

/** @param {View} view @param {Tally} tally */
function sourceLineOf({ profile: { tables }, selection }, tally) {
  const frame = selection.tree.frame[tally.nodes[0]];
  return {
    file: tables.strings[tables.functionFile[tables.frameFunction[frame]]],
    line: tables.frameLine[frame],
    text: tables.strings[tables.frameText[frame]].trim(),
  };
}

/** @param {View} view @param {Tally} tally */
function lineCells(view, tally) {
  const { file, line, text } = sourceLineOf(view, tally);
  const place = file ? keepingEnd(`${baseName(file)}:${line}`, `:${line}`.length) : "unknown";
  return [
    weightCell(view, (weights) => tally.self(weights)),
    weightCell(view, (weights) => tally.total(weights)),
    cell("place", place, file && `${file}:${line}`),
    cell("source", file ? text || (line ? "source not available" : "") : "no debug info", text),
  ];
}

/** @param {View} view */
function functionFacts({ profile, selection, difference, func }) {
  if (func === NONE) return "";
  const { functionSelf, functionTotal, sum } = selection.weights;
  const [before, after] = [difference?.old, difference?.new].map(
    (side) => side?.functionTotal[func],
  );
  const { unit } = selection;
  let facts = `${amount(functionTotal[func], unit)}, ${percent(functionTotal[func], sum)} · self ${amount(functionSelf[func], unit)}`;
  if (before && after) facts = `${amount(before, unit)} to ${amount(after, unit)}`;
  else if (before) facts = `${amount(before, unit)}, only in the old profile`;
  else if (after) facts = `${amount(after, unit)}, only in the new profile`;
  else if (!functionTotal[func]) facts = "Not in this selection";
  return [facts, profile.functions[func].module].filter(Boolean).join(" · ");
}

export class Details {
  /** @param {Store} store @param {View} view */
  constructor(store, view) {
    this.store = store;
    this.view = view;
    this.memo = new Memo();
    /** @type {Record<typeof TABS[number], Tally[]>} */
    this.tallies = { source: [], callers: [], callees: [] };
    this.rows = {
      source: new Rows(element("lines"), {}),
      callers: new Rows(element("callers"), { onPick: (i) => this.pick(this.tallies.callers[i]) }),
      callees: new Rows(element("callees"), { onPick: (i) => this.pick(this.tallies.callees[i]) }),
    };
    this.tabs = TABS.filter((tab) => tab !== "source" || !view.profile.isDifference);
    this.tabs.forEach((tab, index) => {
      element(`${tab}-tab`).addEventListener("click", () => store.update({ tab }, "tab"));
      element(`${tab}-tab`).addEventListener("keydown", (event) => this.onTabKey(event, index));
    });
    element("copy").addEventListener("click", () => this.copy());
    element("focus").addEventListener("click", () => this.toggleFocus());
    element("hide").addEventListener("click", () => this.toggleHidden());
  }

  /** @param {KeyboardEvent} event @param {number} index */
  onTabKey(event, index) {
    const direction = arrowDirection(event);
    if (!direction) return;
    const tab = this.tabs[(index + direction + this.tabs.length) % this.tabs.length];
    this.store.update({ tab }, "tab");
    element(`${tab}-tab`).focus();
  }

  /** Stays on its tab, so that one can walk up the callers. @param {Tally} [tally] */
  pick(tally) {
    if (tally && this.view.profile.isRecorded(tally.key))
      this.store.update({ func: tally.key, tab: this.tab });
  }

  async copy() {
    if (this.view.func === NONE) return;
    try {
      await navigator.clipboard.writeText(element("function").textContent ?? "");
      setText("copy", "Copied");
      setTimeout(() => setText("copy", "Copy"), COPIED_FOR_MS);
    } catch {
      // A page from a plain http server has no clipboard, but its selection can be copied.
      element("function").focus();
      getSelection()?.selectAllChildren(element("function"));
      document.execCommand("copy");
    }
  }

  toggleFocus() {
    const { func, state } = this.view;
    if (func === NONE) return;
    const focus = state.focus === func ? NONE : func;
    const hide = state.hide.filter((other) => other !== func);
    this.store.update({ focus, hide, func, zoom: [], slice: [], cursor: [] });
  }

  toggleHidden() {
    const { func, state } = this.view;
    if (func === NONE) return;
    /** @param {number[]} funcs */
    const others = (funcs) => funcs.filter((other) => other !== func);
    this.store.update({
      hide: state.hide.includes(func) ? others(state.hide) : [...state.hide, func],
      focus: state.focus === func ? NONE : state.focus,
      zoom: others(state.zoom),
      slice: [],
      cursor: others(state.cursor),
    });
  }

  /** Until one is chosen, it is the source if there is any. */
  get tab() {
    const { view } = this;
    if (view.state.tab !== "auto") return view.state.tab;
    return this.tallies.source.some((tally) => sourceLineOf(view, tally).file)
      ? "source"
      : "callers";
  }

  /** @param {View} view */
  show(view) {
    const { profile, selection, difference, state, func } = (this.view = view);
    const name = profile.functions[func]?.name ?? "";
    this.memo.get("name", [name], () => element("function").replaceChildren(keepingEnd(name)));
    setText("function-facts", functionFacts(view));
    element("details").classList.toggle("vacant", func === NONE);
    element("focus").ariaPressed = String(func !== NONE && state.focus === func);
    element("hide").ariaPressed = String(state.hide.includes(func));
    this.memo.get("rows", [selection, difference, func], () => this.fill(view));
    const chosen = this.tab;
    for (const tab of TABS) {
      const isChosen = tab === chosen;
      Object.assign(element(`${tab}-tab`), {
        ariaSelected: String(isChosen),
        tabIndex: isChosen ? 0 : -1,
      });
      element(`${tab}-panel`).hidden = !isChosen;
    }
  }

  /** @param {View} view */
  fill(view) {
    const { profile, selection, func } = view;
    const relatives = this.memo.get("relatives", [selection.tree, func], () => {
      for (const tab of TABS) element(`${tab}-panel`).scrollTop = 0;
      return findRelatives(profile, selection.tree, func);
    });
    for (const tab of TABS) {
      const tallies = (this.tallies[tab] = hottestTallies(view, relatives[tab]));
      if (tab === "source") {
        this.rows[tab].show(tallies.length, (i) => lineCells(view, tallies[i]));
        continue;
      }
      setText(`${tab}-count`, grouped(tallies.length));
      this.rows[tab].show(tallies.length, (i) => [
        weightCell(view, (weights) => tallies[i].total(weights)),
        ...functionCells(view, tallies[i].key),
      ]);
    }
  }
}
