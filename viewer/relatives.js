// A function's source lines, callers and callees.
import { CallTree, NONE } from "./call_tree.js";
import { Profile } from "./profile.js";
import { Weights } from "./selection.js";

/** The nodes that have one line, caller or callee in common. */
export class Tally {
  /** @param {number} key */
  constructor(key) {
    this.key = key;
    /** @type {number[]} */
    this.nodes = [];
    /** @type {number[]} Those that lie under no other, so that recursion counts once. */
    this.outermost = [];
    /** The position in preorder that follows all that lies under those. */
    this.countedUntil = 0;
  }

  /** @param {Weights} weights */
  self({ self }) {
    return this.nodes.reduce((sum, node) => sum + self[node], 0);
  }

  /** @param {Weights} weights */
  total({ total }) {
    return this.outermost.reduce((sum, node) => sum + total[node], 0);
  }
}

/** A function's nodes and their children, in preorder. @param {CallTree} tree @param {number} func */
function nodesAround({ functionOf, order }, func) {
  /** @type {number[]} */
  const positions = [];
  for (let node = functionOf.indexOf(func); node >= 0; node = functionOf.indexOf(func, node + 1)) {
    positions.push(order.position[node]);
    order.visitChildren(node, (child) => {
      if (functionOf[child] !== func) positions.push(order.position[child]);
    });
  }
  return Int32Array.from(positions)
    .sort()
    .map((at) => order.preorder[at]);
}

/**
 * The key of a caller or a callee is its function.
 * @param {Profile} profile @param {CallTree} tree @param {number} func
 */
export function findRelatives({ tables }, tree, func) {
  const { parent, functionOf, frame } = tree;
  const { position, subtreeEnd } = tree.order;
  /** @type {Map<number, Tally>[]} */
  const [lines, callers, callees] = [new Map(), new Map(), new Map()];
  /** @param {Map<number, Tally>} tallies @param {number} key @param {number} node */
  function add(tallies, key, node) {
    const tally = tallies.get(key) ?? new Tally(key);
    tallies.set(key, tally);
    tally.nodes.push(node);
    if (position[node] < tally.countedUntil) return;
    tally.outermost.push(node);
    tally.countedUntil = subtreeEnd[node];
  }
  for (const node of nodesAround(tree, func)) {
    const caller = parent[node] === NONE ? NONE : functionOf[parent[node]];
    if (caller === func) add(callees, functionOf[node], node);
    if (functionOf[node] !== func) continue;
    if (caller !== NONE) add(callers, caller, node);
    const file = tables.functionFile[tables.frameFunction[frame[node]]];
    add(lines, file * 2 ** 32 + tables.frameLine[frame[node]], node);
  }
  return {
    source: [...lines.values()],
    callers: [...callers.values()],
    callees: [...callees.values()],
  };
}
