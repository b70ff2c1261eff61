// Which functions a query matches.
import { Profile } from "./profile.js";

/**
 * @typedef {object} Found
 * @property {Uint8Array | null} flags By function. Null if there is no answer, or none yet.
 * @property {string} note How the query was understood, or why there is no answer.
 */

const PATTERN_TIME_LIMIT_MS = 1500;

/** The whole program of a worker, which can be stopped when a pattern backtracks without end. */
function serveMatches() {
  /** @type {string[]} */
  let names = [];
  addEventListener("message", ({ data }) => {
    if (Array.isArray(data)) names = data;
    else {
      postMessage("started");
      postMessage(names.map((name) => data.test(name)));
    }
  });
}

export class Searcher {
  /** @param {Profile} profile @param {() => void} onAnswer for an answer that was not ready at once */
  constructor({ functions, recordedFunctionCount }, onAnswer) {
    this.names = functions.slice(0, recordedFunctionCount).map(({ name }) => name);
    this.functionCount = functions.length;
    this.onAnswer = onAnswer;
    this.query = "";
    /** @type {Found} */
    this.found = { flags: null, note: "" };
    /** @type {Worker | null} */
    this.worker = null;
    this.isWorking = false;
    this.timer = 0;
  }

  /** @param {string} typed */
  find(typed) {
    const query = typed.trim();
    if (query === this.query) return this.found;
    if (this.isWorking) this.stopWorker();
    this.query = query;
    return (this.found = query ? this.match(query) : { flags: null, note: "" });
  }

  /** As text or, if no name holds it, as a regular expression. @param {string} query @returns {Found} */
  match(query) {
    const lower = query.toLowerCase();
    const flags = this.flagsOf(this.names.map((name) => name.toLowerCase().includes(lower)));
    if (flags.includes(1)) return { flags, note: "as text" };
    if (!/[\\^$.*+?()[{|]/.test(query)) return { flags, note: "as text" };
    // "[unknown]" is a name, and "[0-9]" is not.
    if (/^\[[\w.]+\]$/.test(query))
      return { flags, note: `as text; for a set of characters, write (${query})` };
    try {
      this.startWorker(new RegExp(query, "i"));
      return { flags: null, note: "Searching…" };
    } catch (error) {
      const reason = /** @type {Error} */ (error).message.split(": ").at(-1);
      return {
        flags: null,
        note: `No name holds this text, and it is no valid pattern: ${reason}`,
      };
    }
  }

  /** @param {boolean[]} verdicts one for each name */
  flagsOf(verdicts) {
    const flags = new Uint8Array(this.functionCount);
    flags.set(verdicts.map(Number));
    return flags;
  }

  /** @param {RegExp} pattern */
  startWorker(pattern) {
    if (!this.worker) {
      this.worker = new Worker(`data:text/javascript,${encodeURIComponent(`(${serveMatches})()`)}`);
      this.worker.postMessage(this.names);
    }
    this.isWorking = true;
    this.worker.onerror = () => this.giveUp("This browser could not run the pattern");
    this.worker.onmessage = ({ data }) => {
      if (data !== "started")
        return this.answer({ flags: this.flagsOf(data), note: "as a pattern" });
      const note = "This pattern takes too long, and was stopped";
      this.timer = setTimeout(() => this.giveUp(note), PATTERN_TIME_LIMIT_MS);
    };
    this.worker.postMessage(pattern);
  }

  stopWorker() {
    clearTimeout(this.timer);
    if (this.worker) this.worker.onmessage = this.worker.onerror = null;
    this.worker?.terminate();
    this.worker = null;
    this.isWorking = false;
  }

  /** @param {string} note */
  giveUp(note) {
    this.stopWorker();
    this.answer({ flags: null, note });
  }

  /** @param {Found} found */
  answer(found) {
    clearTimeout(this.timer);
    this.isWorking = false;
    this.found = found;
    this.onAnswer();
  }
}
