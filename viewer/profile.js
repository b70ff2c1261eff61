// The profile that src/export/html.c puts in the page, and what follows from it once and for all.

/**
 * @typedef {"frameFunction" | "frameLine" | "frameDepth" | "frameText" | "functionName"
 *   | "functionFile" | "functionCategory" | "functionBinary" | "nodeParentDistance" | "nodeFrame"
 *   | "nodeTrust" | "sampleTimeStep" | "sampleWeightStep" | "sampleThread" | "sampleNode"
 *   | "sampleEnd" | "threadName" | "threadId"} Column
 * @typedef {Record<Column, number[]> & {strings: string[], endNames: string[], event: string,
 *   unit: string, lost: number}} Tables
 * @typedef {{name: string, module: string, category: number}} Func
 */

export const NONE = -1;
export const [KERNEL, JIT, MARKER] = [1, 2, 3];
export const [GUESSED, JOINED] = [1, 2];
export const [END_JOINED, END_UNKNOWN, END_ROOT] = [-1, 0, 1];

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {number[]} steps */
function runningSums(steps) {
  const sums = new Float64Array(steps.length);
  for (let i = 0, sum = 0; i < steps.length; i++) sums[i] = sum += steps[i];
  return sums;
}

export class Profile {
  /** @param {Tables} tables */
  constructor(tables) {
    this.tables = tables;
    /** In microseconds from the first sample. */
    this.times = runningSums(tables.sampleTimeStep);
    this.weights = runningSums(tables.sampleWeightStep);
    this.duration = this.times.reduce((most, time) => Math.max(most, time), 0) + 1;

    /** @type {Func[]} The tables have a function for each file; here those are one. */
    this.functions = [];
    const merged = this.mergeFunctions();
    const count = tables.nodeFrame.length;
    this.parent = new Int32Array(count);
    this.functionOf = new Int32Array(count);
    this.firstChild = new Int32Array(count).fill(NONE);
    this.nextSibling = new Int32Array(count);
    this.firstRoot = NONE;
    for (let node = 0; node < count; node++) {
      const parent = (this.parent[node] = node - tables.nodeParentDistance[node]);
      this.functionOf[node] = merged[tables.frameFunction[tables.nodeFrame[node]]];
      this.nextSibling[node] = parent === NONE ? this.firstRoot : this.firstChild[parent];
      if (parent === NONE) this.firstRoot = node;
      else this.firstChild[parent] = node;
    }
    /** The nearest caller that is the same function, so that recursion counts once. */
    this.sameAbove = this.findRecursion();
  }

  mergeFunctions() {
    const { strings, functionName, functionBinary, functionCategory } = this.tables;
    /** @type {Map<number, number>} */
    const known = new Map();
    return functionName.map((name, i) => {
      const key = name * strings.length + functionBinary[i];
      const id = known.get(key) ?? this.functions.length;
      if (id === this.functions.length) {
        known.set(key, id);
        const module = baseName(strings[functionBinary[i]]);
        this.functions.push({ name: strings[name], module, category: functionCategory[i] });
      }
      return id;
    });
  }

  findRecursion() {
    const sameAbove = new Int32Array(this.parent.length);
    const innermost = new Int32Array(this.functions.length).fill(NONE);
    for (let node = this.firstRoot; node !== NONE; ) {
      sameAbove[node] = innermost[this.functionOf[node]];
      innermost[this.functionOf[node]] = node;
      let next = this.firstChild[node];
      for (; next === NONE && node !== NONE; node = this.parent[node]) {
        innermost[this.functionOf[node]] = sameAbove[node];
        next = this.nextSibling[node];
      }
      node = next;
    }
    return sameAbove;
  }

  /** @param {number} node */
  isInlined(node) {
    return this.tables.frameDepth[this.tables.nodeFrame[node]] > 0;
  }
}
