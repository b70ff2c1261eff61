// The profile that src/export/html.c puts in the page, and what follows from it once and for all.
import { CallTree, NONE } from "./call_tree.js";
import { unpack } from "./packed.js";

/**
 * @typedef {"frameFunction" | "frameLine" | "frameDepth" | "frameText" | "functionName"
 *   | "functionFile" | "functionCategory" | "functionBinary" | "threadName" | "threadId"
 *   | "threadProcess" | "threadProgram"} Column
 * @typedef {"nodeParentDistance" | "nodeFrame" | "nodeTrust" | "sampleTimeStep" | "sampleWeight"
 *   | "sampleThread" | "sampleNode" | "sampleEnd" | "sampleState" | "sampleEvent" | "heapTimeStep"
 *   | "heapBytes"} PackedColumn
 * @typedef {{name: string, unit: string, hasSpans: boolean}} ProfileEvent
 * @typedef {Record<Column, number[]> & {packed: Record<PackedColumn, string>, strings: string[],
 *   endNames: string[], events: ProfileEvent[], isDifference: boolean, isByProgram: boolean,
 *   lost: number}} Tables
 * @typedef {{name: string, module: string, category: number}} Func
 */

/** The first five are enum category. A group is a program or a thread. */
export const [USER, KERNEL, JIT, MARKER, LANGUAGE, GROUP] = [0, 1, 2, 3, 4, -1];
export const [GUESSED, JOINED] = [1, 2];
export const [END_JOINED, END_UNKNOWN, END_ROOT, END_NO_USER_STACK] = [-1, 0, 1, 9];
export const THREAD_STATES = ["running", "runnable", "blocked"];
/** The events of a difference. */
export const [NEW, OLD] = [0, 1];
export const MICROSECOND = 1000;

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {Float64Array} steps */
function accumulate(steps) {
  for (let i = 1; i < steps.length; i++) steps[i] += steps[i - 1];
  return steps;
}

export class Profile {
  /** @param {Tables} tables */
  constructor(tables) {
    const { packed } = (this.tables = tables);
    this.events = tables.events.map((event) =>
      event.name === "alloc-count" && event.unit === "count"
        ? { ...event, unit: "allocations" }
        : event,
    );
    this.isDifference = tables.isDifference;
    this.weights = unpack(packed.sampleWeight, Float64Array);
    this.sampleThread = unpack(packed.sampleThread, Int32Array);
    this.sampleEnd = unpack(packed.sampleEnd, Int8Array);
    this.sampleState = unpack(packed.sampleState, Int8Array);
    this.sampleEvent = unpack(packed.sampleEvent, Int8Array);
    this.hasStates = THREAD_STATES.some((_, state) => state && this.sampleState.includes(state));

    /** In microseconds. A sample that is a span ends at its time. */
    this.times = accumulate(unpack(packed.sampleTimeStep, Float64Array));
    this.heapTimes = accumulate(unpack(packed.heapTimeStep, Float64Array));
    this.heapBytes = unpack(packed.heapBytes, Float64Array);
    this.duration = this.startTimesAtZero();

    /** @type {Func[]} The tables have a function for each file; here those are one. */
    this.functions = [];
    const merged = this.mergeFunctions();
    /** Those that the page adds come after these. */
    this.recordedFunctionCount = this.functions.length;
    this.categories = new Set(tables.functionCategory);
    this.allHidden = this.addFunction("[hidden]", "", MARKER);
    /** Each as a function, so that it can have a box. */
    this.threads = tables.threadId.map((id, thread) =>
      this.addFunction(`${tables.strings[tables.threadName[thread]]} ${id}`, "thread", GROUP),
    );
    this.threadProgram = this.findPrograms();
    this.programs = [...new Set(this.threadProgram)];
    this.tree = this.readTree(merged);
  }

  /** Returns the duration. */
  startTimesAtZero() {
    const { times, heapTimes, weights, sampleEvent } = this;
    const spanPerWeight = this.events.map(({ hasSpans }) => (hasSpans ? 1 / MICROSECOND : 0));
    let first = Math.min(0, heapTimes[0] ?? 0);
    let last = Math.max(0, heapTimes.at(-1) ?? 0);
    for (let i = 0; i < times.length; i++) {
      first = Math.min(first, times[i] - weights[i] * spanPerWeight[sampleEvent[i]]);
      last = Math.max(last, times[i]);
    }
    first = Math.floor(first);
    for (const column of first ? [times, heapTimes] : [])
      for (let i = 0; i < column.length; i++) column[i] -= first;
    return last - first;
  }

  /** @param {string} name @param {string} module @param {number} category */
  addFunction(name, module, category) {
    return this.functions.push({ name, module, category }) - 1;
  }

  mergeFunctions() {
    const { strings, functionName, functionBinary, functionCategory } = this.tables;
    /** @type {Map<number, number>} */
    const known = new Map();
    return functionName.map((name, i) => {
      const key = name * strings.length + functionBinary[i];
      const id =
        known.get(key) ??
        this.addFunction(strings[name], baseName(strings[functionBinary[i]]), functionCategory[i]);
      known.set(key, id);
      return id;
    });
  }

  findPrograms() {
    const { strings, threadProgram } = this.tables;
    /** @type {Map<number, number>} */
    const known = new Map();
    return threadProgram.map((name) => {
      const id = known.get(name) ?? this.addFunction(strings[name], "program", GROUP);
      known.set(name, id);
      return id;
    });
  }

  /** @param {number[]} merged the id of each of the tables' functions */
  readTree(merged) {
    const { packed, frameFunction } = this.tables;
    const parent = unpack(packed.nodeParentDistance, Int32Array);
    const frame = unpack(packed.nodeFrame, Int32Array);
    const functionOf = new Int32Array(frame.length);
    for (let node = 0; node < frame.length; node++) {
      parent[node] = node - parent[node];
      functionOf[node] = merged[frameFunction[frame[node]]];
    }
    const trust = unpack(packed.nodeTrust, Int8Array);
    return new CallTree(
      { parent, functionOf, frame, trust, groupOf: null },
      unpack(packed.sampleNode, Int32Array),
      this.functions.length,
    );
  }

  /** @param {number} frame or NONE */
  isInlined(frame) {
    return frame !== NONE && this.tables.frameDepth[frame] > 0;
  }

  /** Whether it is in the stacks, and so can be chosen. @param {number} func or NONE */
  isRecorded(func) {
    return func !== NONE && func < this.recordedFunctionCount;
  }

  /** A flag for each function. @param {number} func the only one that is set */
  only(func) {
    return new Uint8Array(this.functions.length).fill(1, func, func + 1);
  }
}
