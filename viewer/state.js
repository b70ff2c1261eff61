// All that the reader has chosen, and its text in the URL.
import { NONE } from "./call_tree.js";
import { Profile, THREAD_STATES } from "./profile.js";

/**
 * @typedef {object} State Functions, programs and threads are ids, or NONE.
 * @property {number} event
 * @property {number} program
 * @property {number} thread
 * @property {number[]} states The thread states that count.
 * @property {number[]} range Its start and end in microseconds, or empty for all the time.
 * @property {number} focus
 * @property {number[]} hide
 * @property {string} group
 * @property {boolean} invert
 * @property {string} color
 * @property {number[]} zoom The functions on the way from the root to a box.
 * @property {number[]} slice The first and last child of that box to show, or empty for all.
 * @property {number[]} cursor The way to the box that the keys move from.
 * @property {number} func The chosen function.
 * @property {string} search
 * @property {string} sort A column, after a "-" if it is reversed.
 * @property {string} tab
 * @property {string} theme
 */

/**
 * @template T
 * @typedef {object} Field
 * @property {T} initial
 * @property {(value: T) => string} write
 * @property {(text: string) => T | undefined} read Gives undefined for text that means nothing here.
 */

/** With this many programs, their stacks mean little when they are merged. */
const FEWEST_PROGRAMS_TO_GROUP = 3;
const SORT_COLUMNS = ["self", "total", "name", "module", "old", "new"];

/** The first is the initial one. @param {string[]} words @returns {Field<string>} */
const wordField = (words) => ({
  initial: words[0],
  write: (word) => word,
  read: (text) => words.find((word) => word === text),
});

/** @param {number} initial @param {() => string[]} listNames by id @returns {Field<number>} */
function idField(initial, listNames) {
  /** @type {string[] | undefined} */
  let names;
  /** @type {Map<string, number> | undefined} */
  let ids;
  return {
    initial,
    write: (id) => (names ??= listNames())[id],
    read: (text) => (ids ??= new Map((names ??= listNames()).map((n, id) => [n, id]))).get(text),
  };
}

/** Ends before the first item that means nothing. @param {Field<number>} item @param {number[]} initial @returns {Field<number[]>} */
const listField = (item, initial = []) => ({
  initial,
  write: (ids) => ids.map(item.write).join("."),
  read(text) {
    const ids = text.split(".").map((word) => item.read(word) ?? NONE);
    return ids.includes(NONE) ? ids.slice(0, ids.indexOf(NONE)) : ids;
  },
});

/** @type {Field<number[]>} */
const INTERVAL_FIELD = {
  initial: [],
  write: (ends) => ends.join("-"),
  read(text) {
    const ends = /^(\d{1,15})-(\d{1,15})$/.exec(text)?.slice(1).map(Number);
    return ends && ends[0] <= ends[1] ? ends : undefined;
  },
};

/**
 * A short word for each function. It comes from the name and not the id, so that a link means the
 * same function when the page is written again from another recording.
 * @param {Profile} profile
 */
function functionKeys({ functions }) {
  const taken = new Set();
  return functions.map(({ name, module }) => {
    const text = `${name}\n${module}`;
    let hash = 0x811c9dc5; // FNV-1a
    for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x1000193);
    while (taken.has(hash)) hash++;
    taken.add(hash);
    return (hash >>> 0).toString(36);
  });
}

/** The first is the initial one. @param {Profile} profile */
export function colorModes({ isDifference, hasStates }) {
  return isDifference ? ["weight", "share"] : hasStates ? ["state", "code"] : ["code"];
}

/** @param {Profile} profile */
function initialGrouping({ programs, isDifference, tables }) {
  // A thread whose program is unknown stands for one itself, so processes are counted too.
  const count = Math.min(programs.length, new Set(tables.threadProcess).size);
  const isGrouped = count >= FEWEST_PROGRAMS_TO_GROUP && !isDifference && !tables.isByProgram;
  return isGrouped ? "program" : "none";
}

/** @param {Profile} profile @returns {{[Key in keyof State]: Field<State[Key]>}} */
function stateFields(profile) {
  const { functions, events, threads, programs, isDifference } = profile;
  const func = idField(NONE, () => functionKeys(profile));
  const isProgram = new Set(programs);
  const threadState = idField(NONE, () => THREAD_STATES);
  return {
    event: idField(0, () => (isDifference ? ["new", "old"] : events.map(({ name }) => name))),
    program: idField(NONE, () => functions.map(({ name }, id) => (isProgram.has(id) ? name : ""))),
    thread: idField(NONE, () => threads.map((id) => functions[id].name)),
    states: listField(threadState, [...THREAD_STATES.keys()]),
    range: INTERVAL_FIELD,
    focus: func,
    hide: listField(func),
    group: wordField([initialGrouping(profile), "none", "program", "thread"]),
    invert: { initial: false, write: (isOn) => (isOn ? "1" : "0"), read: (text) => text === "1" },
    color: wordField(colorModes(profile)),
    zoom: listField(func),
    slice: INTERVAL_FIELD,
    cursor: listField(func),
    func,
    search: { initial: "", write: (text) => text, read: (text) => text },
    sort: wordField(SORT_COLUMNS.flatMap((column) => [column, `-${column}`])),
    tab: wordField(["auto", ...(isDifference ? [] : ["source"]), "callers", "callees"]),
    theme: wordField(["auto", "light", "dark"]),
  };
}

export class StateCodec {
  /** @param {Profile} profile */
  constructor(profile) {
    /** @type {[keyof State, Field<any>][]} */
    this.fields = /** @type {any} */ (Object.entries(stateFields(profile)));
    this.initial = this.read("");
  }

  /** Leaves out what is as it began. @param {State} state */
  write(state) {
    const changed = this.fields.filter(([key, { initial }]) => `${state[key]}` !== `${initial}`);
    return `${new URLSearchParams(changed.map(([key, { write }]) => [key, write(state[key])]))}`;
  }

  /** @param {string} text */
  read(text) {
    const given = new URLSearchParams(text);
    const entries = this.fields.map(([key, { initial, read }]) => {
      const word = given.get(key);
      const isGiven = word || (word === "" && Array.isArray(initial));
      return [key, (isGiven ? read(word) : undefined) ?? initial];
    });
    return /** @type {State} */ (Object.fromEntries(entries));
  }
}
