// The tree of objects, functions and loop nests, and the roofline.
import { group, max, min, sum } from "d3";
import { plot } from "../charts/plot.js";
import { card, note } from "../dom.js";
import * as format from "../format.js";
import { functionKey, link, remember } from "../route.js";
import { table } from "../table.js";

/** @typedef {import("../data.js").Report} Report */
/** @typedef {import("../data.js").Row} Row */

/** @type {import("../table.js").Column[]} */
const COLUMNS = [
  { key: "shown", title: "Object, function or loop", link: (row) => row.href },
  { key: "file", title: "Source", value: (row) => format.source(row) || undefined },
  {
    key: "inside",
    title: "All inside",
    format: format.percent,
    help: "Share of the CPU time, with inner loops and callees",
  },
  {
    key: "share",
    title: "Time",
    bar: true,
    help: "Share of the CPU time: its own, and that of the libraries that it calls",
  },
  { key: "work", title: "Work", format: format.percent, help: "Share of the executed instructions" },
  {
    key: "trips",
    value: (row) => (row.entries ? row.iterations / row.entries : undefined),
    help: "Iterations for each entry",
  },
  { key: "measured", title: "Real", format: format.fixed, help: "Measured cycles for each iteration" },
  {
    key: "cycles",
    title: "Model",
    format: format.fixed,
    help: "Modelled cycles for each iteration, with the data in L1",
  },
  { key: "bound", title: "Bound by", help: "What limits the modelled cycles" },
  {
    key: "vector_bits",
    title: "Vector",
    value: (row) => row.vector_bits || undefined,
    help: "Width of its packed arithmetic, in bits",
  },
  {
    key: "gain",
    value: (row) => (row.gain > 1 ? row.gain : undefined),
    format: format.times,
    help: "Of its best finding, by the model",
  },
  { key: "finding" },
  {
    key: "role",
    title: "Copy",
    value: (row) => (row.role === "main" ? undefined : row.role),
    help: "Of a loop statement with several copies: the remainder after the main one, or another version",
  },
];

/** @param {Report} report */
function tree(report) {
  /** @type {Row[]} */
  const functions = report.functions.map((func) => ({ ...func, href: link("flow", functionKey(func)), children: [] }));
  /** @type {Row[]} */
  const loops = report.loops.map((loop) => ({ ...loop, href: link("loop", loop.id), children: [] }));
  for (const loop of loops)
    (loop.parent === undefined ? functions[loop.owner] : loops[loop.parent]).children.push(loop);
  const objects = group(
    functions.filter((func) => func.children.length || func.share),
    (func) => func.object,
  );
  return Array.from(objects, ([path, children]) => ({ shown: format.basename(path), children }));
}

/**
 * @param {Report} report
 * @param {NonNullable<Report["roofs"]>} roofs
 */
function roofline(report, roofs) {
  const timed = report.loops.some((loop) => loop.share);
  const loops = report.loops.filter((loop) => loop.intensity > 0 && loop.cycles > 0 && (!timed || loop.share));
  if (!loops.length) return note("No loop here does floating-point work on data from memory.");
  const chosen = loops.toSorted((a, b) => (b.share ?? b.flop) - (a.share ?? a.flop)).slice(0, 400);
  const points = chosen.map((loop, i) => ({
    x: loop.intensity,
    y: loop.flop / (loop.measured || loop.cycles),
    size: 4 + 14 * Math.sqrt(loop.share ?? 0),
    series: loop.measured ? 1 : 0,
    href: link("loop", loop.id),
    label: timed && i < 6 ? format.shorten(loop.shown, 28) : undefined,
    title: `${loop.shown}: ${format.number(loop.intensity)} FLOP/B, ${format.number(loop.flop / (loop.measured || loop.cycles))} FLOP/cycle`,
  }));
  const peak = roofs.flop.single;
  const across = [
    Math.min(1 / 32, min(points, ({ x }) => x / 1.5) ?? 1),
    Math.max(8, max(points, ({ x }) => 2 * x) ?? 1),
  ];
  const up = [
    Math.min(across[0] * (min(Object.values(roofs.bytes)) ?? 1), min(points, ({ y }) => y / 1.5) ?? 1),
    1.6 * peak,
  ];
  const fastest = max(Object.values(roofs.bytes)) ?? 1;
  /** @type {import("../charts/plot.js").Line[]} */
  const lines = [];
  for (const [name, flop] of Object.entries(roofs.flop))
    lines.push({
      guide: true,
      label: `${name} precision: ${format.number(flop)}`,
      points: [
        [across[1], flop],
        [flop / fastest, flop],
        [across[1], flop],
      ],
    });
  Object.entries(roofs.bytes).forEach(([name, bytes], i) => {
    const [at, end] = [peak / bytes / (i === 0 ? 1.2 : 4), Math.min(across[1], peak / bytes)];
    lines.push({
      guide: true,
      below: i > 0,
      label: `${name}: ${format.number(bytes)} B/cycle`,
      points: [
        [at, at * bytes],
        [across[0], across[0] * bytes],
        [end, end * bytes],
      ],
    });
  });
  const series = sum(points, (point) => point.series) ? ["modelled, data in L1", "measured"] : ["modelled, data in L1"];
  return [
    plot(
      { label: "FLOP for each byte accessed", log: true, domain: across, format: format.number },
      { label: "FLOP for each cycle", log: true, domain: up, format: format.number },
      { points, lines, series, width: 900, height: 400 },
    ),
    note(
      `One dot for each innermost loop${timed ? ", sized by its time" : ""}. The ceilings are those of one core of the processor model.`,
    ),
  ];
}

/**
 * @param {Report} report
 * @param {import("../route.js").Route} route
 */
export function loops(report, { options }) {
  const sort = options.get("sort") ?? (report.modules.sample ? "share" : report.modules.profile ? "work" : "gain");
  const view = table(COLUMNS, tree(report), {
    sort,
    search: options.get("search") ?? "",
    rows: 30,
    children: (row) => row.children,
    onChange: remember,
  });
  return [card("", view), report.roofs && card("Roofline", roofline(report, report.roofs))];
}
