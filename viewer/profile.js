// The profile that src/export/html.c puts in the page, and what follows from it once and for all.

/**
 * @typedef {"frameFunction" | "frameLine" | "frameDepth" | "frameText" | "functionName"
 *   | "functionFile" | "functionCategory" | "functionBinary" | "threadName" | "threadId"} Column
 * @typedef {"nodeParentDistance" | "nodeFrame" | "nodeTrust" | "sampleTimeStep" | "sampleWeight"
 *   | "sampleThread" | "sampleNode" | "sampleEnd"} PackedColumn
 * @typedef {Record<Column, number[]> & {packed: Record<PackedColumn, string>, strings: string[],
 *   endNames: string[], event: string, unit: string, lost: number}} Tables
 * @typedef {{name: string, module: string, category: number}} Func
 */

export const NONE = -1;
export const [KERNEL, JIT, MARKER] = [1, 2, 3];
export const [GUESSED, JOINED] = [1, 2];
export const [END_JOINED, END_UNKNOWN, END_ROOT, END_NO_USER_STACK] = [-1, 0, 1, 9];

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/**
 * Undoes PACKED_COLUMN of src/export/html.c.
 * @template {Int32Array | Float64Array} T
 * @param {string} text @param {new (length: number) => T} Type
 */
function unpack(text, Type) {
  const codes = new TextEncoder().encode(text);
  const numbers = new Float64Array(codes.length);
  for (let at = 0, count = 0, number = 0, scale = 1; at < codes.length; at++) {
    const code = codes[at];
    if (code < 93) {
      number += (code === 67 ? 25 : code - 35) * scale;
      scale *= 32;
    } else {
      numbers[count++] = number + (code - 93) * scale;
      number = 0;
      scale = 1;
    }
  }
  const column = new Type(numbers[0]);
  for (let row = 0, at = 1; row < column.length; ) {
    const number = numbers[at++];
    const value = Math.floor(number / 4) * (number & 2 ? -1 : 1);
    for (let repeats = number & 1 ? numbers[at++] : 1; repeats--; ) column[row++] = value;
  }
  return column;
}

export class Profile {
  /** @param {Tables} tables */
  constructor(tables) {
    const { packed } = (this.tables = tables);
    this.weights = unpack(packed.sampleWeight, Float64Array);
    this.sampleThread = unpack(packed.sampleThread, Int32Array);
    this.sampleNode = unpack(packed.sampleNode, Int32Array);
    this.sampleEnd = unpack(packed.sampleEnd, Int32Array);
    this.nodeFrame = unpack(packed.nodeFrame, Int32Array);
    this.nodeTrust = unpack(packed.nodeTrust, Int32Array);
    /** In microseconds from the first sample. */
    this.times = unpack(packed.sampleTimeStep, Float64Array);
    let [time, latest] = [0, 0];
    for (let i = 0; i < this.times.length; i++)
      latest = Math.max(latest, (this.times[i] = time += this.times[i]));
    this.duration = latest + 1;

    /** @type {Func[]} The tables have a function for each file; here those are one. */
    this.functions = [];
    const merged = this.mergeFunctions();
    const count = this.nodeFrame.length;
    this.parent = unpack(packed.nodeParentDistance, Int32Array);
    this.functionOf = new Int32Array(count);
    this.firstChild = new Int32Array(count).fill(NONE);
    this.nextSibling = new Int32Array(count);
    this.firstRoot = NONE;
    for (let node = 0; node < count; node++) {
      const parent = (this.parent[node] = node - this.parent[node]);
      this.functionOf[node] = merged[tables.frameFunction[this.nodeFrame[node]]];
      this.nextSibling[node] = parent === NONE ? this.firstRoot : this.firstChild[parent];
      if (parent === NONE) this.firstRoot = node;
      else this.firstChild[parent] = node;
    }
    /** The nodes, each followed by all that lie under it. */
    this.preorder = new Int32Array(count);
    /** For each node, the position in that order that follows all of those. */
    this.subtreeEnd = new Int32Array(count);
    /** The nearest caller that is the same function, so that recursion counts once. */
    this.sameAbove = this.walkTree();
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

  /** Fills in `preorder` and `subtreeEnd`, and returns `sameAbove`. */
  walkTree() {
    const sameAbove = new Int32Array(this.parent.length);
    const innermost = new Int32Array(this.functions.length).fill(NONE);
    for (let node = this.firstRoot, position = 0; node !== NONE; ) {
      this.preorder[position++] = node;
      sameAbove[node] = innermost[this.functionOf[node]];
      innermost[this.functionOf[node]] = node;
      let next = this.firstChild[node];
      for (; next === NONE && node !== NONE; node = this.parent[node]) {
        innermost[this.functionOf[node]] = sameAbove[node];
        this.subtreeEnd[node] = position;
        next = this.nextSibling[node];
      }
      node = next;
    }
    return sameAbove;
  }

  /** @param {number} node */
  isInlined(node) {
    return this.tables.frameDepth[this.nodeFrame[node]] > 0;
  }
}
