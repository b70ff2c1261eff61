// Numbers as text, and text as elements. Names reach the page only as text nodes or canvas text.

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  // Only all is 100%, and only none is 0%.
  if (part > 0 && share < 0.1) return "<0.1%";
  return `${(part < whole ? Math.min(share, 99.9) : share).toFixed(1)}%`;
}

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  const [scale, unit] =
    nanoseconds >= 1e9 ? [1e9, "s"] : nanoseconds >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  const value = nanoseconds / scale;
  return `${value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0)} ${unit}`;
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} weight @param {string} unit */
export function amount(weight, unit) {
  return unit === "nanoseconds"
    ? duration(weight)
    : counted(weight, unit === "samples" ? "sample" : "event");
}

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} tag @param {string} text */
export function textElement(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, title: text, className });
}

/** A cell with a bar behind its share. @param {number} part @param {number} whole @param {string} unit */
export function shareCell(part, whole, unit) {
  const cell = textElement("td", part ? percent(part, whole) : "", "number");
  cell.title = amount(part, unit);
  cell.style.setProperty("--share", `${(100 * part) / whole}%`);
  return cell;
}

/** Sizes a canvas for the screen's pixels, and clears it. @param {HTMLCanvasElement} canvas */
export function freshContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) =>
    Math.round(size * devicePixelRatio),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.globalAlpha = 1;
  return context;
}

/** @param {string} name */
export const themeColor = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(name);
