// A box of the flame graph, in words.
import { Box } from "./boxes.js";
import { amount, counted, percent, signed } from "./format.js";
import { JIT, KERNEL, THREAD_STATES } from "./profile.js";
import { Weights } from "./selection.js";
import { changeOf } from "./view.js";

/** @typedef {import("./view.js").View} View */

/** @param {number} weight @param {Weights} weights @param {string} unit */
const amountAndShare = (weight, { sum }, unit) =>
  `${amount(weight, unit)}, ${percent(weight, sum)}`;

/** @param {import("./view.js").Difference} difference @param {number} change @param {(weight: number) => string} write */
export const changeText = ({ isByShare }, change, write) =>
  signed(change, (size) => (isByShare ? percent(size, 1) : write(size)));

/** @param {View} view @param {Box} box */
function weightFacts({ selection, difference }, box) {
  const { unit, weights, stateWeights } = selection;
  if (difference) {
    const change = changeOf(difference, (side) => box.weightIn(side));
    return [
      changeText(difference, change, (size) => amount(size, unit)),
      `old ${amountAndShare(box.weightIn(difference.old), difference.old, unit)}`,
      `new ${amountAndShare(box.weightIn(difference.new), difference.new, unit)}`,
    ];
  }
  const states = stateWeights.flatMap((part, state) => {
    const weight = box.weightIn(part);
    return weight ? [`${percent(weight, box.weight)} ${THREAD_STATES[state]}`] : [];
  });
  return [amountAndShare(box.weight, weights, unit), ...states];
}

/** @param {View} view @param {Box} box */
export function describeBox(view, box) {
  const func = view.profile.functions[box.func];
  const facts = weightFacts(view, box);
  if (func?.module) facts.push(func.module);
  if (func?.category === KERNEL) facts.push("kernel");
  if (func?.category === JIT) facts.push("JIT");
  for (const [trait, weight] of Object.entries(box.traits))
    if (weight) facts.push(weight < box.weight ? `${percent(weight, box.weight)} ${trait}` : trait);
  return { name: func?.name ?? "all", facts: facts.join(" · ") };
}

/** @param {View} view @param {Box[]} crowd */
export function describeCrowd({ selection }, crowd) {
  const weight = crowd[crowd.length - 1].end - crowd[0].start;
  return {
    name: `${counted(crowd.length, "frame")} too narrow to draw`,
    facts: `${amountAndShare(weight, selection.weights, selection.unit)} · click to spread out`,
  };
}
