// The controls that choose what the graph shows, and how.
import { NONE } from "./call_tree.js";
import { stateFill } from "./colors.js";
import { element, keepingEnd, make, makeButton } from "./dom.js";
import { abbreviated } from "./names.js";
import { Profile, THREAD_STATES } from "./profile.js";
import { colorModes } from "./state.js";
import { Store } from "./store.js";
import { rangeText } from "./timeline.js";
import { Memo } from "./view.js";

/** @typedef {import("./view.js").View} View */

/** @type {Record<string, string>} */
const COLOR_LABELS = {
  state: "Colour by state",
  code: "Colour by code",
  weight: "Change in weight",
  share: "Change in share",
};
/** A path means nothing in a graph of another shape. */
const UNZOOMED = { zoom: [], slice: [], cursor: [] };

/** @param {string} id */
const selectElement = (id) => /** @type {HTMLSelectElement} */ (element(id));

/** Hides it if there is nothing to choose. @param {string} id @param {HTMLOptionElement[]} options @param {(value: string) => void} onPick */
function setUpSelect(id, options, onPick) {
  const select = selectElement(id);
  select.append(...options);
  select.hidden = options.length < 2;
  select.addEventListener("change", () => onPick(select.value));
}

export class Toolbar {
  /** @param {Store} store @param {Profile} profile */
  constructor(store, profile) {
    this.store = store;
    this.memo = new Memo();
    const events = profile.isDifference
      ? ["Widths of new", "Widths of old"]
      : profile.events.map(({ name }) => name);
    setUpSelect(
      "events",
      events.map((label, event) => new Option(label, String(event))),
      (event) => store.update({ event: Number(event), slice: [] }),
    );
    setUpSelect(
      "color",
      colorModes(profile).map((mode) => new Option(COLOR_LABELS[mode], mode)),
      (color) => store.update({ color }),
    );
    const groups = [new Option("Merged", "none")];
    if (profile.programs.length > 1) groups.push(new Option("By program", "program"));
    if (profile.threads.length > 1 && !profile.isDifference)
      groups.push(new Option("By thread", "thread"));
    setUpSelect("group", groups, (group) => store.update({ group, ...UNZOOMED }));

    this.stateButtons = THREAD_STATES.map((name, state) =>
      makeButton(name, `Count the time that threads were ${name}`, () => this.toggleState(state)),
    );
    element("states").append(...this.stateButtons);
    element("states").hidden = !profile.hasStates;
    element("invert").addEventListener("click", () => this.invert());
  }

  invert() {
    this.store.update({ invert: !this.store.state.invert, ...UNZOOMED });
  }

  /** @param {number} toggled */
  toggleState(toggled) {
    const { states } = this.store.state;
    this.store.update({
      states: [...THREAD_STATES.keys()].filter(
        (state) => states.includes(state) !== (state === toggled),
      ),
    });
  }

  /** @param {View} view */
  show(view) {
    const { state, isDark } = view;
    selectElement("events").value = String(state.event);
    selectElement("color").value = state.color;
    selectElement("group").value = state.group;
    element("invert").ariaPressed = String(state.invert);
    this.stateButtons.forEach((button, threadState) => {
      button.ariaPressed = String(state.states.includes(threadState));
      button.style.setProperty("--swatch", stateFill(threadState, 0.5, isDark));
    });
    this.memo.get("chips", [state.range, state.focus, state.hide], () => this.showChips(view));
  }

  /** A button for each filter that has no control of its own, which takes it away. @param {View} view */
  showChips({ profile, state }) {
    /** @param {string} kind @param {string} text @param {Partial<View["state"]>} undone */
    const chip = (kind, text, undone) =>
      makeButton(
        make("span", "chip", make("b", "", `${kind} `), keepingEnd(abbreviated(text))),
        `Undo: ${text}`,
        () => {
          this.store.update(undone);
          element("flame").focus({ preventScroll: true });
        },
      );
    const chips = state.hide.map((func) =>
      chip("Hidden", profile.functions[func].name, {
        hide: state.hide.filter((id) => id !== func),
      }),
    );
    if (state.focus !== NONE)
      chips.unshift(
        chip("Focus", profile.functions[state.focus].name, { focus: NONE, ...UNZOOMED }),
      );
    if (state.range.length) chips.unshift(chip("Time", rangeText(state.range), { range: [] }));
    element("chips").replaceChildren(...chips);
  }
}
