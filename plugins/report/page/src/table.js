// A table that sorts by any column, filters by text, and shows a tree where rows have children.
import { h, pressable, searchBox } from "./dom.js";
import * as format from "./format.js";

/** @typedef {import("./data.js").Row} Row */

/**
 * @typedef {object} Column
 * @property {string} key `levels.L1` for a nested field
 * @property {string} [title]
 * @property {string} [help]
 * @property {format.Format} [format]
 * @property {(row: Row) => any} [value]
 * @property {(row: Row) => string | undefined} [link]
 * @property {boolean} [bar] the value is a share, and gets a bar behind it
 */

/**
 * @typedef {object} Options
 * @property {string} [sort] a column's key, with a minus sign for the smallest first
 * @property {string} [search] the text in the search box
 * @property {number} [rows] how many show at first
 * @property {(row: Row) => Row[]} [children]
 * @property {(name: string, value: string) => void} [onChange]
 */

/**
 * @param {Column} column
 * @param {Row} row
 */
export const valueOf = (column, row) =>
  column.value
    ? column.value(row)
    : (row[column.key] ?? column.key.split(".").reduce((outer, key) => outer?.[key], row));

/**
 * @param {Column} column
 * @param {any} value
 * @returns {string}
 */
function textOf(column, value) {
  if (typeof value === "number") return (column.format ?? format.formatFor(column.key))(value);
  if (typeof value === "boolean") return value ? "yes" : "no";
  return Array.isArray(value) ? value.map((item) => textOf(column, item)).join(", ") : String(value ?? "");
}

/** @param {any} value */
const isPlain = (value) =>
  typeof value !== "object" || (Array.isArray(value) && value.length < 12 && typeof value[0] !== "object");

/**
 * Columns for records of any shape: their plain fields, and those one level down.
 * @param {Row[]} rows
 * @returns {Column[]}
 */
export function columnsFor(rows) {
  /** @type {Set<string>} */
  const keys = new Set();
  for (const [key, value] of rows.slice(0, 200).flatMap(Object.entries)) {
    if (key === "line") continue;
    if (isPlain(value)) keys.add(key);
    else if (value && !Array.isArray(value))
      for (const inner in value) if (isPlain(value[inner])) keys.add(`${key}.${inner}`);
  }
  return [...keys].map((key) => {
    if (key === "file") return { key, title: "Source", value: format.source };
    return key === "object" ? { key, value: (row) => row.object && format.basename(row.object) } : { key };
  });
}

/**
 * @param {Column} column
 * @param {Row} row
 * @param {boolean} numeric
 */
function cell(column, row, numeric) {
  const value = valueOf(column, row);
  const text = textOf(column, value);
  const href = text && column.link?.(row);
  const style = column.bar && value ? `--share: ${Math.min(100, 100 * value)}%` : undefined;
  const spec = numeric ? "td.number" : text.length > 60 && text.includes(" ") && !href ? "td.prose" : "td";
  const shown = spec === "td" ? format.shorten(text, 56) : text;
  return h(
    spec + (style ? ".bar" : ""),
    { style, title: shown === text ? undefined : text },
    href ? h("a", { href }, shown) : shown,
  );
}

class Table {
  /**
   * @param {Column[]} columns
   * @param {Row[]} rows
   * @param {Options} options
   */
  constructor(columns, rows, options) {
    this.children = options.children ?? (() => []);
    /** @type {(row: Row) => Row[]} */
    const withDescendants = (row) => [row, ...this.children(row).flatMap(withDescendants)];
    const all = rows.flatMap(withDescendants);
    this.columns = columns.filter((column) => all.some((row) => (valueOf(column, row) ?? "") !== ""));
    this.numeric = this.columns.map((column) => all.some((row) => typeof valueOf(column, row) === "number"));
    this.rows = rows;
    this.options = options;
    this.sort = options.sort ?? "";
    this.search = options.search ?? "";
    this.limit = options.rows ?? 15;
    this.searchable = all.length > this.limit || options.search !== undefined;
    /** @type {Set<Row>} */
    this.closed = new Set();
    this.body = h("div.scroll");
    this.draw();
  }

