// The cells that the tables share.
import { changeText } from "./describe.js";
import { keepingEnd, make } from "./dom.js";
import { amount, figure, percent } from "./format.js";
import { distinctShortNames } from "./names.js";
import { Weights } from "./selection.js";
import { changeOf } from "./view.js";

/** @typedef {import("./view.js").View} View */

/** @type {string[] | undefined} */
let shortNames;

/** @param {string} className @param {Node | string} content @param {string} title */
export const cell = (className, content, title) =>
  Object.assign(make("td", className, content), { title });

/** A share, or in a difference a change, with a bar behind it. @param {View} view @param {(weights: Weights) => number} measure */
export function weightCell({ selection, difference }, measure) {
  const { weights, unit } = selection;
  const weight = measure(weights);
  let made = cell("number", weight ? percent(weight, weights.sum) : "", amount(weight, unit));
  let share = weight / weights.sum;
  if (difference) {
    const change = changeOf(difference, measure);
    const [before, after] = [difference.old, difference.new].map((side) =>
      amount(measure(side), unit),
    );
    const text = change ? changeText(difference, change, (size) => figure(size, unit)) : "";
    made = cell(`number ${change > 0 ? "grew" : "shrank"}`, text, `${before} to ${after}`);
    const whole = difference.isByShare ? 1 : Math.max(difference.old.sum, difference.new.sum);
    share = Math.abs(change) / whole;
  }
  made.style.setProperty("--share", `${100 * share || 0}%`);
  return made;
}

/** @param {View} view @param {number} func */
export function functionCells({ profile }, func) {
  const { name, module } = profile.functions[func];
  shortNames ??= distinctShortNames(profile.functions);
  return [cell("name", keepingEnd(shortNames[func]), name), cell("module", module, module)];
}
