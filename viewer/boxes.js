// The flame graph's boxes. Each stands for nodes of one function, and is split only when it is shown.
import { NONE } from "./call_tree.js";
import { GROUP, GUESSED, JOINED } from "./profile.js";
import { Selection, Weights } from "./selection.js";

/** @typedef {(node: number, origin: number) => void} Visitor */

export class Graph {
  /** @param {Selection} selection @param {boolean} isInverted @param {number} focus or NONE */
  constructor(selection, isInverted, focus) {
    this.selection = selection;
    this.profile = selection.profile;
    this.tree = selection.tree;
    this.isInverted = isInverted;
    this.focus = focus;
    /** @type {"self" | "total"} Which weight of its origin a member of a box brings. */
    this.measure = isInverted && focus === NONE ? "self" : "total";
    /** @type {Box} */
    this.root = new Box(this, null, NONE);
    this.visitStarts((node) => this.root.add(node, node));
  }

  /** The nodes of the first row of functions. @param {(node: number) => void} visit */
  visitStarts(visit) {
    const { size, functionOf, order } = this.tree;
    const { self } = this.selection.weights;
    if (this.focus !== NONE) {
      for (let node = 0; node < size; node++)
        if (functionOf[node] === this.focus && order.sameAbove[node] === NONE) visit(node);
    } else if (this.isInverted) {
      // In a difference, a box also needs the nodes that only the other profile has.
      for (let node = 0; node < size; node++)
        if (self[node] || this.profile.isDifference) visit(node);
    } else {
      order.visitChildren(NONE, visit);
    }
  }

  /** The box that lies furthest along a path of functions. @param {number[]} path */
  follow(path) {
    let found = this.root;
    for (const func of path) {
      const child = found.children.find((box) => box.func === func);
      if (!child) break;
      found = child;
    }
    return found;
  }
}

export class Box {
  /** @param {Graph} graph @param {Box | null} parent @param {number} func */
  constructor(graph, parent, func) {
    this.graph = graph;
    this.parent = parent;
    this.func = func;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** Where it begins, in weight. */
    this.start = 0;
    this.weight = 0;
    /** @type {number[]} Each node, and then its origin: the node whose weight it brings. */
    this.members = [];
    /** @type {Box[] | null} */
    this.knownChildren = null;
    /** @type {{inlined: number, guessed: number, joined: number} | null} */
    this.knownTraits = null;
  }

  /** The root, a program or a thread: its members are not its own, but its children's. */
  get isHeading() {
    return !this.parent || this.graph.profile.functions[this.func].category === GROUP;
  }

  get end() {
    return this.start + this.weight;
  }

  get path() {
    const path = [];
    for (let box = /** @type {Box} */ (this); box.parent; box = box.parent) path.push(box.func);
    return path.reverse();
  }

  /** @type {Visitor} */
  add(node, origin) {
    this.members.push(node, origin);
    this.weight += this.graph.selection.weights[this.graph.measure][origin];
  }

  /** Its weight in one thread state, or in one profile of a difference. @param {Weights} weights */
  weightIn(weights) {
    const column = weights[this.graph.measure];
    let sum = 0;
    for (let i = 1; i < this.members.length; i += 2) sum += column[this.members[i]];
    return sum;
  }

  /** How much of its weight is of each kind. */
  get traits() {
    if (this.knownTraits) return this.knownTraits;
    const { profile, tree, selection, measure } = this.graph;
    const traits = { inlined: 0, guessed: 0, joined: 0 };
    const members = this.isHeading ? [] : this.members;
    for (let i = 0; i < members.length; i += 2) {
      const [node, weight] = [members[i], selection.weights[measure][members[i + 1]]];
      if (profile.isInlined(tree.frame[node])) traits.inlined += weight;
      if (tree.trust[node] === GUESSED) traits.guessed += weight;
      if (tree.trust[node] === JOINED) traits.joined += weight;
    }
    return (this.knownTraits = traits);
  }

  /** Its callees, or if inverted its callers. @param {Visitor} visit */
  visitNext(visit) {
    const { members, isHeading } = this;
    const { parent, order } = this.graph.tree;
    for (let i = 0; i < members.length; i += 2) {
      const node = members[i];
      if (isHeading) visit(node, members[i + 1]);
      else if (!this.graph.isInverted) order.visitChildren(node, (child) => visit(child, child));
      else if (parent[node] !== NONE) visit(parent[node], members[i + 1]);
    }
  }

  /** Heaviest first. @returns {Box[]} */
  get children() {
    if (this.knownChildren) return this.knownChildren;
    const { graph } = this;
    const functionOf = (!this.parent && graph.tree.groupOf) || graph.tree.functionOf;
    /** @type {Map<number, Box>} */
    const byFunction = new Map();
    this.visitNext((node, origin) => {
      const func = functionOf[node];
      let child = byFunction.get(func);
      if (!child) byFunction.set(func, (child = new Box(graph, this, func)));
      child.add(node, origin);
    });
    const children = [...byFunction.values()].filter((box) => box.weight);
    children.sort((a, b) => b.weight - a.weight || a.func - b.func);
    children.reduce((start, child) => (child.start = start) + child.weight, this.start);
    return (this.knownChildren = children);
  }
}
