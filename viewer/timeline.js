// Samples over time, on which a range is chosen.
import { duration, element, freshContext, themeColor } from "./format.js";
import { NONE, Profile } from "./profile.js";

const BAR = 4;
const KEY_STEPS = 20;

export class Timeline {
  /** @param {Profile} profile @param {() => void} onChange */
  constructor(profile, onChange) {
    this.profile = profile;
    this.onChange = onChange;
    this.canvas = /** @type {HTMLCanvasElement} */ (element("timeline"));
    /** @type {[number, number]} */
    this.range = [0, profile.duration];
    this.bars = new Float64Array();

    let anchor = NaN;
    /** @param {PointerEvent} event */
    const timeAt = (event) => (event.offsetX / this.canvas.clientWidth) * profile.duration;
    this.canvas.addEventListener("pointerdown", (event) => {
      anchor = timeAt(event);
      this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener("pointermove", (event) => {
      if (!isNaN(anchor)) this.setRange(anchor, timeAt(event));
    });
    this.canvas.addEventListener("pointerup", (event) => {
      if (timeAt(event) === anchor) this.reset();
      anchor = NaN;
      onChange();
    });
    this.canvas.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** @param {number} one @param {number} other */
  setRange(one, other) {
    this.range = [
      Math.max(Math.min(one, other), 0),
      Math.min(Math.max(one, other), this.profile.duration),
    ];
    this.draw();
  }

  reset() {
    this.setRange(0, this.profile.duration);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const direction = event.key === "ArrowLeft" ? -1 : event.key === "ArrowRight" ? 1 : 0;
    if (!direction) return;
    event.preventDefault();
    const [start, end] = this.range;
    const step = this.profile.duration / KEY_STEPS;
    const shift = Math.max(Math.min(direction * step, this.profile.duration - end), -start);
    if (event.shiftKey) this.setRange(start, Math.max(end + direction * step, start + step));
    else this.setRange(start + shift, end + shift);
    this.onChange();
  }

  /** @param {number} thread or NONE */
  count(thread) {
    const { times, weights, sampleThread, duration: whole } = this.profile;
    // With few samples in each, bars would differ only by rounding.
    const count = Math.ceil(Math.min(this.canvas.clientWidth / BAR, Math.max(times.length / 8, 1)));
    this.bars = new Float64Array(count);
    for (let i = 0; i < times.length; i++) {
      if (thread === NONE || sampleThread[i] === thread)
        this.bars[Math.floor((times[i] / whole) * count)] += weights[i];
    }
    this.draw();
  }

  draw() {
    const context = freshContext(this.canvas);
    const { clientWidth, clientHeight } = this.canvas;
    const [left, right] = this.range.map((time) => (time / this.profile.duration) * clientWidth);
    const tallest = Math.max(...this.bars);
    const width = clientWidth / this.bars.length;
    context.fillStyle = themeColor("--wash");
    if (right - left < clientWidth) context.fillRect(left, 0, right - left, clientHeight);
    context.fillStyle = themeColor("--accent");
    this.bars.forEach((weight, i) => {
      const height = (weight / tallest) * (clientHeight - 4);
      context.globalAlpha = (i + 0.5) * width >= left && (i + 0.5) * width <= right ? 0.6 : 0.15;
      context.fillRect(i * width, clientHeight - height, width - 1, height);
    });
    element("range").textContent = this.range
      .map((time) => (time ? duration(time * 1000) : "0"))
      .join(" to ");
  }
}
