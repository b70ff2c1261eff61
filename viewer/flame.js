// The flame graph. Its canvas is as large as the window on it, so depth costs nothing.
import { Box } from "./boxes.js";
import { describeBox, describeCrowd } from "./describe.js";
import { element, hasModifier, keepingEnd, make } from "./dom.js";
import { layOut, ROW, sliceOf, zoomToShow } from "./flame_layout.js";
import { FlamePainter } from "./flame_paint.js";
import { elided } from "./names.js";
import { Store } from "./store.js";
import { Tooltip } from "./tooltip.js";

/** @typedef {import("./view.js").View} View */

const ROWS_AHEAD = 10;
const ROWS_UNDER_CURSOR = 3;
const LONGEST_IN_TOOLTIP = 400;
/** In pixels: the zoom changes if the keys or the search lead to a narrower box. */
const [NARROWEST_BY_KEY, NARROWEST_BY_SEARCH] = [3, 60];

export class Flame {
  /** @param {Store} store @param {View} view */
  constructor(store, view) {
    this.store = store;
    this.view = view;
    this.canvas = /** @type {HTMLCanvasElement} */ (element("flame"));
    this.scroller = element("scroller");
    this.tooltip = new Tooltip(this.canvas, (x, y) => this.textAt(x, y));
    /** @type {import("./flame_layout.js").Shape[]} */
    this.shapes = [];
    this.scrolledTo = "";
    this.isPaintDue = false;

    this.scroller.addEventListener("scroll", () => this.draw());
    this.canvas.addEventListener("keydown", (event) => this.onKey(event));
    this.canvas.addEventListener("click", (event) => this.onClick(event));
  }

  /** @param {View} view */
  show(view) {
    this.view = view;
    const { name, facts } = describeBox(view, view.cursor);
    const told = make("span", "facts", make("span", "dash", " — "), facts);
    element("status").replaceChildren(keepingEnd(name), told);
    this.draw();
    const place = `${view.state.cursor} ${view.state.zoom}`;
    if (place !== this.scrolledTo) this.scrollTo(view.cursor.depth * ROW);
    this.scrolledTo = place;
  }

  /** @param {number} top */
  scrollTo(top) {
    const { scrollTop, clientHeight } = this.scroller;
    const least = Math.min(top + (1 + ROWS_UNDER_CURSOR) * ROW - clientHeight, top);
    const isFar = scrollTop < least - ROWS_UNDER_CURSOR * ROW || scrollTop > top + ROW;
    this.scroller.scrollTop = isFar
      ? top - clientHeight / 3
      : Math.max(Math.min(scrollTop, top), least);
  }

  /** @param {Box} box @param {Partial<View["state"]>} zoom @param {string} [gesture] */
  moveTo(box, zoom, gesture) {
    const func = this.view.profile.isRecorded(box.func) ? box.func : this.view.state.func;
    this.store.update({ ...zoom, cursor: box.path, func }, gesture);
  }

  /** Moves to another of the search's matches. @param {1 | -1} direction */
  step(direction) {
    const boxes = this.view.matches?.boxes ?? [];
    const at = boxes.indexOf(this.view.cursor);
    const box = boxes.at(at < 0 && direction < 0 ? -1 : (at + direction) % boxes.length);
    const share = NARROWEST_BY_SEARCH / this.canvas.clientWidth;
    if (box) this.moveTo(box, zoomToShow(this.view, box, share), "step");
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { cursor } = this.view;
    const siblings = cursor.parent?.children ?? [];
    /** @type {Record<string, Box | null | undefined>} */
    const targets = {
      ArrowUp: cursor.parent,
      ArrowDown: cursor.children[0],
      ArrowLeft: siblings[siblings.indexOf(cursor) - 1],
      ArrowRight: siblings[siblings.indexOf(cursor) + 1],
      Enter: cursor,
    };
    if (!(event.key in targets) || hasModifier(event)) return;
    event.preventDefault();
    const box = targets[event.key];
    const share = NARROWEST_BY_KEY / this.canvas.clientWidth;
    if (event.key === "Enter") this.moveTo(cursor, { zoom: cursor.path, slice: [] });
    else if (box) this.moveTo(box, zoomToShow(this.view, box, share), "arrows");
  }

  /** @param {MouseEvent} event */
  onClick({ offsetX, offsetY }) {
    const shape = this.shapeAt(offsetX, offsetY);
    if (!shape) return;
    const slice = shape.crowd ? sliceOf(shape, shape.crowd, offsetX, this.canvas.clientWidth) : [];
    this.moveTo(shape.box, { zoom: shape.box.path, slice });
  }

  /** @param {number} x @param {number} y */
  shapeAt(x, y) {
    const row = Math.floor((y + this.scroller.scrollTop) / ROW);
    return this.shapes.find(
      ({ depth, left, width }) => depth === row && left <= x && x < left + width,
    );
  }

  /** @param {number} x @param {number} y */
  textAt(x, y) {
    const shape = this.shapeAt(x, y);
    if (!shape) return "";
    const { box, crowd } = shape;
    const { name, facts } = crowd ? describeCrowd(this.view, crowd) : describeBox(this.view, box);
    return `${elided(name, LONGEST_IN_TOOLTIP)}\n${facts}`;
  }

  draw() {
    const { scrollTop, clientHeight, clientWidth } = this.scroller;
    // The graph grows as it is scrolled, so that a deep one is never laid out whole.
    const top = Math.max(this.view.cursor.depth, scrollTop / ROW);
    const { shapes, rowCount } = layOut(
      this.view,
      clientWidth,
      top + clientHeight / ROW + ROWS_AHEAD,
    );
    this.shapes = shapes;
    this.canvas.style.height = `${clientHeight}px`;
    element("rows").style.height = `${Math.max(rowCount * ROW, clientHeight)}px`;
    this.tooltip.refresh();
    if (!this.isPaintDue) requestAnimationFrame(() => this.paint());
    this.isPaintDue = true;
  }

  paint() {
    this.isPaintDue = false;
    const { scrollTop, clientHeight } = this.scroller;
    const painter = new FlamePainter(this.canvas, this.view);
    for (const shape of this.shapes) {
      const top = shape.depth * ROW - scrollTop;
      if (top > -ROW && top < clientHeight) painter.paint(shape, top);
    }
  }
}
