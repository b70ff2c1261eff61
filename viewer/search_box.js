// The search box, and what it says of the matches.
import { element, setText } from "./dom.js";
import { Flame } from "./flame.js";
import { counted, grouped, percent } from "./format.js";
import { MOST_STEPS } from "./matches.js";
import { Store } from "./store.js";

/** @typedef {import("./view.js").View} View */

/** @param {View} view */
function searchNote({ found: { flags, note }, matches, difference, listed, state }) {
  if (!flags || !matches) return note;
  const count = flags.reduce((sum, flag) => sum + flag, 0);
  if (!count) return `No name matches ${note}`;
  const text = `${counted(count, "name")} ${count === 1 ? "matches" : "match"} ${note}`;
  if (matches.weight) return text;
  if (difference && listed.length)
    return `${text}, only in the ${state.event ? "new" : "old"} profile`;
  return `${text}, but not in this selection`;
}

/** Says nothing until the cursor is on a match, as finding them all takes time. @param {View} view */
function stepText({ matches, cursor }) {
  if (!matches?.flags[cursor.func]) return "";
  const { boxes } = matches;
  const at = boxes.indexOf(cursor) + 1;
  return at ? `${at} of ${grouped(boxes.length)}${boxes.length < MOST_STEPS ? "" : "+"}` : "";
}

export class SearchBox {
  /** @param {Store} store @param {Flame} flame */
  constructor(store, flame) {
    this.store = store;
    this.flame = flame;
    this.input = /** @type {HTMLInputElement} */ (element("search"));
    this.input.addEventListener("input", () =>
      store.update({ search: this.input.value }, "search"),
    );
    this.input.addEventListener("keydown", (event) => this.onKey(event));
    element("previous").addEventListener("click", () => this.step(-1));
    element("next").addEventListener("click", () => this.step(1));
  }

  /** In a difference, matches that this graph lacks are in the other's. @param {1 | -1} direction */
  step(direction) {
    const { matches, difference, listed, state } = this.flame.view;
    if (difference && matches?.weight === 0 && listed.length)
      this.store.update({ event: 1 - state.event, slice: [] }, "step");
    this.flame.step(direction);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") this.step(1);
    else if (event.key === "ArrowUp") this.step(-1);
    else if (event.key === "Escape" || event.key === "Enter") {
      if (event.key === "Escape") this.store.reset("search");
      this.flame.canvas.focus();
    } else return;
    event.preventDefault();
  }

  /** @param {View} view */
  show(view) {
    const { state, matches, selection, listed } = view;
    if (this.input.value !== state.search) this.input.value = state.search;
    element("found").hidden = !state.search.trim();
    setText("matched", matches ? `${percent(matches.weight, selection.weights.sum)} matched` : "");
    setText("search-note", searchNote(view));
    setText("step", stepText(view));
    for (const id of ["previous", "next"])
      element(id).toggleAttribute("disabled", !matches || !(matches.weight || listed.length));
  }
}
