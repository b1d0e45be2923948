// One loop: its code, and what each module says of it.
import { bars } from "../charts/bars.js";
import { allFindings, loadCode } from "../data.js";
import { card, grid, h, missing, note, tiles } from "../dom.js";
import { findingList } from "../findings.js";
import * as format from "../format.js";
import { sideBySide } from "../listing.js";
import { functionKey, link } from "../route.js";
import { columnsFor, table } from "../table.js";
import { reuseCard } from "./memory.js";

/** @typedef {import("../data.js").Report} Report */
/** @typedef {import("../data.js").Row} Row */
/** @typedef {import("../data.js").Loop} Loop */

const CYCLES = "Cycles for each iteration";

/** @type {Record<string, string>} */
const WHAT_IFS = {
  clean: "no scalar integer work",
  fp_vectorized: "FP work vectorized",
  fully_vectorized: "all vectorized",
  no_recurrence: "no recurrence",
  next_bottleneck: "next bottleneck",
};

/**
 * @param {Record<string, number>} values
 * @param {(name: string, value: number) => boolean} [isStrong]
 */
const barsOf = (values, isStrong) =>
  Object.entries(values).map(([name, value]) => ({
    name: WHAT_IFS[name] ?? name,
    values: [value],
    strong: isStrong?.(name, value),
  }));

/** @type {(a: import("../charts/bars.js").Bar, b: import("../charts/bars.js").Bar) => number} */
const largestFirst = (a, b) => b.values[0] - a.values[0];

/** @param {Row} estimate */
function modelCards({ bounds, bound, pressure = {}, levels, what_if: whatIf = {}, cycles, chain = [] }) {
  const busiest = Math.max(...Object.values(pressure));
  const ports = barsOf(pressure, (_, value) => value === busiest).filter((bar) => bar.values[0] > 0.005);
  const chainColumns = [
    { key: "address" },
    { key: "mnemonic", title: "Instruction" },
    { key: "latency" },
    { key: "through" },
  ];
  const options = { format: format.fixed };
  return [
    bounds &&
      card("What bounds it", bars(CYCLES, barsOf(bounds, (name) => name === bound).sort(largestFirst), options)),
    Object.keys(whatIf).length > 0 &&
      card(
        "What if",
        bars(
          CYCLES,
          barsOf({ "as it is": cycles, ...whatIf }, (name) => name === "as it is").sort(largestFirst),
          options,
        ),
      ),
    ports.length > 0 && card("Ports", bars("Busy cycles for each iteration", ports, options)),
    levels && card("With the data in", bars(CYCLES, barsOf(levels), options)),
    chain.length > 0 &&
      card(
        "The critical chain",
        table(chainColumns, chain),
        note("The longest cycle of dependences from one iteration to the next."),
      ),
  ];
}

/** @param {Row | undefined} record */
function decanCard(record) {
  if (!record?.variants) return missing("timed variants", "bina -m decan -- PROGRAM ARGS");
  const cycles = Object.fromEntries(
    Object.entries(record.variants).map(([name, variant]) => [name, variant.cycles ?? 0]),
  );
  return card(
    "Variants, timed in the run (DECAN)",
    h("p", {}, record.verdict ?? record.withheld),
    bars(CYCLES, barsOf(cycles, (name) => name === "REF").sort(largestFirst), { format: format.fixed }),
    record.delinquent?.length > 0 && table(columnsFor(record.delinquent), record.delinquent, { rows: 5 }),
  );
}

/** @param {Row | undefined} record */
function tripsCard(record) {
  /** @type {Row[]} */
  const histogram = record?.histogram ?? [];
  const rows = histogram.map(({ low, high, entries }) => ({
    name: `${format.count(low)}${high > low ? ` to ${format.count(high)}` : ""} iterations`,
    values: [entries],
  }));
  return rows.length > 0 && card("Trip counts", bars("Entries", rows, { format: format.compact }));
}

/** @param {Row | undefined} record */
function memoryCards(record) {
  const lists = Object.entries(record ?? {}).filter(
    ([key, value]) => key !== "reuse" && typeof value?.[0] === "object",
  );
  const levels =
    record?.hits &&
    card(
      "Where its accesses hit, simulated",
      bars("Accesses", barsOf({ L1: 0, L2: 0, L3: 0, RAM: 0, ...record.hits }), { format: format.compact }),
    );
  return [
    levels,
    record && reuseCard(record),
    ...lists.map(([key, rows]) => card(`Memory: ${key}`, table(columnsFor(rows), rows))),
  ];
}

/** @param {Loop} loop */
const headline = (loop) =>
  tiles([
    loop.share !== undefined && [
      "Time",
      format.percent(loop.share),
      "Its own, and that of the libraries that it calls",
    ],
    loop.entries > 0 && ["Trips", format.number(loop.iterations / loop.entries), "Iterations for each entry"],
    loop.measured !== undefined && ["Real cycles", format.fixed(loop.measured), "For each iteration, as measured"],
    loop.cycles !== undefined && ["Model cycles", format.fixed(loop.cycles), "For each iteration, with the data in L1"],
    loop.bound && ["Bound by", loop.bound],
    loop.cycles !== undefined && ["Vectors", loop.vector_bits ? `${loop.vector_bits} bit` : "none"],
    ["Instructions", format.count(loop.instructions)],
  ]);

/**
 * @param {Report} report
 * @param {import("../route.js").Route} route
 */
export async function loop(report, { item }) {
  const number = report.loops.findIndex(({ id }) => id === item);
  if (number < 0) return [note("This report has no such loop.")];
  const it = report.loops[number];
  const func = report.functions[it.owner];
  const code = await loadCode(func);
  /** @type {(inner: number | undefined) => boolean} */
  const isInside = (inner) => inner !== undefined && (inner === number || isInside(report.loops[inner].parent));
  /** @type {(module: string) => Row | undefined} */
  const recordOf = (module) => report.modules[module]?.loops?.find(/** @param {Row} row */ (row) => row.id === item);
  /** @type {(label: string, other: Loop) => HTMLElement} */
  const related = (label, other) =>
    h("span", {}, label, h("a", { href: link("loop", other.id) }, format.shorten(other.shown, 40)));
  const findings = allFindings(report).filter((finding) => finding.loop === item);
  const estimate = code.estimates[it.id];
  return [
    h("h2.subject", {}, it.shown),
    h(
      "p.where",
      {},
      h("span", {}, format.source(it) || it.header, it.role && ` (${it.role})`),
      h("a", { href: link("flow", functionKey(func), { at: `loop${number}` }) }, "Show in the control flow"),
      it.parent !== undefined && related("inside ", report.loops[it.parent]),
      report.loops
        .filter((other) => other.parent === number)
        .slice(0, 6)
        .map((inner) => related("holds ", inner)),
    ),
    headline(it),
    findings.length > 0
      ? card("Advice", findingList(report, findings))
      : it.verdict && card("Advice", h("p", {}, it.verdict)),
    card(
      "Source and assembly",
      sideBySide(
        code,
        code.blocks.filter((block) => isInside(block.loop)),
        findings,
        estimate?.listing,
      ),
    ),
    grid(
      estimate && modelCards(estimate),
      tripsCard(recordOf("profile")),
      memoryCards(recordOf("memprof")),
      it.innermost && decanCard(recordOf("decan")),
    ),
  ];
}
