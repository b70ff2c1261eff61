// Text as elements. Names reach the page only as text nodes, attributes or canvas text.
import { scopeEnds } from "./names.js";

const LONGEST_TAIL = 12;

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
export function make(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {Node | string} label @param {string} title @param {() => void} onClick */
export const makeButton = (label, title, onClick) =>
  Object.assign(make("button", "", label), { title, onclick: onClick });

/**
 * A name that, if there is no room for it, loses its scopes and then its middle, but not its end.
 * @param {string} name
 */
export function keepingEnd(name, tailLength = Math.min(name.length >> 1, LONGEST_TAIL)) {
  const own = scopeEnds(name).at(-1) ?? 0;
  const end = Math.max(name.length - tailLength, own);
  const parts = { scope: name.slice(0, own), head: name.slice(own, end), tail: name.slice(end) };
  const spans = Object.entries(parts).map(([kind, text]) => (text ? make("span", kind, text) : ""));
  return make("span", "keeps-end", ...spans);
}

/** Leaves the same text alone, so that it stays selected and is not read out again. @param {string} id @param {string} text */
export function setText(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

/** Sizes a canvas for the screen's pixels, and clears it. @param {HTMLCanvasElement} canvas */
export function freshContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) =>
    Math.round(size * devicePixelRatio),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.globalAlpha = 1;
  return context;
}

/** @param {KeyboardEvent} event */
export const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

/** -1 for a plain left arrow, 1 for a right one, and else 0. @param {KeyboardEvent} event */
export function arrowDirection(event) {
  if (hasModifier(event)) return 0;
  return event.key === "ArrowLeft" ? -1 : event.key === "ArrowRight" ? 1 : 0;
}
