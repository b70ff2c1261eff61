// The trees that hiding functions and grouping threads make of a tree of calls.
import { CallTree, NONE } from "./call_tree.js";

/**
 * A tree in which the callees of hidden functions hang from their callers.
 * @param {CallTree} tree @param {number[]} hidden @param {number} standIn for a stack of which nothing is left
 */
export function withoutFunctions(tree, hidden, standIn) {
  const { size, parent, functionOf } = tree;
  const isHidden = new Uint8Array(tree.functionCount);
  for (const func of hidden) isHidden[func] = 1;
  const builder = new TreeBuilder(tree);
  const emptyStack = builder.add(NONE, NONE);
  const copies = new Int32Array(size);
  for (let node = 0; node < size; node++) {
    const above = parent[node] === NONE ? NONE : copies[parent[node]];
    copies[node] = isHidden[functionOf[node]] ? above : builder.add(node, above);
  }
  const sampleNode = tree.sampleNode.slice();
  for (let i = 0; i < sampleNode.length; i++)
    sampleNode[i] = copies[sampleNode[i]] === NONE ? emptyStack : copies[sampleNode[i]];
  return new CallTree(builder.finish(standIn), sampleNode, tree.functionCount);
}

/** A tree in which no two groups share a node. @param {CallTree} tree @param {Int32Array} sampleGroup */
export function groupedBy(tree, sampleGroup) {
  const { size, parent } = tree;
  const builder = new TreeBuilder(tree);
  const sampleNode = tree.sampleNode.slice();
  const order = orderedByKey(sampleGroup, tree.functionCount);
  const copies = new Int32Array(size).fill(NONE);
  const missing = new Int32Array(size);
  /** @type {[group: number, firstNode: number][]} */
  const starts = [];
  for (let i = 0, group = NONE, first = 0; i < order.length; i++) {
    if (sampleGroup[order[i]] !== group)
      starts.push([(group = sampleGroup[order[i]]), (first = builder.size)]);
    let node = sampleNode[order[i]];
    let count = 0;
    for (; node !== NONE && copies[node] < first; node = parent[node]) missing[count++] = node;
    let copy = node === NONE ? NONE : copies[node];
    while (count--) copy = copies[missing[count]] = builder.add(missing[count], copy);
    sampleNode[order[i]] = copy;
  }
  const groupOf = new Int32Array(builder.size);
  starts.forEach(([group, first], i) => groupOf.fill(group, first, starts[i + 1]?.[1]));
  return new CallTree({ ...builder.finish(NONE), groupOf }, sampleNode, tree.functionCount);
}

/** Makes a tree from copies of another's nodes. */
class TreeBuilder {
  /** @param {CallTree} original */
  constructor(original) {
    this.original = original;
    this.size = 0;
    /** For each node, the one that it copies, and then its parent. */
    this.pairs = new Int32Array(2 * original.size + 2);
  }

  /** @param {number} source NONE for the stand-in @param {number} parent in the new tree */
  add(source, parent) {
    if (2 * this.size === this.pairs.length) {
      const larger = new Int32Array(2 * this.pairs.length);
      larger.set(this.pairs);
      this.pairs = larger;
    }
    this.pairs[2 * this.size] = source;
    this.pairs[2 * this.size + 1] = parent;
    return this.size++;
  }

  /** @param {number} standIn @returns {import("./call_tree.js").Nodes} */
  finish(standIn) {
    const { original, size, pairs } = this;
    const [parent, functionOf, frame] = [0, 0, 0].map(() => new Int32Array(size));
    const trust = new Int8Array(size);
    for (let node = 0; node < size; node++) {
      const source = pairs[2 * node];
      parent[node] = pairs[2 * node + 1];
      functionOf[node] = source === NONE ? standIn : original.functionOf[source];
      frame[node] = source === NONE ? NONE : original.frame[source];
      trust[node] = source === NONE ? 0 : original.trust[source];
    }
    return { parent, functionOf, frame, trust, groupOf: null };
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
