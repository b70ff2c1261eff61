// The samples of the chosen thread and time, added up.
import { NONE, Profile } from "./profile.js";

/** @typedef {{frame: number, self: number, total: number}} LineTotal */

export class Sums {
  /** @param {Profile} profile @param {number} thread or NONE @param {[number, number]} range */
  constructor(profile, thread, [start, end]) {
    const { tables, times, weights, parent, functionOf, sameAbove } = profile;
    this.profile = profile;
    this.self = new Float64Array(parent.length);
    this.count = 0;
    this.weight = 0;
    /** By the end of the walk, plus one. */
    this.ends = new Float64Array(tables.endNames.length + 1);
    for (let i = 0; i < times.length; i++) {
      if (
        times[i] < start ||
        times[i] > end ||
        (thread !== NONE && profile.sampleThread[i] !== thread)
      )
        continue;
      this.self[profile.sampleNode[i]] += weights[i];
      this.weight += weights[i];
      this.count++;
      this.ends[profile.sampleEnd[i] + 1]++;
    }

    this.total = this.self.slice();
    this.functionSelf = new Float64Array(profile.functions.length);
    this.functionTotal = new Float64Array(profile.functions.length);
    for (let node = parent.length; node--; ) {
      if (parent[node] !== NONE) this.total[parent[node]] += this.total[node];
      this.functionSelf[functionOf[node]] += this.self[node];
      if (sameAbove[node] === NONE) this.functionTotal[functionOf[node]] += this.total[node];
    }
  }

  /** The weight of the stacks that hold any of these functions. @param {Uint8Array} matches */
  weightOf(matches) {
    const { parent, functionOf } = this.profile;
    const isCovered = new Uint8Array(parent.length);
    let weight = 0;
    for (let node = 0; node < parent.length; node++) {
      isCovered[node] =
        matches[functionOf[node]] | (parent[node] === NONE ? 0 : isCovered[parent[node]]);
      weight += isCovered[node] * this.self[node];
    }
    return weight;
  }

  /** A function's source lines, hottest first. @param {number} func */
  linesOf(func) {
    const { profile } = this;
    const { tables, functionOf, preorder, subtreeEnd } = profile;
    /** @param {number} node */
    const placeOf = (node) => {
      const frame = profile.nodeFrame[node];
      return tables.functionFile[tables.frameFunction[frame]] * 2 ** 24 + tables.frameLine[frame];
    };
    /** @type {Map<number, LineTotal>} */
    const lines = new Map();
    /** @type {Map<number, number>} By place: where the calls under its outermost node end. */
    const countedUntil = new Map();
    preorder.forEach((node, position) => {
      if (functionOf[node] !== func || !this.total[node]) return;
      const place = placeOf(node);
      const line = lines.get(place) ?? { frame: profile.nodeFrame[node], self: 0, total: 0 };
      lines.set(place, line);
      line.frame = Math.min(line.frame, profile.nodeFrame[node]);
      line.self += this.self[node];
      if (position < (countedUntil.get(place) ?? 0)) return;
      countedUntil.set(place, subtreeEnd[node]);
      line.total += this.total[node];
    });
    return [...lines.values()].sort((a, b) => b.total - a.total || a.frame - b.frame);
  }
}
