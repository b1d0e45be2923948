// Any module's records, with the tables and charts that its plugin asks for; and the facts about the runs.
import { bars } from "../charts/bars.js";
import { plot } from "../charts/plot.js";
import { card, h, note } from "../dom.js";
import { loopLink } from "../findings.js";
import * as format from "../format.js";
import { link } from "../route.js";
import { columnsFor, table, valueOf } from "../table.js";

/** @typedef {import("../data.js").Report} Report */
/** @typedef {import("../data.js").Row} Row */

/** @type {Record<string, format.Format>} */
const FORMATS = { count: format.count, bytes: format.bytes, percent: format.percent };

/** @param {[string, import("../dom.js").Content][]} pairs */
export const facts = (pairs) =>
  h(
    "dl.facts",
    {},
    pairs.map(([label, value]) => (value || value === 0) && [h("dt", {}, label), h("dd", {}, value)]),
  );

/**
 * The plain fields of a record, and those one level down.
 * @param {Row} record
 */
export function plainFields(record) {
  return facts(
    columnsFor([record]).map((column) => {
      const value = valueOf(column, record);
      return [
        format.title(column.key),
        typeof value === "number" ? format.formatFor(column.key)(value) : String(value ?? ""),
      ];
    }),
  );
}

/**
 * A table of records of any shape, in which loops are links.
 * @param {Report} report
 * @param {Row[]} rows
 * @param {import("../table.js").Options & { only?: string[] }} [options]
 */
export function recordTable(report, rows, options = {}) {
  const all = columnsFor(rows);
  const columns = options.only?.flatMap((wanted) => all.filter(({ key }) => key === wanted)) ?? all;
  for (const column of columns)
    if (["id", "loop"].includes(column.key)) column.link = (row) => loopLink(report, row[column.key]);
  return table(columns, rows, options);
}

/**
 * @param {Row} view
 * @param {Row[]} rows
 */
function chartOf({ chart, x, y }, rows) {
  const points = rows
    .map((row) => ({ x: valueOf({ key: x }, row), y: Number(valueOf({ key: y }, row)) }))
    .filter((point) => Number.isFinite(point.y));
  if (chart === "bar") {
    const top = points.toSorted((a, b) => b.y - a.y).slice(0, 30);
    return bars(
      format.title(y),
      top.map((point) => ({ name: String(point.x), values: [point.y] })),
      { format: format.formatFor(y) },
    );
  }
  /** @type {[number, number][]} */
  const along = points.map((point) => [point.x, point.y]);
  return plot(
    { label: format.title(x) },
    { label: format.title(y) },
    chart === "line" && along.length ? { lines: [{ points: along }] } : { points },
  );
}

/**
 * The cards that a plugin's `report` asks for.
 * @param {Report} report
 * @param {string} name
 */
export function declaredCards(report, name) {
  return (report.views[name] ?? []).map((view) => {
    const rows = report.modules[name]?.[view.table] ?? [];
    const columns = view.columns.map(
      /** @param {Row} column */ (column) => ({
        ...column,
        format: FORMATS[column.format],
        value: column.key === "source" ? format.source : undefined,
      }),
    );
    return card(
      view.title ?? format.title(view.table),
      view.chart ? chartOf(view, rows) : columns.length ? table(columns, rows) : recordTable(report, rows),
    );
  });
}

/**
 * @param {Report} report
 * @param {string} name
 */
function moduleCards(report, name) {
  const records = report.modules[name] ?? {};
  const shown = new Set(report.views[name]?.filter((view) => !view.chart).map((view) => view.table));
  const tables = Object.entries(records).filter(([key, rows]) => !shown.has(key) && rows?.[0]?.constructor === Object);
  const fields = plainFields(records);
  return [
    ...declaredCards(report, name),
    ...tables.map(([key, rows]) => card(format.title(key), recordTable(report, rows))),
    fields.children.length > 0 && card("Totals", fields),
  ];
}

/**
 * @param {Report} report
 * @param {import("../route.js").Route} route
 */
export function records(report, { item = "" }) {
  if (!Object.hasOwn(report.modules, item)) return [note("This report has no such module.")];
  return [h("h2.subject", {}, item), note(report.summaries[item]), ...moduleCards(report, item)];
}

/** @param {Report} report */
export function run(report) {
  const { program, model } = report;
  const columns = ["module", "run", "command", "started", "seconds", "status", "ranks", "host"].map((key) => ({
    key,
    link: key === "module" ? /** @param {Row} row */ (row) => link("records", row.module) : undefined,
  }));
  return [
    card(
      "Program",
      facts([
        ["Path", program.path],
        ["Build id", program.build_id],
        ["Built with", program.producers.length > 0 && program.producers.map((text) => h("div", {}, text))],
        ["Processor model", model && `${model.title} (${model.name})`],
        ["Written by", `bina ${report.version}`],
      ]),
    ),
    report.runs.length > 0 && card("Runs", table(columns, report.runs)),
    card(
      "Left out",
      report.left_out.length
        ? h(
            "ul",
            {},
            report.left_out.map((text) => h("li", {}, text)),
          )
        : note(report.runs.length ? "Only the library functions that took next to no time." : "Nothing."),
    ),
  ];
}
