// The flame graph's boxes. Each stands for nodes of one function, and is split only when it is shown.
import { GUESSED, JOINED, NONE } from "./profile.js";
import { Sums } from "./selection.js";

export class Box {
  /** @param {Sums} sums @param {boolean} isInverted @param {Box | null} parent @param {number} func */
  constructor(sums, isInverted, parent = null, func = NONE) {
    this.sums = sums;
    this.isInverted = isInverted;
    this.parent = parent;
    this.func = func;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** Where it begins, in weight. */
    this.start = 0;
    this.weight = parent ? 0 : sums.weight;
    this.inlined = 0;
    this.guessed = 0;
    this.joined = 0;
    /** @type {number[]} Each node, and then the weight that it brings. */
    this.members = [];
    /** @type {Box[] | null} */
    this.knownChildren = null;
  }

  /** @param {number} node @param {number} weight */
  add(node, weight) {
    const { profile } = this.sums;
    this.members.push(node, weight);
    this.weight += weight;
    if (profile.isInlined(node)) this.inlined += weight;
    if (profile.nodeTrust[node] === GUESSED) this.guessed += weight;
    if (profile.nodeTrust[node] === JOINED) this.joined += weight;
  }

  /** Its callees, or if inverted its callers. @param {(node: number, weight: number) => void} visit */
  visitNext(visit) {
    const { profile, self, total } = this.sums;
    /** @param {number} first */
    const visitSiblings = (first) => {
      for (let node = first; node !== NONE; node = profile.nextSibling[node])
        visit(node, total[node]);
    };
    if (!this.parent && this.isInverted) self.forEach((weight, node) => visit(node, weight));
    else if (!this.parent) visitSiblings(profile.firstRoot);
    for (let i = 0; i < this.members.length; i += 2) {
      const node = this.members[i];
      if (!this.isInverted) visitSiblings(profile.firstChild[node]);
      else if (profile.parent[node] !== NONE) visit(profile.parent[node], this.members[i + 1]);
    }
  }

  /** Heaviest first. @returns {Box[]} */
  get children() {
    if (this.knownChildren) return this.knownChildren;
    /** @type {Map<number, Box>} */
    const byFunction = new Map();
    this.visitNext((node, weight) => {
      if (!weight) return;
      const func = this.sums.profile.functionOf[node];
      let child = byFunction.get(func);
      if (!child) byFunction.set(func, (child = new Box(this.sums, this.isInverted, this, func)));
      child.add(node, weight);
    });
    this.members = [];
    this.knownChildren = [...byFunction.values()].sort((a, b) => b.weight - a.weight);
    this.knownChildren.reduce((start, child) => (child.start = start) + child.weight, this.start);
    return this.knownChildren;
  }

  /** The box of this tree that lies furthest along another tree's path. @param {Box} other */
  follow(other) {
    const path = [];
    for (let box = other; box.parent; box = box.parent) path.push(box.func);
    /** @type {Box} */
    let found = this;
    for (const func of path.reverse()) {
      const child = found.children.find((box) => box.func === func);
      if (!child) break;
      found = child;
    }
    return found;
  }
}
