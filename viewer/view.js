// What follows from the state. Every panel is drawn from one of these, and from nothing else.
import { Box, Graph } from "./boxes.js";
import { CallTree, NONE } from "./call_tree.js";
import { Matches } from "./matches.js";
import { MARKER, NEW, OLD, Profile } from "./profile.js";
import { groupedBy, withoutFunctions } from "./reshape.js";
import { Selection, Weights } from "./selection.js";

/**
 * @typedef {{old: Weights, new: Weights, isByShare: boolean}} Difference
 * @typedef {object} View
 * @property {Profile} profile
 * @property {import("./state.js").State} state
 * @property {Selection} selection
 * @property {Difference | null} difference
 * @property {Graph} graph
 * @property {Box} zoomed
 * @property {Box[]} slice The children of that box that fill the width, or empty if it does.
 * @property {Box} cursor
 * @property {import("./search.js").Found} found
 * @property {Matches | null} matches
 * @property {number[]} listed The functions of the table, hottest first.
 * @property {number} func The chosen function, or else the hottest.
 * @property {boolean} isDark
 */

/** Keeps a result until one of its inputs changes. Arrays of numbers are compared by content. */
export class Memo {
  constructor() {
    /** @type {Map<string, {inputs: unknown[], result: any}>} */
    this.known = new Map();
  }

  /** @template T @param {string} name @param {unknown[]} given @param {() => T} compute @returns {T} */
  get(name, given, compute) {
    const inputs = given.map((input) => (Array.isArray(input) ? input.join() : input));
    const known = this.known.get(name);
    if (known?.inputs.every((input, i) => input === inputs[i])) return known.result;
    const result = compute();
    this.known.set(name, { inputs, result });
    return result;
  }
}

/** New less old, or the same of their shares. @param {Difference} difference @param {(weights: Weights) => number} measure */
export function changeOf(difference, measure) {
  /** @param {Weights} weights */
  const scaled = (weights) => measure(weights) / ((difference.isByShare && weights.sum) || 1);
  return scaled(difference.new) - scaled(difference.old);
}

/** What a row is sorted by: a weight, or the size of its change. @param {Pick<View, "selection" | "difference">} view @param {(weights: Weights) => number} measure */
export const heatOf = ({ selection, difference }, measure) =>
  difference ? Math.abs(changeOf(difference, measure)) : measure(selection.weights);

/** Whether the selection has any of it, in either profile. @param {Pick<View, "selection" | "difference">} view @param {(weights: Weights) => number} measure */
export const isPresent = ({ selection, difference }, measure) =>
  (difference ? measure(difference.old) + measure(difference.new) : measure(selection.weights)) > 0;

/** @param {Selection} selection @param {Difference | null} difference @param {Uint8Array | null} flags */
function listFunctions(selection, difference, flags) {
  const { profile } = selection;
  const view = { selection, difference };
  const listed = [];
  const [self, total] = [0, 0].map(() => new Float64Array(profile.recordedFunctionCount));
  for (let func = 0; func < self.length; func++) {
    if (flags?.[func] === 0) continue;
    // A marker is no function, but one that has weight of its own is needed for the sum.
    const isMarker = profile.functions[func].category === MARKER;
    if (isMarker && !isPresent(view, ({ functionSelf }) => functionSelf[func])) continue;
    if (!isPresent(view, ({ functionTotal }) => functionTotal[func])) continue;
    self[func] = heatOf(view, ({ functionSelf }) => functionSelf[func]);
    total[func] = heatOf(view, ({ functionTotal }) => functionTotal[func]);
    listed.push(func);
  }
  return listed.sort((a, b) => self[b] - self[a] || total[b] - total[a]);
}

export class Deriver {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.memo = new Memo();
  }

  /** @param {View["state"]} state */
  tree({ hide, group }) {
    const { profile, memo } = this;
    const shown = memo.get("shown", [hide], () =>
      hide.length ? withoutFunctions(profile.tree, hide, profile.allHidden) : profile.tree,
    );
    return memo.get("grouped", [shown, group], () => {
      if (group === "none") return shown;
      const groupOf = group === "program" ? profile.threadProgram : profile.threads;
      const sampleGroup = profile.sampleThread.slice();
      for (let i = 0; i < sampleGroup.length; i++) sampleGroup[i] = groupOf[sampleGroup[i]];
      return groupedBy(shown, sampleGroup);
    });
  }

  /** @param {string} name @param {CallTree} tree @param {import("./selection.js").Filter} filter */
  selection(name, tree, filter) {
    const { event, program, thread, states, range, focus } = filter;
    return this.memo.get(
      name,
      [tree, event, program, thread, states, range, focus],
      () => new Selection(this.profile, tree, filter),
    );
  }

  /** @param {View["state"]} state @param {View["found"]} found @param {boolean} prefersDark @returns {View} */
  derive(state, found, prefersDark) {
    const { profile, memo } = this;
    const tree = this.tree(state);
    const sides = (profile.isDifference ? [NEW, OLD] : []).map((event) =>
      this.selection(`side ${event}`, tree, { ...state, event }),
    );
    const selection = sides[state.event] ?? this.selection("selection", tree, state);
    const difference = memo.get("difference", [sides[NEW], state.color], () =>
      sides.length
        ? { new: sides[NEW].weights, old: sides[OLD].weights, isByShare: state.color === "share" }
        : null,
    );
    const graph = memo.get(
      "graph",
      [selection, state.invert],
      () => new Graph(selection, state.invert, state.focus),
    );
    const { flags } = found;
    const matches = memo.get("matches", [graph, flags], () => flags && new Matches(graph, flags));
    const listed = memo.get("listed", [selection, difference, flags], () =>
      listFunctions(selection, difference, flags),
    );
    const zoomed = graph.follow(state.zoom);
    const isSliced = state.slice.length && zoomed.depth === state.zoom.length;
    return {
      profile,
      state,
      selection,
      difference,
      graph,
      zoomed,
      slice: isSliced ? zoomed.children.slice(state.slice[0], state.slice[1] + 1) : [],
      cursor: graph.follow(state.cursor),
      found,
      matches,
      listed,
      func: profile.isRecorded(state.func) ? state.func : (listed[0] ?? NONE),
      isDark: state.theme === "auto" ? prefersDark : state.theme === "dark",
    };
  }
}
