// Samples and the heap over time, on which a range is chosen.
import { stateFill, themeColor } from "./colors.js";
import { arrowDirection, element, freshContext, make, setText } from "./dom.js";
import { amount, byteSize, instant } from "./format.js";
import { heapOverTime, weightsOverTime } from "./histogram.js";
import { MICROSECOND, THREAD_STATES } from "./profile.js";
import { Store } from "./store.js";
import { Tooltip } from "./tooltip.js";
import { Memo } from "./view.js";

/** @typedef {import("./view.js").View} View */

const BAR = 4;
const HEADROOM = 4;
const KEY_STEPS = 20;
const SHORTEST_DRAG = 3;
const PIXELS_PER_TICK = 80;
/** With fewer, bars would differ only by rounding. */
const FEWEST_SAMPLES_IN_BAR = 8;

/** @param {number[]} range in microseconds */
export function rangeText([start, end]) {
  const step = ((end - start) * MICROSECOND) / 50;
  return [start, end]
    .map((time) => instant(time * MICROSECOND, step, end * MICROSECOND))
    .join(" to ");
}

/** The least of 1, 2, 5, 10, 20 and so on that is at least this. @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

export class Timeline {
  /** @param {Store} store @param {View} view */
  constructor(store, view) {
    this.store = store;
    this.view = view;
    this.duration = view.profile.duration;
    this.canvas = /** @type {HTMLCanvasElement} */ (element("timeline"));
    this.tooltip = new Tooltip(this.canvas, (x) => this.textAt(x));
    this.memo = new Memo();
    /** @type {{from: number, to: number} | null} In pixels. */
    this.drag = null;
    element("time").hidden = !this.duration || view.profile.isDifference;

    this.canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.drag = { from: event.offsetX, to: event.offsetX };
      this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener("pointermove", ({ offsetX }) => {
      if (!this.drag) return;
      this.drag.to = offsetX;
      this.draw();
    });
    this.canvas.addEventListener("pointerup", () => this.endDrag(this.range));
    this.canvas.addEventListener("pointercancel", () => this.endDrag(this.view.state.range));
    this.canvas.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** @param {number} x */
  timeAt(x) {
    return Math.round(Math.min(Math.max(x / this.canvas.clientWidth, 0), 1) * this.duration);
  }

  /** That which is being dragged out, or else the state's. */
  get range() {
    if (!this.drag) return this.view.state.range;
    const { from, to } = this.drag;
    if (Math.abs(to - from) < SHORTEST_DRAG) return [];
    return [this.timeAt(Math.min(from, to)), this.timeAt(Math.max(from, to))];
  }

  /** @param {number[]} range */
  endDrag(range) {
    this.drag = null;
    this.choose(range);
    this.draw();
  }

  /** @param {number[]} range @param {string} [gesture] */
  choose(range, gesture) {
    const isAll = range[0] <= 0 && range[1] >= this.duration;
    this.store.update({ range: isAll ? [] : range.map(Math.round) }, gesture);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const direction = arrowDirection(event);
    if (!direction) return;
    event.preventDefault();
    const [start = 0, end = this.duration] = this.range;
    const step = this.duration / KEY_STEPS;
    const shift = Math.max(Math.min(direction * step, this.duration - end), -start);
    // A range that has shrunk to one step goes on by halves.
    const resized = direction > 0 ? end + step : Math.max(end - step, (start + end) / 2);
    if (event.shiftKey)
      this.choose([start, Math.min(resized, Math.max(this.duration, end))], "range");
    else this.choose([start + shift, end + shift], "range");
  }

  get bars() {
    const { profile, state } = this.view;
    const { event, program, thread, states, focus } = state;
    const most = profile.events[event].hasSpans
      ? Infinity
      : profile.times.length / profile.events.length / FEWEST_SAMPLES_IN_BAR;
    const count = Math.max(Math.ceil(Math.min(this.canvas.clientWidth / BAR, most)), 1);
    return this.memo.get("bars", [count, event, program, thread, states, focus], () =>
      weightsOverTime(profile, state, count),
    );
  }

  get heap() {
    const count = this.canvas.clientWidth;
    return this.memo.get("heap", [count], () => heapOverTime(this.view.profile, count));
  }

  /** @param {number} x */
  textAt(x) {
    const { bars, heap, duration, view } = this;
    const { clientWidth } = this.canvas;
    if (x < 0 || x >= clientWidth) return "";
    const bar = Math.floor((x / clientWidth) * bars[0].length);
    const facts = THREAD_STATES.flatMap((name, state) => {
      const text = amount(bars[state][bar], view.selection.unit);
      return bars[state][bar] ? [view.profile.hasStates ? `${text} ${name}` : text] : [];
    });
    if (heap.length) facts.push(`heap ${byteSize(heap[Math.floor(x)])}`);
    const span = [bar, bar + 1].map((edge) => (edge * duration) / bars[0].length);
    return `${rangeText(span)}\n${facts.join(" · ") || "no samples"}`;
  }

  /** @param {View} view */
  show(view) {
    this.view = view;
    if (element("time").hidden) return;
    this.memo.get("axis", [this.canvas.clientWidth], () => this.showAxis());
    this.draw();
  }

  showAxis() {
    const { duration } = this;
    const labelSpan = (duration * PIXELS_PER_TICK) / this.canvas.clientWidth;
    const step = roundStep(labelSpan);
    const ticks = [];
    for (let time = 0; time <= duration - 0.7 * labelSpan; time += step) {
      const [at, each, last] = [time, step, duration].map((value) => value * MICROSECOND);
      const tick = make("span", "", instant(at, each, last));
      tick.style.left = `${(100 * time) / duration}%`;
      ticks.push(tick);
    }
    element("axis").replaceChildren(...ticks);
  }

  draw() {
    const context = freshContext(this.canvas);
    const { clientWidth, clientHeight } = this.canvas;
    const [start = 0, end = this.duration] = this.range;
    const [left, right] = [start, end].map((time) => (time / this.duration) * clientWidth);
    this.drawBars(context);
    if (this.heap.length) this.drawHeap(context);
    if (this.range.length) {
      context.globalAlpha = 0.75;
      context.fillStyle = themeColor("--page");
      context.fillRect(0, 0, left, clientHeight);
      context.fillRect(right, 0, clientWidth - right, clientHeight);
      context.globalAlpha = 1;
      context.strokeStyle = themeColor("--accent");
      context.strokeRect(left, 0.5, right - left, clientHeight);
    }
    setText("range", rangeText([start, end]));
    this.tooltip.refresh();
  }

  /** @param {CanvasRenderingContext2D} context */
  drawBars(context) {
    const { bars, view } = this;
    const { clientWidth, clientHeight } = this.canvas;
    const tallest = Math.max(...bars[0].map((_, i) => bars.reduce((sum, bar) => sum + bar[i], 0)));
    const width = clientWidth / bars[0].length;
    const bottoms = bars[0].map(() => clientHeight);
    bars.forEach((bar, state) => {
      context.fillStyle = view.profile.hasStates
        ? stateFill(state, 0.5, view.isDark)
        : themeColor("--bar");
      bar.forEach((weight, i) => {
        const height = weight && (weight / tallest) * (clientHeight - HEADROOM);
        context.fillRect(i * width, (bottoms[i] -= height), width - 1, height);
      });
    });
  }

  /** @param {CanvasRenderingContext2D} context */
  drawHeap(context) {
    const { heap } = this;
    const { clientHeight } = this.canvas;
    const peak = Math.max(...heap);
    context.beginPath();
    heap.forEach((bytes, x) =>
      context.lineTo(x, clientHeight - 1 - (bytes / (peak || 1)) * (clientHeight - HEADROOM)),
    );
    context.strokeStyle = themeColor("--heap");
    context.lineWidth = 2;
    context.stroke();
    context.lineWidth = 1;
    setText("heap", `Heap, peak ${byteSize(peak)}`);
  }
}
