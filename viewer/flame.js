// The flame graph. Its canvas is as large as the window on it, so depth costs nothing.
import { amount, element, freshContext, percent, themeColor } from "./format.js";
import { JIT, KERNEL, MARKER, NONE } from "./profile.js";
import { Box } from "./tree.js";

const ROW = 19;
const ROWS_AHEAD = 10;
const NARROWEST = 1;
const NARROWEST_SHAPED = 8;
const NARROWEST_LABELLED = 28;

/** @param {number} category @param {number} variety from 0 to 1 @param {boolean} isInlined */
export function fillOf(category, variety, isInlined) {
  const isDark = document.documentElement.classList.contains("dark");
  const hue =
    category === KERNEL
      ? 205 + 20 * variety
      : category === JIT
        ? 125 + 35 * variety
        : 14 + 28 * variety;
  const saturation =
    category === MARKER
      ? 0
      : (category === JIT ? 48 : 88) * (isDark ? 0.72 : 1) * (isInlined && isDark ? 0.5 : 1);
  const lightness = isDark ? (isInlined ? 27 : 38) : isInlined ? 87 : 70 + 4 * variety;
  return `hsl(${hue} ${saturation}% ${lightness}%)`;
}

/** The same name always has the same colour. @param {string} name */
function varietyOf(name) {
  let hash = 0;
  for (let i = 0; i < Math.min(name.length, 64); i++)
    hash = (hash * 31 + name.charCodeAt(i)) % 1009;
  return hash / 1009;
}

/** @param {Box} box */
function describe(box) {
  const { profile, weight } = box.sums;
  const func = profile.functions[box.func];
  const notes = [`${amount(box.weight, profile.tables.unit)}, ${percent(box.weight, weight)}`];
  if (func?.module) notes.push(func.module);
  if (func?.category === KERNEL) notes.push("kernel");
  if (func?.category === JIT) notes.push("JIT");
  for (const trait of /** @type {const} */ (["inlined", "guessed", "joined"])) {
    if (box[trait])
      notes.push(box[trait] < box.weight ? `${percent(box[trait], box.weight)} ${trait}` : trait);
  }
  return [func?.name ?? "all", notes.join(" · ")];
}

/** @param {CanvasRenderingContext2D} context @param {string} text @param {number} width */
function fitted(context, text, width) {
  const full = context.measureText(text).width;
  return full <= width
    ? text
    : `${text.slice(0, Math.max(1, Math.floor((text.length * width) / full) - 2))}…`;
}

/** @param {CanvasRenderingContext2D} context */
function hatching(context) {
  const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.fillStyle = themeColor("--page");
  pen.globalAlpha = 0.6;
  for (let i = 0; i < 6; i++) pen.fillRect(i, 5 - i, 1, 1);
  return /** @type {CanvasPattern} */ (context.createPattern(tile, "repeat"));
}

