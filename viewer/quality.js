// How many stacks are whole, which threads' are not, and what would mend them.
import { element, keepingEnd, make, makeButton, setText } from "./dom.js";
import { counted, grouped, percent } from "./format.js";
import { NONE } from "./call_tree.js";
import { END_JOINED, END_NO_USER_STACK, END_ROOT, END_UNKNOWN } from "./profile.js";
import { Selection } from "./selection.js";
import { Store } from "./store.js";

const MOST_CUT_THREADS = 5;
/** By the name of the end. What is between backquotes is shown as code. @type {Record<string, string>} */
const REMEDIES = {
  "stack copy ran out":
    "Record as root, or with a larger copy, as in `--call-graph dwarf,65528`; or try `--stitch`.",
  "no rule":
    "Supply missing binaries with `--symfs`. Code with no unwind table needs frame pointers.",
  "bad data": "An unwind table is wrong or damaged. `unspool rules` shows it.",
  "no progress": "A frame led back to itself. `unspool rules` shows its table.",
  "depth limit": "Raise `--max-stack`.",
  "other stack":
    "The callers are on a stack that was not copied. As root, BPF follows signal stacks and Go's.",
  skid: "Record with no `:p`, as in `-e cycles`.",
};
const REMEDY_FOR_LOSS = "Record with a larger buffer (`-m`) or a lower rate (`-F`).";

/** @param {string} cause @param {string} remedy */
function remedyItem(cause, remedy) {
  const parts = remedy.split("`").map((part, i) => (i % 2 ? make("code", "", part) : part));
  return make("li", "", make("b", "", `${cause[0].toUpperCase()}${cause.slice(1)}. `), ...parts);
}

/** @param {Selection} selection */
function showEnds({ profile: { tables }, ends }) {
  const names = tables.endNames.map((name) => `Cut: ${name}`);
  names[END_UNKNOWN] = "Not unwound";
  names[END_ROOT] = "Whole";
  names[END_NO_USER_STACK] = "No user stack";
  const entries = ["Joined from other samples", ...names].flatMap((name, i) =>
    ends[i] ? [[name, grouped(ends[i])]] : [],
  );
  const remedies = tables.endNames.flatMap((name, end) =>
    ends[end + 1] && REMEDIES[name] ? [remedyItem(name, REMEDIES[name])] : [],
  );
  if (tables.lost) {
    entries.push(["Lost in recording", counted(tables.lost, "sample")]);
    remedies.push(remedyItem("lost", REMEDY_FOR_LOSS));
  }
  element("ends").replaceChildren(
    ...entries.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]),
  );
  element("remedies").replaceChildren(...remedies);
}

/** @param {Selection} selection @param {Store} store */
function showCutThreads({ profile, threadCuts, threadCounts }, store) {
  const threads = [...threadCuts.keys()].filter((thread) => threadCuts[thread]);
  threads.sort((a, b) => threadCuts[b] - threadCuts[a]);
  const items = threads.slice(0, MOST_CUT_THREADS).map((thread) => {
    const { name } = profile.functions[profile.threads[thread]];
    const button = makeButton(keepingEnd(name), "Show only this thread", () => {
      store.update({ thread, program: NONE });
      element("threads").focus({ preventScroll: true });
    });
    const share = `${grouped(threadCuts[thread])} of ${grouped(threadCounts[thread])} cut`;
    return make("li", "", button, make("span", "", share));
  });
  const more = threads.length - items.length;
  if (more) items.push(make("li", "", `and ${counted(more, "other thread")}`));
  element("cut-threads").replaceChildren(...items);
}

/** @param {Selection} selection @param {Store} store */
export function showQuality(selection, store) {
  const { ends, count } = selection;
  const unwound = count - ends[END_UNKNOWN + 1] - ends[END_NO_USER_STACK + 1];
  const whole = ends[END_ROOT + 1] + ends[END_JOINED + 1];
  setText(
    "whole",
    unwound ? `${percent(whole, unwound)} of stacks are whole` : "No stack was unwound",
  );
  element("meter").style.setProperty("--share", `${unwound && (100 * whole) / unwound}%`);
  showEnds(selection);
  showCutThreads(selection, store);
}
