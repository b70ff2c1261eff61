// A table's body of any length, of which only the rows near the window exist.
import { hasModifier } from "./dom.js";

/** The height of a cell in styles/tables.css. */
const TABLE_ROW = 23;
const SPARE_ROWS = 10;

export class Rows {
  /**
   * @param {HTMLElement} table whose parent scrolls
   * @param {{onMove?: (index: number) => void, onPick?: (index: number) => void}} handlers
   *   for a row that gets the focus, and for one that is clicked or entered
   */
  constructor(table, { onMove, onPick }) {
    this.body = /** @type {HTMLTableElement} */ (table).tBodies[0];
    this.scroller = /** @type {HTMLElement} */ (table.parentElement);
    this.table = table;
    this.count = 0;
    this.marked = -1;
    /** @type {(index: number) => HTMLElement[]} */
    this.cellsOf = () => [];
    /** @type {Map<number, HTMLElement>} */
    this.made = new Map();
    this.onPick = onPick;
    this.isRestoringFocus = false;

    this.scroller.addEventListener("scroll", () => this.draw());
    this.body.addEventListener("keydown", (event) => this.onKey(event));
    this.body.addEventListener("click", ({ target }) => onPick?.(this.indexOf(target)));
    this.body.addEventListener("focusin", ({ target }) => {
      if (!this.isRestoringFocus) onMove?.(this.indexOf(target));
    });
  }

  /** @param {EventTarget | null} target in a row */
  indexOf(target) {
    return [...this.made].find(([, row]) => row.contains(/** @type {Node} */ (target)))?.[0] ?? -1;
  }

  /** @param {number} count @param {(index: number) => HTMLElement[]} cellsOf */
  show(count, cellsOf) {
    const focused = this.indexOf(document.activeElement);
    const { scrollTop } = this.scroller; // Without its rows, the table could not stay this far down.
    Object.assign(this, { count, cellsOf });
    this.table.ariaRowCount = String(count + 1);
    this.made.clear();
    this.body.replaceChildren();
    this.draw(scrollTop);
    if (focused < 0) return;
    this.isRestoringFocus = true;
    (this.made.get(focused) ?? this.made.get(0) ?? this.scroller).focus({ preventScroll: true });
    this.isRestoringFocus = false;
  }

  /** @param {number} index or -1 for none */
  mark(index) {
    this.made.get(this.marked)?.removeAttribute("aria-current");
    this.made.get(index)?.setAttribute("aria-current", "true");
    this.marked = index;
  }

  /** Scrolls no further than it must. @param {number} index */
  reveal(index) {
    const { scrollTop, clientHeight } = this.scroller;
    const least = (index + 2.5) * TABLE_ROW - clientHeight; // The heading covers the first row.
    this.scroller.scrollTop = Math.min(Math.max(scrollTop, least), index * TABLE_ROW);
    this.draw();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const at = this.indexOf(event.target);
    if (event.key === "Enter") this.onPick?.(at);
    const page = Math.max(Math.floor(this.scroller.clientHeight / TABLE_ROW) - 2, 1);
    /** @type {Record<string, number>} */
    const moves = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -page,
      PageDown: page,
      Home: -Infinity,
      End: Infinity,
    };
    if (!(event.key in moves) || hasModifier(event)) return;
    event.preventDefault();
    const index = Math.min(Math.max(at + moves[event.key], 0), this.count - 1);
    this.reveal(index);
    this.made.get(index)?.focus({ preventScroll: true });
  }

  /** @param {number} index */
  makeRow(index) {
    const row = document.createElement("tr");
    row.ariaRowIndex = String(index + 2);
    row.append(...this.cellsOf(index));
    this.made.set(index, row);
    return row;
  }

  draw(scrollTop = this.scroller.scrollTop) {
    const { body, made, count, scroller } = this;
    const span = Math.ceil(innerHeight / 2 / TABLE_ROW) + 2 * SPARE_ROWS;
    const top = Math.floor(scrollTop / TABLE_ROW);
    const first = Math.max(Math.min(top - SPARE_ROWS, count - span), 0);
    const end = Math.min(first + span, count);
    const leaving = [...made].filter(([index]) => index < first || index >= end);
    // Moving the focus lays the table out, which with rows missing would scroll it back.
    if (leaving.some(([, row]) => row === document.activeElement))
      scroller.focus({ preventScroll: true });
    for (const [index, row] of leaving) {
      row.remove();
      made.delete(index);
    }
    // Tab stops at one row: the first, or once the table is scrolled, one that is in sight.
    const stop = top && made.has(this.marked) ? this.marked : Math.min(top, count - 1);
    /** @type {HTMLElement | null} */
    let next = null;
    for (let index = end; index-- > first; ) {
      next = made.get(index) ?? body.insertBefore(this.makeRow(index), next);
      next.tabIndex = index === stop ? 0 : -1;
      next.ariaCurrent = index === this.marked ? "true" : null;
    }
    body.style.setProperty("--above", `${first * TABLE_ROW}px`);
    body.style.setProperty("--below", `${(count - end) * TABLE_ROW}px`);
  }
}
