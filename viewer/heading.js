// What the page is of, and what to do when the selection holds nothing.
import { NONE } from "./call_tree.js";
import { element, setText } from "./dom.js";
import { amount, counted, grouped, percent, signed } from "./format.js";
import { weighPrograms } from "./pickers.js";

/** @typedef {import("./view.js").View} View */

const MOST_NAMED_PROGRAMS = 2;

/** The programs of the selection, heaviest first. @param {View} view */
function titleOf({ profile, selection, state }) {
  if (profile.isDifference) return "What changed";
  if (!profile.programs.length) return "No samples";
  const chosen = state.thread === NONE ? state.program : profile.threadProgram[state.thread];
  if (chosen !== NONE) return profile.functions[chosen].name;
  const programs = weighPrograms(selection);
  const names = programs
    .filter(({ weight }) => weight || !programs[0].weight)
    .map(({ name }) => name);
  const more = names.length - MOST_NAMED_PROGRAMS;
  if (more <= 0) return names.join(" and ");
  return `${names.slice(0, MOST_NAMED_PROGRAMS).join(", ")} and ${grouped(more)} more`;
}

/** @param {View} view */
function summaryOf({ profile, selection, difference, state }) {
  const { unit, count, weights } = selection;
  if (difference) {
    const [before, after] = [difference.old.sum, difference.new.sum];
    const change = before ? ` (${signed(after - before, (size) => percent(size, before))})` : "";
    return `From ${amount(before, unit)} to ${amount(after, unit)}${change}`;
  }
  const { name } = profile.events[state.event];
  const samples = counted(count, "sample");
  if (unit === "samples") return `${samples} · ${name}`;
  return `${samples} · ${amount(weights.sum, unit)}${unit === "allocations" ? "" : ` of ${name}`}`;
}

/** @param {View} view @param {boolean} isNarrowed by any filter */
export function showHeading(view, isNarrowed) {
  setText("title", (document.title = titleOf(view)));
  setText("summary", summaryOf(view));
  element("empty").hidden = view.selection.weights.sum > 0;
  const { profile, state } = view;
  const side = `the ${state.event ? "old" : "new"} profile`;
  const subject = profile.isDifference ? side : profile.events[state.event].name;
  setText(
    "empty-reason",
    `There is nothing of ${subject}${isNarrowed ? " in this selection" : ""}.`,
  );
  element("show-all").hidden = !isNarrowed;
}
