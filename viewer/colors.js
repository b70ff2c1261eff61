// The colours of boxes and bars, and the legend that explains them.
import { element, make } from "./dom.js";
import { GROUP, JIT, KERNEL, LANGUAGE, MARKER, THREAD_STATES, USER } from "./profile.js";

/** @typedef {[hue: number, hueSpread: number, saturation: number]} Tint */

/** @type {Record<number, Tint>} */
const CATEGORY_TINTS = {
  [USER]: [14, 28, 88],
  [KERNEL]: [205, 20, 88],
  [JIT]: [125, 35, 48],
  [LANGUAGE]: [268, 24, 66],
  [MARKER]: [0, 0, 0],
  [GROUP]: [200, 30, 16],
};
/** @type {Tint[]} */
const STATE_TINTS = [
  [14, 16, 88],
  [48, 6, 85],
  [200, 20, 42],
];
const [GREW_HUE, SHRANK_HUE] = [6, 214];

/** @param {Tint} tint @param {number} variety from 0 to 1 @param {boolean} isPale @param {boolean} isDark */
function fillOf([hue, hueSpread, saturation], variety, isPale, isDark) {
  const dimming = isDark ? (isPale ? 0.36 : 0.72) : 1;
  const lightness = isDark ? (isPale ? 27 : 36) : isPale ? 87 : 71 + 4 * variety;
  return `hsl(${hue + hueSpread * variety} ${saturation * dimming}% ${lightness}%)`;
}

/** @param {number} category @param {number} variety @param {boolean} isInlined @param {boolean} isDark */
export const categoryFill = (category, variety, isInlined, isDark) =>
  fillOf(CATEGORY_TINTS[category], variety, isInlined, isDark);

/** @param {number} state @param {number} variety @param {boolean} isDark */
export const stateFill = (state, variety, isDark) =>
  fillOf(STATE_TINTS[state], variety, false, isDark);

/** @param {number} strength from -1 for gone to 1 for new @param {boolean} isDark */
export function changeFill(strength, isDark) {
  const size = Math.sqrt(Math.abs(strength));
  const lightness = isDark ? 26 + 16 * size : 89 - 23 * size;
  return `hsl(${strength > 0 ? GREW_HUE : SHRANK_HUE} ${size * (isDark ? 70 : 90)}% ${lightness}%)`;
}

/** The same name always has the same colour. @param {string} name */
export function varietyOf(name) {
  let hash = 0;
  for (let i = 0; i < Math.min(name.length, 64); i++)
    hash = (hash * 31 + name.charCodeAt(i)) % 1009;
  return hash / 1009;
}

/** @param {string} name */
export const themeColor = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(name);

/** @param {import("./view.js").View} view @returns {[label: string, className: string, fill: string][]} */
function legendEntries({ profile, state, difference, isDark }) {
  if (difference)
    return [
      ["Grew", "grew", changeFill(1, isDark)],
      ["Unchanged", "unchanged", changeFill(0, isDark)],
      ["Shrank", "shrank", changeFill(-1, isDark)],
    ];
  if (state.color === "state")
    return THREAD_STATES.map((name, i) => [
      name[0].toUpperCase() + name.slice(1),
      name,
      stateFill(i, 0.5, isDark),
    ]);
  /** @type {[string, string, number][]} */
  const kinds = [
    ["User", "user", USER],
    ["Inlined", "inlined", USER],
    ["Kernel", "kernel", KERNEL],
    ["JIT", "jit", JIT],
    ["Language", "language", LANGUAGE],
    ["Guessed or joined", "guessed", USER],
  ];
  return kinds
    .filter(([, , category]) => category === USER || profile.categories.has(category))
    .map(([label, name, kind]) => [
      label,
      name,
      categoryFill(kind, 0.5, name === "inlined", isDark),
    ]);
}

/** @param {import("./view.js").View} view */
export function showLegend(view) {
  const items = legendEntries(view).map(([label, className, fill]) => {
    const item = make("li", className, label);
    item.style.setProperty("--swatch", fill);
    return item;
  });
  element("legend").replaceChildren(...items);
}
