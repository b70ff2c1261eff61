// Ties the parts together: a control changes the state, and every panel is drawn from that.
import { showLegend } from "./colors.js";
import { Details } from "./details.js";
import { element, hasModifier } from "./dom.js";
import { Flame } from "./flame.js";
import { showHeading } from "./heading.js";
import { Pickers } from "./pickers.js";
import { Profile } from "./profile.js";
import { showQuality } from "./quality.js";
import { Searcher } from "./search.js";
import { SearchBox } from "./search_box.js";
import { StateCodec } from "./state.js";
import { Store } from "./store.js";
import { FunctionTable } from "./table.js";
import { Timeline } from "./timeline.js";
import { Toolbar } from "./toolbar.js";
import { Deriver, Memo } from "./view.js";

const FILTERS = /** @type {const} */ (["program", "thread", "states", "range", "focus"]);

const profile = new Profile(JSON.parse(element("profile").textContent ?? ""));
const store = new Store(new StateCodec(profile), render);
const searcher = new Searcher(profile, render);
const deriver = new Deriver(profile);
const darkness = matchMedia("(prefers-color-scheme: dark)");
const drawn = new Memo();
let view = derive();

const toolbar = new Toolbar(store, profile);
const pickers = new Pickers(store);
const timeline = new Timeline(store, view);
const flame = new Flame(store, view);
const searchBox = new SearchBox(store, flame);
const table = new FunctionTable(store);
const details = new Details(store, view);
const help = /** @type {HTMLDialogElement} */ (element("help"));

function derive() {
  return deriver.derive(store.state, searcher.find(store.state.search), darkness.matches);
}

function render() {
  view = derive();
  document.documentElement.classList.toggle("dark", view.isDark);
  drawn.get("selection", [view.selection], () => {
    const isNarrowed = FILTERS.some(
      (key) => `${view.state[key]}` !== `${store.codec.initial[key]}`,
    );
    showHeading(view, isNarrowed);
    showQuality(view.selection, store);
    pickers.show(view);
  });
  showLegend(view);
  // The canvases come last, as they take the room that the rest leave.
  for (const panel of [toolbar, searchBox, table, details, timeline, flame]) panel.show(view);
}

function reset() {
  store.reset("zoom", "slice", "cursor", "range", "search");
}

function showAll() {
  store.reset(...FILTERS);
  flame.canvas.focus();
}

function switchTheme() {
  store.update({ theme: view.isDark ? "light" : "dark" });
}

/** @type {Record<string, () => void>} */
const SHORTCUTS = {
  "/": () => searchBox.input.select(),
  n: () => searchBox.step(1),
  N: () => searchBox.step(-1),
  i: () => toolbar.invert(),
  f: () => details.toggleFocus(),
  h: () => details.toggleHidden(),
  c: () => details.copy(),
  t: switchTheme,
  "?": () => help.showModal(),
  Escape: reset,
};

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isTyping =
    event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (isTyping || help.open || hasModifier(event) || !Object.hasOwn(SHORTCUTS, event.key)) return;
  event.preventDefault();
  if (event.key === "/") searchBox.input.focus();
  SHORTCUTS[event.key]();
}

element("reset").addEventListener("click", reset);
element("show-all").addEventListener("click", showAll);
element("theme").addEventListener("click", switchTheme);
element("keys").addEventListener("click", () => help.showModal());
element("close-help").addEventListener("click", () => help.close());
addEventListener("keydown", onKey);
addEventListener("resize", render);
darkness.addEventListener("change", render);
document.body.classList.toggle("difference", profile.isDifference);
render();
