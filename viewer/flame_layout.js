// Where the boxes of the flame graph go.
import { Box } from "./boxes.js";

/**
 * @typedef {import("./view.js").View} View
 * @typedef {object} Shape A box, or a crowd: its children that are too narrow to draw one by one.
 * @property {Box} box
 * @property {Box[] | null} crowd
 * @property {number} depth
 * @property {number} left
 * @property {number} width
 */

export const ROW = 19;
const NARROWEST = 1;

/** The weights at the graph's left and right edges. @param {View} view */
export const edgesOf = ({ zoomed, slice }) => [
  (slice[0] ?? zoomed).start,
  (slice.at(-1) ?? zoomed).end,
];

/** @param {View} view @param {number} full the width @param {number} deepest */
export function layOut(view, full, deepest) {
  const { zoomed, slice } = view;
  const [start, end] = edgesOf(view);
  const scale = full / (end - start);
  /** @type {Shape[]} */
  const shapes = [];
  /** @param {Box} box @param {Box[] | null} crowd */
  function place(box, crowd) {
    const [first, last] = crowd ? [crowd[0], crowd[crowd.length - 1]] : [box, box];
    const [left, width] = [(first.start - start) * scale, (last.end - first.start) * scale];
    shapes.push({ box, crowd, depth: first.depth, left, width });
  }
  if (!zoomed.weight) return { shapes, rowCount: 0 };
  for (let box = /** @type {Box | null} */ (zoomed); box; box = box.parent)
    shapes.push({ box, crowd: null, depth: box.depth, left: 0, width: full });
  let depth = zoomed.depth;
  for (let row = [zoomed]; row.length && depth < deepest; depth++) {
    row = row.flatMap((box) => {
      const children = box === zoomed && slice.length ? slice : box.children;
      const wide = children.filter((child) => child.weight * scale >= NARROWEST);
      for (const child of wide) place(child, null);
      if (wide.length < children.length) place(box, children.slice(wide.length));
      return wide;
    });
  }
  return { shapes, rowCount: depth + 1 };
}

/**
 * The zoom that shows a box at least this wide: the present one, or else the widest.
 * @param {View} view @param {Box} box @param {number} share of the width
 * @returns {Partial<View["state"]>}
 */
export function zoomToShow(view, box, share) {
  const [start, end] = edgesOf(view);
  const isAbove = box.depth <= view.zoomed.depth && box.start <= start && box.end >= end;
  const isWithin = box.start >= start && box.end <= end && box.weight >= share * (end - start);
  if (isAbove || isWithin) return {};
  let zoomed = box;
  while (zoomed.parent && box.weight >= share * zoomed.parent.weight) zoomed = zoomed.parent;
  return { zoom: zoomed.path, slice: [] };
}

/**
 * The children to spread out when a crowd is clicked. Of one that is most of the graph already,
 * that is the half which was clicked.
 * @param {Shape} shape @param {Box[]} crowd @param {number} x @param {number} full the width
 */
export function sliceOf({ box, left, width }, crowd, x, full) {
  const first = box.children.indexOf(crowd[0]);
  const last = first + crowd.length - 1;
  if (2 * width <= full) return [first, last];
  const middle = crowd[0].start + (crowd[crowd.length - 1].end - crowd[0].start) / 2;
  const split = first + crowd.findIndex((child) => child.end >= middle);
  return x < left + width / 2 ? [first, split] : [split, last];
}
