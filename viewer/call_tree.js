// A tree of calls, and the trees that hiding functions and grouping threads make of it.

export const NONE = -1;

/**
 * @typedef {object} Nodes A node comes after its parent.
 * @property {Int32Array} parent
 * @property {Int32Array} functionOf
 * @property {Int32Array} frame
 * @property {Int8Array} trust
 * @property {Int32Array | null} groupOf The program or thread, as a function.
 */

export class CallTree {
  /** @param {Nodes} nodes @param {Int32Array} sampleNode @param {number} functionCount */
  constructor({ parent, functionOf, frame, trust, groupOf }, sampleNode, functionCount) {
    this.size = parent.length;
    this.parent = parent;
    this.functionOf = functionOf;
    this.frame = frame;
    this.trust = trust;
    this.groupOf = groupOf;
    this.sampleNode = sampleNode;
    this.functionCount = functionCount;
    this.firstChild = new Int32Array(this.size).fill(NONE);
    this.nextSibling = new Int32Array(this.size);
    this.firstRoot = this.linkChildren();
    /** The nodes, each followed by all that lie under it. */
    this.preorder = new Int32Array(this.size);
    /** For each node, the position in that order that follows all of those. */
    this.subtreeEnd = new Int32Array(this.size);
    /** The nearest caller that is the same function, so that recursion counts once. */
    this.sameAbove = new Int32Array(this.size);
    this.walk();
  }

  /** Returns the first root. */
  linkChildren() {
    const { parent, firstChild, nextSibling } = this;
    let firstRoot = NONE;
    for (let node = 0; node < parent.length; node++) {
      nextSibling[node] = parent[node] === NONE ? firstRoot : firstChild[parent[node]];
      if (parent[node] === NONE) firstRoot = node;
      else firstChild[parent[node]] = node;
    }
    return firstRoot;
  }

  walk() {
    const { parent, functionOf, firstChild, nextSibling, preorder, subtreeEnd, sameAbove } = this;
    const innermost = new Int32Array(this.functionCount).fill(NONE);
    for (let node = this.firstRoot, position = 0; node !== NONE; ) {
      preorder[position++] = node;
      sameAbove[node] = innermost[functionOf[node]];
      innermost[functionOf[node]] = node;
      let next = firstChild[node];
      for (; next === NONE && node !== NONE; node = parent[node]) {
        innermost[functionOf[node]] = sameAbove[node];
        subtreeEnd[node] = position;
        next = nextSibling[node];
      }
      node = next;
    }
  }

  /** Flags the nodes that are one of these functions, or lie under one. @param {Uint8Array} flags */
  atOrUnder(flags) {
    const { parent, functionOf } = this;
    const found = new Uint8Array(this.size);
    for (let node = 0; node < found.length; node++)
      found[node] = flags[functionOf[node]] | (parent[node] === NONE ? 0 : found[parent[node]]);
    return found;
  }

  /**
   * A tree in which the callees of hidden functions hang from their callers.
   * @param {number[]} hidden @param {number} standIn for a stack of which nothing is left
   */
  without(hidden, standIn) {
    const isHidden = new Set(hidden);
    const builder = new TreeBuilder(this);
    const copies = new Int32Array(this.size);
    for (let node = 0; node < this.size; node++) {
      const above = this.parent[node] === NONE ? NONE : copies[this.parent[node]];
      copies[node] = isHidden.has(this.functionOf[node]) ? above : builder.copy(node, above);
    }
    const emptyStack = builder.copy(NONE, NONE);
    const sampleNode = this.sampleNode.map((node) =>
      copies[node] === NONE ? emptyStack : copies[node],
    );
    return builder.finish(sampleNode, null, standIn);
  }

  /** A tree in which no two groups share a node. @param {Int32Array} sampleGroup */
  groupedBy(sampleGroup) {
    const builder = new TreeBuilder(this);
    const sampleNode = new Int32Array(sampleGroup.length);
    const copies = new Int32Array(this.size);
    const lastCopiedFor = new Int32Array(this.size).fill(NONE);
    /** @type {number[]} */
    const groupOf = [];
    /** @type {number[]} */
    const missing = [];
    for (const sample of orderedByKey(sampleGroup, this.functionCount)) {
      const group = sampleGroup[sample];
      let node = this.sampleNode[sample];
      for (; node !== NONE && lastCopiedFor[node] !== group; node = this.parent[node])
        missing.push(node);
      let copy = node === NONE ? NONE : copies[node];
      while (missing.length) {
        node = /** @type {number} */ (missing.pop());
        copy = copies[node] = builder.copy(node, copy);
        groupOf.push((lastCopiedFor[node] = group));
      }
      sampleNode[sample] = copy;
    }
    return builder.finish(sampleNode, Int32Array.from(groupOf), NONE);
  }
}

/** Makes a tree from copies of another's nodes. */
class TreeBuilder {
  /** @param {CallTree} original */
  constructor(original) {
    this.original = original;
    /** @type {number[]} */
    this.sources = [];
    /** @type {number[]} */
    this.parents = [];
  }

  /** @param {number} source NONE for the stand-in @param {number} parent in the new tree */
  copy(source, parent) {
    this.parents.push(parent);
    return this.sources.push(source) - 1;
  }

  /** @param {Int32Array} sampleNode @param {Int32Array | null} groupOf @param {number} standIn */
  finish(sampleNode, groupOf, standIn) {
    const { original } = this;
    const sources = Int32Array.from(this.sources);
    const nodes = {
      parent: Int32Array.from(this.parents),
      functionOf: sources.map((node) => (node === NONE ? standIn : original.functionOf[node])),
      frame: sources.map((node) => (node === NONE ? NONE : original.frame[node])),
      trust: new Int8Array(sources.map((node) => (node === NONE ? 0 : original.trust[node]))),
      groupOf,
    };
    return new CallTree(nodes, sampleNode, original.functionCount);
  }
}

/** The indexes of the keys, by a counting sort. @param {Int32Array} keys @param {number} keyCount */
function orderedByKey(keys, keyCount) {
  const starts = new Int32Array(keyCount + 1);
  for (let i = 0; i < keys.length; i++) starts[keys[i] + 1]++;
  for (let key = 1; key < keyCount; key++) starts[key] += starts[key - 1];
  const order = new Int32Array(keys.length);
  for (let i = 0; i < keys.length; i++) order[starts[keys[i]]++] = i;
  return order;
}