  /** @param {Row[]} rows */
  sorted(rows) {
    const column = this.columns.find(({ key }) => key === this.sort.replace(/^-/, ""));
    if (!column) return rows;
    // A row without a value of its own ranks by the best of those inside it.
    /** @type {(row: Row) => any} */
    const rank = (row) =>
      valueOf(column, row) ??
      this.children(row)
        .map(rank)
        .reduce((a, b) => (a === undefined || b > a ? b : a), undefined);
    const sign = this.sort.startsWith("-") ? -1 : 1;
    const ranked = rows.map((row) => ({ row, value: rank(row) }));
    ranked.sort(({ value: a }, { value: b }) => {
      if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
      return sign * (typeof a === "number" ? b - a : String(a).localeCompare(b, "en", { numeric: true }));
    });
    return ranked.map(({ row }) => row);
  }

  /**
   * The rows to show, in order: those that match the search, with all around and inside them.
   * @param {Row[]} rows
   * @param {number} depth
   * @param {boolean} matched
   * @returns {{ row: Row, depth: number }[]}
   */
  visible(rows, depth, matched) {
    const wanted = this.search.toLowerCase();
    return this.sorted(rows).flatMap((row) => {
      const matches =
        matched ||
        this.columns.some(
          (column, i) =>
            !this.numeric[i] &&
            String(valueOf(column, row) ?? "")
              .toLowerCase()
              .includes(wanted),
        );
      const inside = this.closed.has(row) && matches ? [] : this.visible(this.children(row), depth + 1, matches);
      return matches || inside.length ? [{ row, depth }, ...inside] : [];
    });
  }

  /**
   * @param {Column} column
   * @param {number} i
   */
  heading(column, i) {
    const order = this.sort === column.key ? "descending" : this.sort === `-${column.key}` ? "ascending" : undefined;
    const sortBy = () => {
      this.sort = order === "descending" ? `-${column.key}` : column.key;
      this.options.onChange?.("sort", this.sort);
      this.draw();
      /** @type {HTMLElement} */ (this.body.querySelectorAll("th span")[i]).focus();
    };
    const label = h("span", pressable(sortBy), column.title ?? format.title(column.key));
    return h(this.numeric[i] ? "th.number" : "th", { title: column.help, "aria-sort": order }, label);
  }

  /**
   * @param {{ row: Row, depth: number }} entry
   * @param {number} position
   */
  line({ row, depth }, position) {
    const cells = this.columns.map((column, i) => cell(column, row, this.numeric[i]));
    if (!this.options.children) return h("tr", {}, cells);
    const toggle = () => {
      if (!this.closed.delete(row)) this.closed.add(row);
      this.draw();
      /** @type {HTMLElement} */ (this.body.querySelectorAll(".twist")[position]).focus();
    };
    const open = !this.closed.has(row);
    const attributes = this.children(row).length
      ? { ...pressable(toggle), "aria-expanded": String(open), "aria-label": "Fold" }
      : {};
    cells[0].prepend(h("span.twist", { ...attributes, style: `margin-left: ${depth}em` }));
    return h(`tr.depth${Math.min(depth, 2)}`, {}, cells);
  }

  draw() {
    const entries = this.visible(this.rows, 0, !this.search);
    const showMore = () => ((this.limit *= 5), this.draw());
    const head = h("thead", {}, h("tr", {}, this.columns.map(this.heading, this)));
    const left = entries.length - this.limit;
    this.body.replaceChildren(
      h("table", {}, head, h("tbody", {}, entries.slice(0, this.limit).map(this.line, this))),
      left > 0
        ? h("button.more", { click: showMore }, `Show more (${format.count(left)} left)`)
        : entries.length
          ? ""
          : h("p.note", {}, "No rows."),
    );
  }
}

/**
 * Columns that no row fills are left out.
 * @param {Column[]} columns
 * @param {Row[]} rows
 * @param {Options} [options]
 */
export function table(columns, rows, options = {}) {
  const view = new Table(columns, rows, options);
  /** @param {string} text */
  const search = (text) => {
    view.search = text;
    options.onChange?.("search", text);
    view.draw();
  };
  return h("div.table", {}, view.searchable && searchBox("Search", view.search, search), view.body);
}
