// The samples that the state selects, added up.
import { CallTree, NONE } from "./call_tree.js";
import { END_NO_USER_STACK, END_ROOT, MICROSECOND, Profile, THREAD_STATES } from "./profile.js";

/** @typedef {Pick<import("./state.js").State, "event" | "program" | "thread" | "states" | "range" | "focus">} Filter */

/** As a weight. A sample that weighs nothing still counts as a sample. */
const OUTSIDE = -1;

/** Weights by node and by function. */
export class Weights {
  /** @param {CallTree} tree @param {Float64Array} self */
  constructor({ parent, functionOf, functionCount, order: { sameAbove } }, self) {
    const total = self.slice();
    const functionSelf = new Float64Array(functionCount);
    const functionTotal = new Float64Array(functionCount);
    let sum = 0;
    for (let node = parent.length; node--; ) {
      if (parent[node] === NONE) sum += total[node];
      else total[parent[node]] += total[node];
      functionSelf[functionOf[node]] += self[node];
      if (sameAbove[node] === NONE) functionTotal[functionOf[node]] += total[node];
    }
    this.self = self;
    this.total = total;
    this.functionSelf = functionSelf;
    this.functionTotal = functionTotal;
    this.sum = sum;
  }

  /** @param {Uint8Array} flags by node */
  selfOf(flags) {
    const { self } = this;
    let sum = 0;
    for (let node = 0; node < self.length; node++) sum += flags[node] * self[node];
    return sum;
  }
}

/** For each thread, whether the filter takes it. @param {Profile} profile @param {Filter} filter */
export const takenThreads = ({ threadProgram }, { program, thread }) =>
  Uint8Array.from(threadProgram, (its, id) =>
    Number((program === NONE || program === its) && (thread === NONE || thread === id)),
  );

/**
 * For each sample, whether the filter takes it if its thread and time are right. Null means all.
 * @param {Profile} profile @param {CallTree} tree @param {Filter} filter
 */
export function takenSamples(profile, tree, { event, states, focus }) {
  const { sampleEvent, sampleState, events } = profile;
  if (
    events.length === 1 &&
    THREAD_STATES.every((_, state) => states.includes(state)) &&
    focus === NONE
  )
    return null;
  const stateBits = states.reduce((bits, state) => bits | (1 << state), 0);
  const isInFocus = focus === NONE ? null : tree.atOrUnder(profile.only(focus));
  const taken = new Uint8Array(sampleEvent.length);
  for (let i = 0; i < taken.length; i++)
    if (sampleEvent[i] === event && (stateBits >> sampleState[i]) & 1)
      taken[i] = isInFocus ? isInFocus[tree.sampleNode[i]] : 1;
  return taken;
}

/** The part of each sample's weight that lies in the range. @param {Profile} profile @param {Filter} filter */
function weightsInRange({ times, weights, events }, { event, range }) {
  if (!range.length) return weights;
  const [start, end] = range;
  const { hasSpans } = events[event];
  const parts = new Float64Array(weights.length);
  for (let i = 0; i < parts.length; i++) {
    if (hasSpans) {
      const after = Math.max(times[i] - end, 0) * MICROSECOND;
      const part = Math.min(weights[i], (times[i] - start) * MICROSECOND) - after;
      parts[i] = part > 0 ? part : OUTSIDE;
    } else parts[i] = times[i] < start || times[i] > end ? OUTSIDE : weights[i];
  }
  return parts;
}

export class Selection {
  /** @param {Profile} profile @param {CallTree} tree @param {Filter} filter */
  constructor(profile, tree, filter) {
    this.profile = profile;
    this.tree = tree;
    this.unit = profile.events[filter.event].unit;
    /** Of every thread, as the pickers show those that are not chosen too. */
    this.threadWeights = new Float64Array(profile.threads.length);
    /** Samples, by their thread. */
    this.threadCounts = new Float64Array(profile.threads.length);
    this.threadCuts = new Float64Array(profile.threads.length);
    /** Samples, by the end of their walk plus one. */
    this.ends = new Float64Array(profile.tables.endNames.length + 1);

    const self = new Float64Array(tree.size);
    const stateSelves = profile.hasStates ? THREAD_STATES.map(() => self.slice()) : [];
    this.addSamples(filter, self, stateSelves);
    this.count = this.ends.reduce((sum, count) => sum + count);
    this.weights = new Weights(tree, self);
    this.stateWeights = stateSelves.map((part) => new Weights(tree, part));
  }

  /** @param {Filter} filter @param {Float64Array} self @param {Float64Array[]} stateSelves */
  addSamples(filter, self, stateSelves) {
    const { profile, tree, threadWeights, threadCounts, threadCuts, ends } = this;
    const { sampleThread, sampleState, sampleEnd, hasStates } = profile;
    const { sampleNode } = tree;
    const weights = weightsInRange(profile, filter);
    const isTaken = takenSamples(profile, tree, filter);
    const isThreadTaken = takenThreads(profile, filter);
    for (let i = 0; i < weights.length; i++) {
      const weight = weights[i];
      const thread = sampleThread[i];
      if (weight === OUTSIDE || (isTaken && !isTaken[i])) continue;
      threadWeights[thread] += weight;
      if (!isThreadTaken[thread]) continue;
      self[sampleNode[i]] += weight;
      if (hasStates) stateSelves[sampleState[i]][sampleNode[i]] += weight;
      ends[sampleEnd[i] + 1]++;
      threadCounts[thread]++;
      if (sampleEnd[i] > END_ROOT && sampleEnd[i] !== END_NO_USER_STACK) threadCuts[thread]++;
    }
  }
}
