// The table of functions, with their self and total weights.
import { cell, functionCells, weightCell } from "./cells.js";
import { element } from "./dom.js";
import { figure, percent } from "./format.js";
import { Rows } from "./rows.js";
import { Store } from "./store.js";
import { heatOf, Memo } from "./view.js";

/** @typedef {import("./view.js").View} View */

const TEXT_COLUMNS = ["name", "module"];

/** Ties stay hottest first. @param {View} view @param {string} column @param {boolean} isReversed */
function sortedFunctions(view, column, isReversed) {
  const { listed, profile, difference } = view;
  const sign = isReversed ? -1 : 1;
  if (column === "self") return isReversed ? [...listed].reverse() : listed;
  if (column === "name" || column === "module") {
    const { compare } = new Intl.Collator("en");
    const { functions } = profile;
    return [...listed].sort((a, b) => sign * compare(functions[a][column], functions[b][column]));
  }
  const side = column === "old" ? difference?.old : column === "new" ? difference?.new : null;
  const keys = new Float64Array(profile.functions.length);
  for (const func of listed)
    keys[func] =
      side?.functionTotal[func] ?? heatOf(view, ({ functionTotal }) => functionTotal[func]);
  return [...listed].sort((a, b) => sign * (keys[b] - keys[a]));
}

/** A function's total in each profile of a difference. @param {View} view @param {number} func */
function sideCells({ difference, selection }, func) {
  return (difference ? [difference.old, difference.new] : []).map(({ functionTotal, sum }) => {
    const [weight, share] = [
      figure(functionTotal[func], selection.unit),
      percent(functionTotal[func], sum),
    ];
    const [text, title] = difference?.isByShare ? [share, weight] : [weight, share];
    return cell("number side", functionTotal[func] ? text : "none", title);
  });
}

export class FunctionTable {
  /** @param {Store} store */
  constructor(store) {
    const table = element("functions");
    this.memo = new Memo();
    /** @type {number[]} */
    this.sorted = [];
    this.buttons = [...table.querySelectorAll("button")];
    this.rows = new Rows(table, {
      onMove: (index) => store.update({ func: this.sorted[index] }, "table"),
    });
    for (const button of this.buttons) {
      const column = button.dataset.column;
      button.addEventListener("click", () =>
        store.update({ sort: store.state.sort === column ? `-${column}` : column }),
      );
    }
  }

  /** @param {View} view */
  show(view) {
    const { memo, rows } = this;
    const { sort, search } = view.state;
    memo.get("rows", [view.selection, view.difference, view.found, sort], () => this.fill(view));
    memo.get("top", [sort, search], () => rows.reveal(0));
    rows.mark(this.sorted.indexOf(view.func));
  }

  /** @param {View} view */
  fill(view) {
    const isReversed = view.state.sort.startsWith("-");
    const column = view.state.sort.replace("-", "");
    const sorted = (this.sorted = sortedFunctions(view, column, isReversed));
    this.rows.show(sorted.length, (index) => [
      weightCell(view, ({ functionSelf }) => functionSelf[sorted[index]]),
      weightCell(view, ({ functionTotal }) => functionTotal[sorted[index]]),
      ...sideCells(view, sorted[index]),
      ...functionCells(view, sorted[index]),
    ]);
    const order = TEXT_COLUMNS.includes(column) === isReversed ? "descending" : "ascending";
    for (const button of this.buttons) {
      const heading = /** @type {HTMLElement} */ (button.parentElement);
      heading.ariaSort = button.dataset.column === column ? order : null;
    }
  }
}
