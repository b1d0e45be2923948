import { cumsum, sum } from "d3";
import { bars } from "../charts/bars.js";
import { plot } from "../charts/plot.js";
import { allFindings } from "../data.js";
import { card, h, missing, note, tiles } from "../dom.js";
import { findingList } from "../findings.js";
import * as format from "../format.js";
import { link } from "../route.js";

/** @typedef {import("../data.js").Report} Report */
/** @typedef {import("../data.js").Row} Row */

/**
 * By what `diagnose` says that each saves; failing that by the time of its loop; and then by its gain.
 * @param {Report} report
 */
function rankedFindings(report) {
  const loops = new Map(report.loops.map((loop) => [loop.id, loop]));
  /** @type {(finding: Row) => number} */
  const weight = ({ loop, share }) =>
    loops.get(loop)?.share ?? (report.modules.sample ? 0 : (loops.get(loop)?.work ?? share ?? 0));
  // The model finds faults in code that a run hardly reached, too. Those stay on their loops' pages.
  const idle = new Set(report.findings.filter((finding) => report.modules.sample && !weight(finding)));
  const findings = report.modules.diagnose?.findings ?? allFindings(report).filter((finding) => !idle.has(finding));
  return findings.toSorted(
    /** @type {(a: Row, b: Row) => number} */ (a, b) =>
      (b.saves ?? 0) - (a.saves ?? 0) || weight(b) - weight(a) || (Number(b.gain) || 0) - (Number(a.gain) || 0),
  );
}

/**
 * @param {Report} report
 * @param {Row[]} findings
 * @param {import("../data.js").Loop[]} hottest
 */
function verdict(report, findings, hottest) {
  const advice = findings.length
    ? `${format.plural(findings.length, "finding")} may be worth acting on.`
    : "There are no findings.";
  if (report.modules.diagnose?.verdict) return report.modules.diagnose.verdict;
  if (hottest.length)
    return `${format.percent(hottest[0].share)} of the time goes to ${format.shorten(hottest[0].shown, 70)}. ${advice}`;
  return `${format.plural(report.loops.filter((loop) => loop.innermost).length, "innermost loop")} in ${format.plural(report.functions.length, "function")}. ${advice}`;
}

/** @param {Report} report */
function doubts(report) {
  const { modules, program, model } = report;
  const notes = Object.entries(modules).flatMap(([name, records]) => [
    ...(Array.isArray(records?.notes) ? records.notes : []),
    records?.partial && name !== "sample" && `The data of ${name} is partial`,
  ]);
  const all = [
    !report.runs.length && "Nothing was run: every figure comes from the model, and loops are not ranked by time",
    !program.has_source && "The program has no debug information; -g would add source lines and variable names",
    program.producers.some((producer) => / -O0\b/.test(producer)) && "Some of the program was built with -O0",
    model &&
      `Cycles are modelled for ${model.title}${model.note ? ` (${model.note})` : ""}, with the data in L1 unless said otherwise`,
    model?.unvalidated && "That model has not been checked against a real processor",
    modules.sample && `Times come from ${format.plural(modules.sample.samples, "sample")}`,
    ...notes,
    report.left_out.length > 0 && "Some things are left out of this report; About this run names them",
  ];
  return [
    ...new Set(
      all
        .filter((text) => typeof text === "string")
        .map((text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".")),
    ),
  ];
}

/** @param {Row[]} findings */
function gainCurve(findings) {
  const saved = cumsum([0, ...findings.slice(0, 12).map((finding) => finding.saves ?? 0)]);
  const points = Array.from(saved, (share, x) => ({
    x,
    y: 1 / Math.max(0.02, 1 - share),
    title: findings[x - 1]?.title,
  }));
  return plot(
    { label: "Fixes applied, best first", whole: true },
    { label: "Speed-up of the program", format: format.times },
    { points, lines: [{ points: points.map(({ x, y }) => [x, y]) }], height: 220 },
  );
}

/** @param {Report} report */
export function summary(report) {
  const { sample, profile } = report.modules;
  const findings = rankedFindings(report);
  const hottest = report.loops
    .filter((loop) => loop.share >= 0.001)
    .sort((a, b) => b.share - a.share)
    .slice(0, 10);
  const saved = sum(findings, (finding) => finding.saves);
  const timeBars = hottest.map((loop) => ({
    name: loop.shown
      .replace(/^[^:]+:(?!:)/, "")
      .split("::")
      .slice(-2)
      .join("::"),
    values: [loop.share],
    href: link("loop", loop.id),
  }));
  return [
    h("p.verdict", {}, verdict(report, findings, hottest)),
    tiles([
      sample?.cpu_seconds !== undefined && [
        "CPU time",
        `${format.number(sample.cpu_seconds)} s`,
        "Of all threads and ranks",
      ],
      sample && ["Threads", format.count(sample.threads.length), "Those that were sampled"],
      profile && ["Instructions", format.compact(profile.instructions), "Executed, counted exactly"],
      saved > 0 && ["Possible", format.times(1 / Math.max(0.02, 1 - saved)), "With every fix applied"],
      ["Findings", format.count(findings.length)],
      ["Loops", format.count(report.loops.length), "In the functions that this report holds"],
    ]),
    h(
      "div.columns",
      {},
      card("What to change", findings.length ? findingList(report, findings) : note("Nothing stands out.")),
      h(
        "div",
        {},
        hottest.length
          ? card("Where the time goes", bars("Share of the CPU time", timeBars, { format: format.percent }))
          : missing("measured time", "bina -- PROGRAM ARGS"),
        saved > 0 && card("What the fixes add up to", gainCurve(findings)),
        card(
          "How far to trust this",
          h(
            "ul",
            {},
            doubts(report).map((text) => h("li", {}, text)),
          ),
        ),
      ),
    ),
  ];
}
