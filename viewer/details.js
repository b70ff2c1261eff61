// The panels of a function's source lines, and of how many stacks are whole.
import { counted, element, percent, shareCell, textElement } from "./format.js";
import { baseName, END_JOINED, END_NO_USER_STACK, END_ROOT, END_UNKNOWN } from "./profile.js";
import { Sums } from "./selection.js";

const MOST_LINES = 100;

/** @param {Sums} sums @param {number} func */
export function showLines(sums, func) {
  const { tables, functions } = sums.profile;
  const rows = sums
    .linesOf(func)
    .slice(0, MOST_LINES)
    .map(({ frame, self, total }) => {
      const file = tables.strings[tables.functionFile[tables.frameFunction[frame]]];
      const place = textElement(
        "td",
        file ? `${baseName(file)}:${tables.frameLine[frame]}` : "unknown",
        "place",
      );
      place.title = file;
      const source = file ? tables.strings[tables.frameText[frame]].trim() : "no debug info";
      const row = document.createElement("tr");
      row.append(
        shareCell(self, sums.weight, tables.unit),
        shareCell(total, sums.weight, tables.unit),
        place,
        textElement("td", source, "source"),
      );
      return row;
    });
  element("function").textContent = functions[func]?.name ?? "";
  /** @type {HTMLTableElement} */ (element("lines")).tBodies[0].replaceChildren(...rows);
}

/** @param {Sums} sums */
export function showQuality({ profile, ends, count }) {
  const unwound = count - ends[END_UNKNOWN + 1] - ends[END_NO_USER_STACK + 1];
  const whole = ends[END_ROOT + 1] + ends[END_JOINED + 1];
  element("whole").textContent = unwound
    ? `${percent(whole, unwound)} of stacks are whole`
    : "No stack was unwound";
  element("meter").style.setProperty("--share", `${unwound && (100 * whole) / unwound}%`);
  const names = [
    "Joined from other samples",
    "Not unwound",
    "Whole",
    ...profile.tables.endNames.slice(END_ROOT + 1).map((name) => `Cut: ${name}`),
  ];
  names[END_NO_USER_STACK + 1] = "No user stack";
  const entries = names.flatMap((name, i) =>
    ends[i] ? [[name, ends[i].toLocaleString("en")]] : [],
  );
  if (profile.tables.lost)
    entries.push(["Lost in recording", counted(profile.tables.lost, "sample")]);
  element("ends").replaceChildren(
    ...entries.flatMap(([name, value]) => [textElement("dt", name), textElement("dd", value)]),
  );
}
