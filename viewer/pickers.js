// The pickers of a program and of a thread. Each lists what the rest of the selection has.
import { NONE } from "./call_tree.js";
import { element } from "./dom.js";
import { counted, grouped, percent } from "./format.js";
import { Store } from "./store.js";

/** @typedef {{id: number, name: string, weight: number}} Choice */

/** The rest are made only when the picker is reached for, as a browser is slow to make so many. */
const MOST_EAGER_OPTIONS = 2000;

class Picker {
  /** @param {string} id @param {string} noun @param {(id: number) => void} onPick */
  constructor(id, noun, onPick) {
    this.select = /** @type {HTMLSelectElement} */ (element(id));
    this.noun = noun;
    this.complete = () => {};
    this.select.addEventListener("change", () => onPick(Number(this.select.value)));
    for (const type of ["focus", "pointerdown"])
      this.select.addEventListener(type, () => this.complete());
  }

  /** @param {Choice[]} choices @param {number} chosen which is listed even if it weighs nothing */
  show(
    choices,
    chosen,
    most = document.activeElement === this.select ? Infinity : MOST_EAGER_OPTIONS,
  ) {
    const sum = choices.reduce((sum, { weight }) => sum + weight, 0);
    const present = choices.filter(({ weight }) => weight).length;
    const listed = choices.filter(({ id, weight }) => weight || id === chosen);
    listed.sort((a, b) => b.weight - a.weight);
    const made = listed.filter(({ id }, index) => index < most || id === chosen);
    const options = new DocumentFragment();
    options.append(new Option(`All ${this.noun}s (${grouped(present)})`, String(NONE)));
    for (const { id, name, weight } of made)
      options.append(new Option(`${name} (${percent(weight, sum)})`, String(id)));
    const more = listed.length - made.length;
    if (more)
      options.append(new Option(`and ${counted(more, `other ${this.noun}`)}`, String(NONE)));
    this.complete = more ? () => this.show(choices, chosen, Infinity) : () => {};
    this.select.replaceChildren(options);
    this.select.value = String(chosen);
  }
}

/** Heaviest first. @param {import("./selection.js").Selection} selection @returns {Choice[]} */
export function weighPrograms({ profile, threadWeights }) {
  const weights = new Map(profile.programs.map((id) => [id, 0]));
  profile.threadProgram.forEach((id, i) =>
    weights.set(id, (weights.get(id) ?? 0) + threadWeights[i]),
  );
  return [...weights]
    .map(([id, weight]) => ({ id, name: profile.functions[id].name, weight }))
    .sort((a, b) => b.weight - a.weight);
}

export class Pickers {
  /** @param {Store} store */
  constructor(store) {
    this.programs = new Picker("programs", "program", (program) =>
      store.update({ program, thread: NONE }),
    );
    this.threads = new Picker("threads", "thread", (thread) => store.update({ thread }));
  }

  /** @param {import("./view.js").View} view */
  show({ profile, selection, state }) {
    const threads = profile.threads
      .map((func, id) => ({
        id,
        name: profile.functions[func].name,
        weight: selection.threadWeights[id],
      }))
      .filter(
        ({ id }) =>
          [NONE, profile.threadProgram[id]].includes(state.program) || id === state.thread,
      );
    this.threads.show(threads, state.thread);
    this.programs.show(weighPrograms(selection), state.program);
    this.programs.select.hidden = profile.programs.length < 2;
    this.threads.select.hidden = profile.isDifference;
  }
}
