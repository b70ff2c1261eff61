// Numbers as text.

const NOUNS = new Map([
  ["samples", "sample"],
  ["allocations", "allocation"],
]);
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
/** @type {[number, string][]} */
const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
];

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  // Only all is 100%, and only none is 0%.
  if (part > 0 && share < 0.1) return "<0.1%";
  return `${(part < whole ? Math.min(share, 99.9) : share).toFixed(1)}%`;
}

/** @param {number} value */
const threeDigits = (value) => value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0);

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  const unit = TIME_UNITS.find(([scale]) => nanoseconds >= scale);
  if (!unit) return nanoseconds ? `${Math.round(nanoseconds)} ns` : "0";
  return `${threeDigits(nanoseconds / unit[0])} ${unit[1]}`;
}

/** A time, with the digits that tell it from one a step away. @param {number} nanoseconds @param {number} step @param {number} latest sets the unit */
export function instant(nanoseconds, step, latest) {
  const [scale, unit] = TIME_UNITS.find(([scale]) => latest >= scale) ?? TIME_UNITS[2];
  const digits = Math.max(Math.ceil(Math.log10(scale / Math.max(step, 1)) - 1e-9), 0);
  return nanoseconds ? `${(nanoseconds / scale).toFixed(digits)} ${unit}` : "0";
}

/** @param {number} bytes */
export function byteSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), BYTE_UNITS.length - 1);
  return `${power > 0 ? threeDigits(bytes / 1024 ** power) : bytes} ${BYTE_UNITS[power]}`;
}

/** In groups of three digits. Loading a locale to do this would delay the page. @param {number} count */
export const grouped = (count) => count.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** With no noun, for a narrow column. @param {number} weight @param {string} unit */
export function figure(weight, unit) {
  if (unit === "nanoseconds") return duration(weight);
  return unit === "bytes" ? byteSize(weight) : grouped(weight);
}

/** @param {number} weight @param {string} unit */
export function amount(weight, unit) {
  if (unit === "nanoseconds" || unit === "bytes") return figure(weight, unit);
  return counted(weight, NOUNS.get(unit) ?? "event");
}

/** @param {number} change @param {(size: number) => string} write */
export const signed = (change, write) =>
  change ? `${change < 0 ? "−" : "+"}${write(Math.abs(change))}` : "no change";
