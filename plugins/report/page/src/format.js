// Numbers and names as the page shows them.

/** @typedef {(value: number) => string} Format */

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {Format} */
export const count = (value) => whole.format(value);

/** @type {Format} */
export const compact = (value) => short.format(value);

/** @type {Format} */
export const percent = (value) => (value > 0 && value < 0.0005 ? "<0.1%" : `${(100 * value).toFixed(1)}%`);

/** @type {Format} */
export const fixed = (value) => value.toFixed(2);

/** @type {Format} */
export const times = (value) => `${value.toFixed(1)}×`;

/** @type {Format} */
export const number = (value) =>
  Number.isInteger(value) || Math.abs(value) >= 1000
    ? count(value)
    : Math.abs(value) < 1e-4
      ? "<0.0001"
      : String(Number(value.toPrecision(3)));

/** @type {Format} */
export function bytes(value) {
  const unit = Math.max(0, Math.min(4, Math.floor(Math.log2(value) / 10)));
  return `${number(value / 1024 ** unit)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** @param {string} path */
export const basename = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {{ file?: string, line?: number }} place */
export const source = ({ file, line }) => (file ? `${basename(file)}:${line ?? ""}` : "");

/** @param {string} key such as `l1_misses` */
export const title = (key) => key.replace(/[_.]/g, " ").replace(/^./, (first) => first.toUpperCase());

/**
 * Cuts the middle out of a long name.
 * @param {string} text
 * @param {number} most
 */
export const shorten = (text, most) =>
  text.length <= most ? text : `${text.slice(0, Math.floor(most / 3))}…${text.slice(1 - Math.ceil((2 * most) / 3))}`;

/**
 * How to show a field of which only the name is known.
 * @param {string} key
 * @returns {Format}
 */
export function formatFor(key) {
  if (/(^|[_.])(share|saves|charged|weight|ratio|rate|saturation|impact)($|_with|_now|_after)/.test(key))
    return percent;
  return /(^|[_.])(size|bytes|footprint|working_set)$/.test(key) ? bytes : number;
}
