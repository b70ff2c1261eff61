// A tree of calls.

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
    /** @type {TreeOrder | null} */
    this.knownOrder = null;
  }

  /** Found on first use, as a tree that only serves to make another needs none. */
  get order() {
    return (this.knownOrder ??= new TreeOrder(this));
  }

  /** Flags the nodes that are one of these functions, or lie under one. @param {Uint8Array} flags */
  atOrUnder(flags) {
    const { parent, functionOf } = this;
    const found = new Uint8Array(this.size);
    for (let node = 0; node < found.length; node++)
      found[node] = flags[functionOf[node]] | (parent[node] === NONE ? 0 : found[parent[node]]);
    return found;
  }
}

/** A tree's nodes in preorder: each is followed by all that lie under it. */
class TreeOrder {
  /** @param {CallTree} tree */
  constructor(tree) {
    this.preorder = new Int32Array(tree.size);
    this.position = new Int32Array(tree.size);
    /** For each node, the position that follows all that lie under it. */
    this.subtreeEnd = new Int32Array(tree.size);
    /** The nearest caller that is the same function, so that recursion counts once. */
    this.sameAbove = new Int32Array(tree.size);
    this.place(tree.parent, subtreeSizes(tree.parent));
    this.findRecursion(tree);
  }

  /** @param {Int32Array} parent @param {Int32Array} sizes */
  place(parent, sizes) {
    const { preorder, position, subtreeEnd } = this;
    // A node's end begins just after it, and grows as each of its children is placed.
    for (let node = 0, rootsEnd = 0; node < parent.length; node++) {
      const at = parent[node] === NONE ? rootsEnd : subtreeEnd[parent[node]];
      if (parent[node] === NONE) rootsEnd += sizes[node];
      else subtreeEnd[parent[node]] += sizes[node];
      preorder[at] = node;
      position[node] = at;
      subtreeEnd[node] = at + 1;
    }
  }

  /** @param {CallTree} tree */
  findRecursion({ functionOf, functionCount }) {
    const { preorder, subtreeEnd, sameAbove } = this;
    const latest = new Int32Array(functionCount).fill(NONE);
    for (let at = 0; at < preorder.length; at++) {
      const node = preorder[at];
      let above = latest[functionOf[node]];
      while (above !== NONE && subtreeEnd[above] <= at) above = sameAbove[above];
      sameAbove[node] = above;
      latest[functionOf[node]] = node;
    }
  }

  /** @param {number} node or NONE for the roots @param {(child: number) => void} visit */
  visitChildren(node, visit) {
    const { preorder, position, subtreeEnd } = this;
    const end = node === NONE ? preorder.length : subtreeEnd[node];
    for (let at = node === NONE ? 0 : position[node] + 1; at < end; at = subtreeEnd[preorder[at]])
      visit(preorder[at]);
  }
}

/** Each node counts itself too. @param {Int32Array} parent */
function subtreeSizes(parent) {
  const sizes = new Int32Array(parent.length).fill(1);
  for (let node = parent.length; node--; )
    if (parent[node] !== NONE) sizes[parent[node]] += sizes[node];
  return sizes;
}
