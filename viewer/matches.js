// Where in a graph the functions that a search found lie.
import { Box, Graph } from "./boxes.js";
import { NONE } from "./call_tree.js";

export const MOST_STEPS = 1000;
/** Ends the walk in a recursion, which can have a million boxes of one weight. */
const MOST_FOUND = 100 * MOST_STEPS;

export class Matches {
  /** @param {Graph} graph @param {Uint8Array} flags by function */
  constructor(graph, flags) {
    const { tree, selection } = graph;
    this.graph = graph;
    this.flags = flags;
    const isCovered = tree.atOrUnder(flags);
    /** By node: whether the graph has a match there or further on. */
    this.leadsToMatch = graph.isInverted ? isCovered : this.atOrAbove();
    /** Of the stacks that hold a match. */
    this.weight = selection.weights.selfOf(isCovered);
    /** @type {Box[] | null} */
    this.knownBoxes = null;
  }

  atOrAbove() {
    const { size, parent, functionOf } = this.graph.tree;
    const { total } = this.graph.selection.weights;
    const found = new Uint8Array(size);
    for (let node = size; node--; ) {
      if (total[node]) found[node] |= this.flags[functionOf[node]];
      if (parent[node] !== NONE) found[parent[node]] |= found[node];
    }
    return found;
  }

  /** Whether it is a match, or has one under it. @param {Box} box */
  lieWithin({ members }) {
    for (let i = 0; i < members.length; i += 2) if (this.leadsToMatch[members[i]]) return true;
    return false;
  }

  /** The heaviest boxes that match, in order. */
  get boxes() {
    if (this.knownBoxes) return this.knownBoxes;
    const found = [];
    // Each round goes only into boxes above a weight, so that most of a large graph is never split.
    let later = [this.graph.root];
    for (let least = later[0].weight; later.length && found.length < MOST_STEPS; least /= 2) {
      const pending = later.filter((box) => box.weight >= least);
      later = later.filter((box) => box.weight < least);
      for (let box; found.length < MOST_FOUND && (box = pending.pop()); ) {
        if (this.flags[box.func]) found.push(box);
        for (const child of box.children)
          if (this.lieWithin(child)) (child.weight < least ? later : pending).push(child);
      }
    }
    found.sort((a, b) => b.weight - a.weight || a.start - b.start || a.depth - b.depth);
    return (this.knownBoxes = found.slice(0, MOST_STEPS));
  }
}
