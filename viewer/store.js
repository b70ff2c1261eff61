// Holds the state, and keeps it in the URL and the browser's history.
import { StateCodec } from "./state.js";

/** @typedef {import("./state.js").State} State */

/** Browsers refuse a page that changes its URL as fast as a key repeats. */
const URL_DELAY_MS = 150;

export class Store {
  /** @param {StateCodec} codec @param {() => void} onChange */
  constructor(codec, onChange) {
    this.codec = codec;
    this.onChange = onChange;
    this.state = codec.read(location.hash.slice(1));
    this.gesture = "";
    this.urlTimer = 0;
    addEventListener("popstate", () => this.readUrl());
  }

  /**
   * @param {Partial<State>} changes
   * @param {string} gesture Changes in a row by one gesture, such as typing, are one step of history.
   */
  update(changes, gesture = "") {
    const state = { ...this.state, ...changes };
    if (this.codec.write(state) === this.codec.write(this.state)) return;
    const isSameStep = gesture && gesture === this.gesture;
    if (!isSameStep && this.urlTimer) this.writeUrl("replaceState");
    this.state = state;
    this.gesture = gesture;
    if (isSameStep) this.urlTimer ||= setTimeout(() => this.writeUrl("replaceState"), URL_DELAY_MS);
    else this.writeUrl("pushState");
    this.onChange();
  }

  /** @param {(keyof State)[]} keys */
  reset(...keys) {
    this.update(Object.fromEntries(keys.map((key) => [key, this.codec.initial[key]])));
  }

  cancelTimer() {
    clearTimeout(this.urlTimer);
    this.urlTimer = 0;
  }

  /** @param {"pushState" | "replaceState"} method */
  writeUrl(method) {
    this.cancelTimer();
    const url = new URL(location.href);
    url.hash = this.codec.write(this.state);
    try {
      history[method](null, "", url);
    } catch {
      // A sandboxed frame has no history, and the page works without one.
    }
  }

  readUrl() {
    this.cancelTimer();
    this.gesture = "";
    this.state = this.codec.read(location.hash.slice(1));
    this.onChange();
  }
}
