// Making long names fit. What tells one function with scopes from another is mostly at its end.

const CLOSERS = new Map([
  ["<", ">"],
  ["(", ")"],
]);
const LONGEST_KEPT_BRACKETS = 12;
const LONGEST_PLAIN_NAME = 48;
/** A shorter label keeps only its start, as two stubs of a name cannot be read. */
const SHORTEST_WITH_END = 14;
/** The functions of a stripped binary, such as "postgres+0x4a2f10", differ only in this. */
const ADDRESS_IN_BINARY = /\+0x[0-9a-f]+$/;
/** Go's names, as in "net/http.Serve" and "main.(*T).run". A dot in C's begins a suffix: "f.cold". */
const GO_NAME = /^[\w.~-]+(?:\/[\w.~%-]+)+\.|^\w+\.\(|^runtime\./;
/** After a slash or a dot, but not in a package's path, nor before a suffix such as "func1". */
const AFTER_DOTTED_SCOPE = /(?<=\/)|(?<=\.)(?![\w.~-]{0,64}\/|(?:func|gowrap|deferwrap|abi)?\d)/g;
const OPERATOR_OR_BRACKET = /operator ?(?:<=>|<<=?|>>=?|[<>]=?|->\*?|\(\))|->|[<>()]/g;

/** Where each outermost list of template arguments or parameters opens and closes. @param {string} name */
function outerBrackets(name) {
  const pairs = [];
  /** @type {string[]} */
  const expected = [];
  let opened = 0;
  for (const { 0: token, index } of name.matchAll(OPERATOR_OR_BRACKET)) {
    const closer = CLOSERS.get(token);
    if (closer && expected.push(closer) === 1) opened = index;
    if (closer || token !== expected.at(-1)) continue;
    expected.pop();
    if (!expected.length) pairs.push([opened, index]);
  }
  return pairs;
}

/** Empties the long lists of template arguments and parameters. @param {string} name */
export function abbreviated(name) {
  let [result, copied] = ["", 0];
  for (const [opened, closed] of outerBrackets(name)) {
    if (closed - opened <= LONGEST_KEPT_BRACKETS) continue;
    result += `${name.slice(copied, opened + 1)}…`;
    copied = closed;
  }
  return result + name.slice(copied);
}

/** Where each scope that is in no brackets ends. @param {string} name @param {RegExp} separator */
export function scopeEnds(name, separator = /::/g) {
  const pairs = outerBrackets(name);
  let next = 0;
  return [...name.matchAll(separator)]
    .map(({ index }) => index)
    .filter((index) => {
      while (pairs[next]?.[1] < index) next++;
      return !(pairs[next]?.[0] < index);
    });
}

/** Loses its middle. @param {string} text @param {number} length @param {number} headShare */
export function elided(text, length, headShare = 0.3) {
  if (text.length <= length) return text;
  const head = Math.floor((length - 1) * headShare);
  return `${text.slice(0, head)}…${text.slice(text.length - Math.max(length - 1 - head, 0))}`;
}

/**
 * @param {string} name @param {number} width @param {(text: string) => number} measure
 * @param {boolean} isOfLanguage such as Java or Python, whose scopes end in dots
 */
export function fitted(name, width, measure, isOfLanguage) {
  // No letter is narrower than two pixels, so a huge name need not be measured.
  if (2 * name.length < width && measure(name) <= width) return name;
  const whole = abbreviated(name);
  const short = elided(whole, Math.ceil(width / 2));
  const full = measure(short);
  if (full <= width) return short;
  const room = Math.max(Math.floor((short.length * width) / full), 2);
  // Outer scopes go first.
  const isDotted = isOfLanguage || GO_NAME.test(name);
  const scopes = scopeEnds(whole, isDotted ? AFTER_DOTTED_SCOPE : undefined);
  const kept = scopes.find((index) => whole.length - index < room);
  if (kept) return `…${whole.slice(kept)}`;
  const own = whole.slice(scopes.at(-1)).replace(/^::/, "");
  if (ADDRESS_IN_BINARY.test(own)) return elided(own, room, 0);
  return elided(own, room, room < SHORTEST_WITH_END ? 1 : 0.5);
}

/** Each name abbreviated, unless it would then look like another. @param {{name: string}[]} functions */
export function distinctShortNames(functions) {
  const shorts = functions.map(({ name }) =>
    name.length > LONGEST_PLAIN_NAME ? abbreviated(name) : name,
  );
  /** @type {Map<string, string | null>} The one name that has each abbreviation, if only one has. */
  const owners = new Map();
  functions.forEach(({ name }, i) => {
    if (shorts[i] === name) return;
    owners.set(shorts[i], owners.has(shorts[i]) && owners.get(shorts[i]) !== name ? null : name);
  });
  return functions.map(({ name }, i) => (owners.get(shorts[i]) ? shorts[i] : name));
}
