import { bars } from "../charts/bars.js";
import { card, h, missing, note, tiles } from "../dom.js";
import { findingList, loopLink } from "../findings.js";
import * as format from "../format.js";
import { table } from "../table.js";

/** @typedef {import("../data.js").Report} Report */
/** @typedef {import("../data.js").Row} Row */

const MOST_BARS = 8;

/** @type {format.Format} */
const seconds = (value) => `${value.toFixed(3)} s`;

/**
 * @param {Report} report
 * @param {Row[]} loops
 * @param {"seconds" | "cycles"} field
 */
function changes(report, loops, field) {
  const rows = loops.slice(0, MOST_BARS).flatMap((loop) => [
    { name: `${loop.id}, before`, values: [loop.before?.[field] ?? 0], strong: true },
    { name: "after", values: [loop.after?.[field] ?? 0], href: loop.after && loopLink(report, loop.id) },
  ]);
  const label = field === "seconds" ? "CPU seconds" : "Modelled cycles for each element";
  return rows.length ? bars(label, rows) : note("No loop changed by more than the noise.");
}

/** @param {Report} report */
export function compare(report) {
  const { diff } = report.modules;
  if (!diff) return [missing("second run", "bina -m report BEFORE AFTER")];
  const { before, after, counts } = diff;
  const timed = diff.basis === "time";
  /** @type {Row[]} */
  const loops = diff.loops.toSorted(
    /** @type {(a: Row, b: Row) => number} */ (a, b) => (b.weight ?? 0) - (a.weight ?? 0),
  );
  /** @type {import("../table.js").Column[]} */
  const columns = [
    { key: "id", title: "Loop", link: (row) => row.after && loopLink(report, row.id) },
    { key: "file", title: "Source", value: format.source },
    { key: "verdict" },
    { key: "before.seconds", title: "Before", format: seconds },
    { key: "after.seconds", title: "After", format: seconds },
    { key: "noise", format: seconds, help: "Two standard errors of the change" },
    { key: "before.cycles", title: "Model before", format: format.fixed, help: "Cycles for each element" },
    { key: "after.cycles", title: "Model after", format: format.fixed, help: "Cycles for each element" },
  ];
  const verdict = diff.verdict === "same" ? "no clear change" : diff.verdict;
  return [
    h(
      "p.verdict",
      {},
      `From ${before.path} to ${after.path}: ${verdict}, by ${timed ? "measured time" : "the model"}.`,
    ),
    tiles([
      timed && ["Before", seconds(before.seconds)],
      timed && ["After", seconds(after.seconds)],
      timed && ["Noise", seconds(diff.noise), "Two standard errors of the change"],
      ["Loops faster", counts.faster],
      ["Loops slower", counts.slower],
    ]),
    h(
      "div.pair",
      {},
      card(
        "The largest changes",
        changes(
          report,
          loops.filter((loop) => loop.verdict !== "same"),
          timed ? "seconds" : "cycles",
        ),
      ),
      card(
        "Findings that are gone",
        table(
          [{ key: "id", title: "Finding" }, { key: "file", title: "Was at", value: format.source }, { key: "loop" }],
          diff.fixed,
        ),
      ),
    ),
    diff.findings.length > 0 && card("New findings", findingList(report, diff.findings, 3)),
    card("Loops", table(columns, loops)),
  ];
}
