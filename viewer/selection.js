// The samples that the state selects, added up.
import { CallTree, NONE } from "./call_tree.js";
import { END_NO_USER_STACK, END_ROOT, MICROSECOND, Profile, THREAD_STATES } from "./profile.js";

/** @typedef {Pick<import("./state.js").State, "event" | "program" | "thread" | "states" | "range" | "focus">} Filter */

/** Weights by node and by function. */
export class Weights {
  /** @param {CallTree} tree @param {Float64Array} self */
  constructor({ parent, functionOf, sameAbove, functionCount }, self) {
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

/** Decides which samples a filter takes, whatever their time. */
export class Sieve {
  /** @param {Profile} profile @param {CallTree} tree @param {Filter} filter */
  constructor(profile, tree, { event, program, thread, states, focus }) {
    this.profile = profile;
    this.sampleNode = tree.sampleNode;
    this.event = event;
    this.stateBits = states.reduce((bits, state) => bits | (1 << state), 0);
    this.isInFocus = focus === NONE ? null : tree.atOrUnder(profile.only(focus));
    this.isThreadTaken = Uint8Array.from(profile.threadProgram, (its, id) =>
      Number((program === NONE || program === its) && (thread === NONE || thread === id)),
    );
  }

  /** Whether it would be taken if its thread were. @param {number} sample */
  takesKindOf(sample) {
    return (
      this.profile.sampleEvent[sample] === this.event &&
      (this.stateBits >> this.profile.sampleState[sample]) & 1 &&
      (!this.isInFocus || this.isInFocus[this.sampleNode[sample]])
    );
  }

  /** @param {number} sample */
  takesThreadOf(sample) {
    return this.isThreadTaken[this.profile.sampleThread[sample]];
  }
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
    const { times, weights, sampleThread, sampleState, sampleEnd, events } = this.profile;
    const { threadWeights, threadCounts, threadCuts, ends } = this;
    const { sampleNode } = this.tree;
    const sieve = new Sieve(this.profile, this.tree, filter);
    const [start = -Infinity, end = Infinity] = filter.range;
    const clipsSpans = events[filter.event].hasSpans && filter.range.length > 0;
    for (let i = 0; i < times.length; i++) {
      let weight = weights[i];
      if (clipsSpans) {
        const after = Math.max(times[i] - end, 0) * MICROSECOND;
        weight = Math.min(weight, (times[i] - start) * MICROSECOND) - after;
        if (weight <= 0) continue;
      } else if (times[i] < start || times[i] > end) continue;
      if (!sieve.takesKindOf(i)) continue;
      threadWeights[sampleThread[i]] += weight;
      if (!sieve.takesThreadOf(i)) continue;
      self[sampleNode[i]] += weight;
      if (stateSelves.length) stateSelves[sampleState[i]][sampleNode[i]] += weight;
      ends[sampleEnd[i] + 1]++;
      threadCounts[sampleThread[i]]++;
      if (isCut(sampleEnd[i])) threadCuts[sampleThread[i]]++;
    }
  }
}

/** @param {number} end */
export const isCut = (end) => end > END_ROOT && end !== END_NO_USER_STACK;
