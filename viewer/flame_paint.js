// Paints the flame graph's shapes.
import { Box } from "./boxes.js";
import { categoryFill, changeFill, stateFill, themeColor, varietyOf } from "./colors.js";
import { freshContext } from "./dom.js";
import { ROW } from "./flame_layout.js";
import { grouped } from "./format.js";
import { fitted } from "./names.js";
import { GROUP, LANGUAGE, MARKER } from "./profile.js";
import { changeOf } from "./view.js";

/** @typedef {import("./flame_layout.js").Shape} Shape */

const NARROWEST_SHAPED = 8;
const NARROWEST_LABELLED = 28;
const NARROWEST_MATCH = 2;
/** A change is measured against at least this much of the profile, or each stray sample would glare. */
const SMALLEST_BASE = 0.02;

/** @param {CanvasRenderingContext2D} context */
function hatching(context) {
  const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.fillStyle = themeColor("--page");
  pen.globalAlpha = 0.6;
  for (let i = 0; i < 6; i++) pen.fillRect(i, 5 - i, 1, 1);
  return /** @type {CanvasPattern} */ (context.createPattern(tile, "repeat"));
}

/** From -1 to 1. @param {import("./view.js").Difference} difference @param {Box} box */
function strengthOfChange(difference, box) {
  const bases = [difference.old, difference.new].map(
    (side) =>
      Math.max(box.weightIn(side), SMALLEST_BASE * side.sum) /
      ((difference.isByShare && side.sum) || 1),
  );
  return changeOf(difference, (side) => box.weightIn(side)) / Math.max(...bases);
}

export class FlamePainter {
  /** @param {HTMLCanvasElement} canvas @param {import("./view.js").View} view */
  constructor(canvas, view) {
    this.view = view;
    this.context = freshContext(canvas);
    this.ink = themeColor("--text");
    this.matchFill = themeColor("--match");
    this.crowdFill = themeColor("--crowd");
    this.stripes = hatching(this.context);
    this.context.textBaseline = "middle";
    this.context.strokeStyle = this.ink;
  }

  /** @param {Shape} shape @param {number} top */
  paint(shape, top) {
    if (shape.crowd) this.paintCrowd(shape, shape.crowd, top);
    else this.paintBox(shape, top);
  }

  /** @param {Shape} shape @param {Box[]} crowd @param {number} top */
  paintCrowd({ left, width }, crowd, top) {
    const { context, view } = this;
    const { matches } = view;
    context.globalAlpha = 1;
    context.fillStyle = this.crowdFill;
    if (width >= 2) context.fillRect(left, top, width - 1, ROW - 1);
    if (width >= 2 * NARROWEST_LABELLED)
      this.label(`${grouped(crowd.length)} more`, "italic", left, top, width);
    if (!matches) return;
    const scale = width / (crowd[crowd.length - 1].end - crowd[0].start);
    let markedUntil = -Infinity;
    for (const box of crowd) {
      const x = left + (box.start - crowd[0].start) * scale;
      if (x < markedUntil || !matches.lieWithin(box)) continue;
      this.markMatch(x, top, 0);
      markedUntil = x + NARROWEST_MATCH;
    }
  }

  /** @param {number} left @param {number} top @param {number} width */
  markMatch(left, top, width) {
    this.context.globalAlpha = 1;
    this.context.fillStyle = this.matchFill;
    const shown = Math.max(Math.floor(width - 0.5), NARROWEST_MATCH);
    this.context.fillRect(Math.round(left) - (width ? 0 : NARROWEST_MATCH), top, shown, ROW - 1);
  }

  /** @param {Shape} shape @param {number} top */
  paintBox(shape, top) {
    const { context, view } = this;
    const { box, left, width } = shape;
    const { name, category } = view.profile.functions[box.func] ?? {
      name: "all",
      category: MARKER,
    };
    const isMatch = view.matches?.flags[box.func];
    const isFaded = view.matches ? !isMatch : box.depth < view.zoomed.depth;
    const { inlined, guessed, joined } = box.traits;
    const isInlined = 2 * inlined > box.weight;
    context.globalAlpha = isFaded ? 0.35 : 1;
    context.fillStyle = this.fillOf(shape, category, varietyOf(name), isInlined);
    if (width < NARROWEST_SHAPED && box !== view.cursor) {
      if (isMatch) this.markMatch(left, top, width);
      else context.fillRect(Math.round(left), top, Math.max(Math.floor(width - 0.5), 1), ROW - 1);
      return;
    }
    context.beginPath();
    context.roundRect(left, top, Math.max(width - 1, 1), ROW - 1, 3);
    context.fill();
    context.fillStyle = this.stripes;
    if (2 * (guessed + joined) > box.weight) context.fill();
    context.globalAlpha = isFaded ? 0.6 : 1;
    context.lineWidth = box === view.cursor ? 2 : 0.75;
    if (box.parent && (box === view.cursor || box.func === view.state.func)) context.stroke();
    const style = category === GROUP ? "600" : isInlined ? "italic" : "";
    if (width >= NARROWEST_LABELLED)
      this.label(name, style, left, top, width, category === LANGUAGE);
  }

  /** @param {Shape} shape @param {number} category @param {number} variety @param {boolean} isInlined */
  fillOf({ box, left, width }, category, variety, isInlined) {
    const { difference, selection, state, isDark } = this.view;
    if (difference) return changeFill(strengthOfChange(difference, box), isDark);
    if (state.color !== "state") return categoryFill(category, variety, isInlined, isDark);
    // A band for each state, as wide as its share.
    const bands = this.context.createLinearGradient(left, 0, left + width, 0);
    let edge = 0;
    selection.stateWeights.forEach((weights, threadState) => {
      const share = box.weightIn(weights) / box.weight;
      if (!share) return;
      const fill = stateFill(threadState, variety, isDark);
      bands.addColorStop(edge, fill);
      bands.addColorStop((edge = Math.min(edge + share, 1)), fill);
    });
    return bands;
  }

  /** @param {string} text @param {string} style @param {number} left @param {number} top @param {number} width */
  label(text, style, left, top, width, isOfLanguage = false) {
    const { context } = this;
    context.font = `${style} 12px system-ui, sans-serif`;
    context.fillStyle = this.ink;
    const shown = fitted(text, width - 10, (part) => context.measureText(part).width, isOfLanguage);
    context.fillText(shown, left + 5, top + ROW / 2, width - 8);
  }
}
