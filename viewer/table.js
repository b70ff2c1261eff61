// The table of functions, with their self and total weights.
import { element, shareCell, textElement } from "./format.js";
import { MARKER } from "./profile.js";
import { Sums } from "./selection.js";

const MOST_ROWS = 100;

export class FunctionTable {
  /** @param {() => void} onSort @param {(func: number) => void} onChoose */
  constructor(onSort, onChoose) {
    const table = /** @type {HTMLTableElement} */ (element("functions"));
    this.body = table.tBodies[0];
    this.buttons = [...table.querySelectorAll("button")];
    this.column = "self";
    this.isReversed = false;
    /** @type {number[]} */
    this.listed = [];

    for (const button of this.buttons) {
      button.addEventListener("click", () => {
        this.isReversed = this.column === button.dataset.column && !this.isReversed;
        this.column = button.dataset.column ?? "";
        onSort();
      });
    }
    this.body.addEventListener("focusin", ({ target }) => {
      if (target instanceof HTMLTableRowElement) onChoose(this.listed[target.sectionRowIndex]);
    });
    this.body.addEventListener("keydown", (event) => {
      const row = /** @type {HTMLElement} */ (event.target);
      const next =
        event.key === "ArrowDown"
          ? row.nextSibling
          : event.key === "ArrowUp"
            ? row.previousSibling
            : null;
      if (!(next instanceof HTMLElement)) return;
      event.preventDefault();
      next.focus();
    });
  }

  /** @param {Sums} sums @returns {(a: number, b: number) => number} */
  comparison({ profile, functionSelf, functionTotal }) {
    const { column } = this;
    if (column === "self")
      return (a, b) => functionSelf[b] - functionSelf[a] || functionTotal[b] - functionTotal[a];
    if (column === "total") return (a, b) => functionTotal[b] - functionTotal[a];
    const key = column === "name" ? "name" : "module";
    const { compare } = new Intl.Collator("en");
    return (a, b) => compare(profile.functions[a][key], profile.functions[b][key]);
  }

  /** @param {Sums} sums @param {Uint8Array | null} matches */
  show(sums, matches) {
    const { functions, tables } = sums.profile;
    const compare = this.comparison(sums);
    this.listed = [...functions.keys()]
      .filter(
        (func) =>
          sums.functionTotal[func] &&
          functions[func].category !== MARKER &&
          (!matches || matches[func]),
      )
      .sort(this.isReversed ? (a, b) => compare(b, a) : compare)
      .slice(0, MOST_ROWS);
    const rows = this.listed.map((func, index) => {
      const row = Object.assign(document.createElement("tr"), { tabIndex: index ? -1 : 0 });
      row.append(
        shareCell(sums.functionSelf[func], sums.weight, tables.unit),
        shareCell(sums.functionTotal[func], sums.weight, tables.unit),
        textElement("td", functions[func].name),
        textElement("td", functions[func].module, "module"),
      );
      return row;
    });
    this.body.replaceChildren(...rows);
    const isDescending = ["self", "total"].includes(this.column) !== this.isReversed;
    for (const button of this.buttons) {
      const heading = /** @type {HTMLElement} */ (button.parentElement);
      heading.ariaSort =
        button.dataset.column !== this.column ? null : isDescending ? "descending" : "ascending";
    }
  }

  /** @param {number} func */
  mark(func) {
    this.listed.forEach(
      (listed, index) => (this.body.rows[index].ariaCurrent = String(listed === func)),
    );
  }
}
