// Ties the parts together.
import { showLines, showQuality } from "./details.js";
import { fillOf, Flame } from "./flame.js";
import { amount, counted, element, percent } from "./format.js";
import { JIT, KERNEL, NONE, Profile } from "./profile.js";
import { Sums } from "./selection.js";
import { FunctionTable } from "./table.js";
import { Timeline } from "./timeline.js";
import { Box } from "./tree.js";

const MOST_THREADS = 1000;

const profile = new Profile(JSON.parse(element("profile").textContent ?? ""));
const searchBox = /** @type {HTMLInputElement} */ (element("search"));
const threadPicker = /** @type {HTMLSelectElement} */ (element("threads"));
const timeline = new Timeline(profile, select);
const table = new FunctionTable(search, choose);
let sums = new Sums(profile, NONE, timeline.range);
let chosen = NONE;
const flame = new Flame(new Box(sums, false), choose);

/** @param {number} func */
function choose(func) {
  chosen = func;
  table.mark(func);
  showLines(sums, func);
}

/**
 * What is typed matches as it stands or, if no name holds it, as a regular expression.
 * @param {string} query
 */
function findFunctions(query) {
  /** @param {(name: string) => boolean} test */
  const matching = (test) => Uint8Array.from(profile.functions, ({ name }) => Number(test(name)));
  const lower = query.toLowerCase();
  const asText = matching((name) => name.toLowerCase().includes(lower));
  // "[unknown]" is a name, and not a set of letters.
  if (asText.includes(1) || /^\[[^\]]*\]$/.test(query)) return asText;
  try {
    const pattern = new RegExp(query, "i");
    return matching((name) => pattern.test(name));
  } catch {
    return asText; // "operator(" is only text.
  }
}

function search() {
  const matches = (flame.matches = searchBox.value ? findFunctions(searchBox.value) : null);
  element("matched").textContent = matches
    ? `${percent(sums.weightOf(matches), sums.weight)} matched`
    : "";
  table.show(sums, matches);
  choose(sums.functionTotal[chosen] ? chosen : (table.listed[0] ?? NONE));
  flame.draw();
}

function show() {
  const { event, unit } = profile.tables;
  const weight = unit === "samples" ? event : `${amount(sums.weight, unit)} of ${event}`;
  element("summary").textContent = `${counted(sums.count, "sample")} · ${weight}`;
  showQuality(sums);
  if (flame.root.sums !== sums) flame.setRoot(new Box(sums, flame.root.isInverted));
  else flame.moveTo(flame.current);
  search();
}

function select() {
  sums = new Sums(profile, Number(threadPicker.value), timeline.range);
  show();
}

function invert() {
  element("invert").ariaPressed = String(!flame.root.isInverted);
  flame.setRoot(new Box(sums, !flame.root.isInverted));
}

function reset() {
  flame.zoomed = flame.root;
  searchBox.value = "";
  timeline.reset();
  select();
}

/** @param {boolean} [isDark] The other one, by default. */
function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  for (const item of /** @type {NodeListOf<HTMLElement>} */ (
    document.querySelectorAll(".legend li")
  )) {
    const category = item.className === "kernel" ? KERNEL : item.className === "jit" ? JIT : 0;
    item.style.setProperty("--swatch", fillOf(category, 0.5, item.className === "inlined"));
  }
  timeline.draw();
  flame.draw();
}

/** The busiest first. That one also names the page. */
function listThreads() {
  const { strings, threadName, threadId } = profile.tables;
  const weights = new Float64Array(threadId.length);
  for (let i = 0; i < profile.weights.length; i++)
    weights[profile.sampleThread[i]] += profile.weights[i];
  const threads = [...weights.keys()].sort((a, b) => weights[b] - weights[a]);
  threadPicker.add(new Option(`All threads (${threads.length})`, String(NONE)));
  for (const thread of threads.slice(0, MOST_THREADS)) {
    const label = `${strings[threadName[thread]]} ${threadId[thread]} (${percent(weights[thread], sums.weight)})`;
    threadPicker.add(new Option(label, String(thread)));
  }
  document.title = element("title").textContent = threads.length
    ? strings[threadName[threads[0]]]
    : "No samples";
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  /** @type {Record<string, () => void>} */
  const actions = { "/": () => searchBox.focus(), i: invert, t: () => setTheme(), Escape: reset };
  const isTyping = event.target === searchBox || event.target === threadPicker;
  if (event.target === searchBox && ["Enter", "Escape"].includes(event.key)) flame.canvas.focus();
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    !actions[event.key] ||
    (isTyping && event.key !== "Escape")
  )
    return;
  event.preventDefault();
  actions[event.key]();
}

searchBox.addEventListener("input", search);
threadPicker.addEventListener("change", () => {
  timeline.count(Number(threadPicker.value));
  select();
});
element("invert").addEventListener("click", invert);
element("reset").addEventListener("click", reset);
element("theme").addEventListener("click", () => setTheme());
addEventListener("keydown", onKey);
addEventListener("resize", () => {
  timeline.count(Number(threadPicker.value));
  flame.draw();
});

const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.addEventListener("change", () => setTheme(darkness.matches));
listThreads();
timeline.count(NONE);
setTheme(darkness.matches);
show();