export class Flame {
  /** @param {Box} root @param {(func: number) => void} onChoose */
  constructor(root, onChoose) {
    this.canvas = /** @type {HTMLCanvasElement} */ (element("flame"));
    this.scroller = element("scroller");
    this.onChoose = onChoose;
    this.root = this.zoomed = this.current = root;
    /** @type {Uint8Array | null} By function. */
    this.matches = null;
    /** @type {{box: Box, left: number, width: number}[]} */
    this.shown = [];
    this.isPaintDue = false;

    this.scroller.addEventListener("scroll", () => this.draw());
    this.canvas.addEventListener("keydown", (event) => this.onKey(event));
    this.canvas.addEventListener("pointermove", (event) => this.showTooltip(event));
    this.canvas.addEventListener("pointerleave", () => (element("tooltip").hidden = true));
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      if (box) this.moveTo((this.zoomed = box));
    });
  }

  /** Keeps the zoom, as far as the new tree has it. @param {Box} root */
  setRoot(root) {
    this.zoomed = this.current =
      root.isInverted === this.root.isInverted ? root.follow(this.zoomed) : root;
    this.root = root;
    this.moveTo(this.current);
  }

  /** @param {Box} box */
  moveTo(box) {
    this.current = box;
    const { zoomed, scroller } = this;
    const isInside =
      box.start >= zoomed.start && box.start + box.weight <= zoomed.start + zoomed.weight;
    const isTooNarrow = (box.weight / zoomed.weight) * this.canvas.clientWidth < NARROWEST;
    if (
      isInside
        ? isTooNarrow
        : box.depth >= zoomed.depth ||
          box.start > zoomed.start ||
          box.start + box.weight <= zoomed.start
    )
      this.zoomed = box;
    element("status").textContent = describe(box).join(" — ");
    const top = box.depth * ROW;
    this.draw();
    scroller.scrollTop = Math.max(
      Math.min(scroller.scrollTop, top),
      top + 2 * ROW - scroller.clientHeight,
    );
    if (box.func !== NONE) this.onChoose(box.func);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { current } = this;
    const siblings = current.parent?.children ?? [];
    /** @type {Record<string, Box | null | undefined>} */
    const targets = {
      ArrowUp: current.parent,
      ArrowDown: current.children[0],
      ArrowLeft: siblings[siblings.indexOf(current) - 1],
      ArrowRight: siblings[siblings.indexOf(current) + 1],
      Enter: current,
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    if (event.key === "Enter") this.zoomed = current;
    this.moveTo(targets[event.key] ?? current);
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + this.scroller.scrollTop) / ROW);
    return this.shown.find(
      ({ box, left, width }) => box.depth === depth && left <= offsetX && offsetX < left + width,
    )?.box;
  }

  /** @param {MouseEvent} event */
  showTooltip(event) {
    const box = this.boxAt(event);
    const tooltip = element("tooltip");
    tooltip.hidden = !box;
    if (!box) return;
    tooltip.textContent = describe(box).join("\n");
    tooltip.style.left = "0";
    tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY + 18}px`;
  }

  /** Finds the boxes that are wide enough to see. Returns how many rows they fill. @param {number} deepest */
  layOut(deepest) {
    const { zoomed } = this;
    const full = this.canvas.clientWidth;
    const scale = full / zoomed.weight;
    this.shown = [];
    for (let box = zoomed.parent; box; box = box.parent)
      this.shown.push({ box, left: 0, width: full });
    let depth = zoomed.depth;
    for (let row = [zoomed]; row.length && depth <= deepest; depth++) {
      for (const box of row)
        this.shown.push({
          box,
          left: (box.start - zoomed.start) * scale,
          width: box.weight * scale,
        });
      row = row.flatMap((box) => box.children.filter((child) => child.weight * scale >= NARROWEST));
    }
    return depth;
  }

  draw() {
    const { scrollTop, clientHeight } = this.scroller;
    this.canvas.style.height = `${clientHeight}px`;
    // The graph grows as it is scrolled, so that a deep one is never laid out whole.
    const rowCount = this.layOut(
      Math.max(this.current.depth, scrollTop / ROW) + clientHeight / ROW + ROWS_AHEAD,
    );
    element("rows").style.height = `${Math.max((rowCount + 1) * ROW, clientHeight)}px`;
    if (!this.isPaintDue) requestAnimationFrame(() => this.paint());
    this.isPaintDue = true;
  }

  paint() {
    this.isPaintDue = false;
    const { scrollTop, clientHeight } = this.scroller;
    const context = freshContext(this.canvas);
    const [ink, stripes] = [themeColor("--text"), hatching(context)];
    context.textBaseline = "middle";
    context.strokeStyle = ink;
    for (const { box, left, width } of this.shown) {
      const top = box.depth * ROW - scrollTop;
      if (top < -ROW || top > clientHeight) continue;
      const { name, category } = box.sums.profile.functions[box.func] ?? {
        name: "all",
        category: MARKER,
      };
      const isInlined = 2 * box.inlined > box.weight;
      const isFaded = this.matches ? !this.matches[box.func] : box.depth < this.zoomed.depth;
      context.globalAlpha = isFaded ? 0.35 : 1;
      context.fillStyle = fillOf(category, varietyOf(name), isInlined);
      if (width < NARROWEST_SHAPED && box !== this.current) {
        context.fillRect(Math.round(left), top, Math.max(Math.floor(width - 0.5), 1), ROW - 1);
        continue;
      }
      context.beginPath();
      context.roundRect(left, top, Math.max(width - 1, 1), ROW - 1, 3);
      context.fill();
      context.fillStyle = stripes;
      if (2 * (box.guessed + box.joined) > box.weight) context.fill();
      context.globalAlpha = isFaded ? 0.6 : 1;
      if (box === this.current && box.parent) context.stroke();
      if (width < NARROWEST_LABELLED) continue;
      context.font = `${isInlined ? "italic " : ""}12px system-ui, sans-serif`;
      context.fillStyle = ink;
      context.fillText(fitted(context, name, width - 10), left + 5, top + ROW / 2, width - 8);
    }
  }
}
