// Phases by code and by memory, and MICA's traits.
import { space } from "../charts/space.js";
import { timeline } from "../charts/timeline.js";
import { card, h, missing, note, tiles } from "../dom.js";
import * as format from "../format.js";
import { moduleCards, recordTable } from "./records.js";

/** @typedef {import("../data.js").Report} Report */
/** @typedef {import("../data.js").Row} Row */

/**
 * @param {Report} report
 * @param {Row} records
 */
function phaseCards(report, records) {
  const kinds = [
    ["By code (BBV)", records.bbv],
    ["By memory (MV)", records.mv],
  ].filter(([, kind]) => kind?.labels?.length);
  if (!kinds.length) return [note("The run was too short to have phases.")];
  const spaces = kinds.map(([name, kind]) => {
    const chosen = new Set(
      kind.points.map(
        /** @param {Row | number} point */ (point) => (typeof point === "number" ? point : point.interval),
      ),
    );
    return (
      kind.coordinates &&
      card(
        name,
        space(name, kind.coordinates, kind.labels, chosen),
        note(
          "One mark for each interval; the large ones represent their phases. Drag, or use the arrow keys, to turn it.",
        ),
      )
    );
  });
  return [
    tiles([
      ["Intervals", format.count(kinds[0][1].labels.length)],
      ...kinds.map(([name, kind]) => /** @type {[string, string]} */ ([name, format.plural(kind.k, "phase")])),
      records.agreement !== undefined && [
        "Agreement",
        format.fixed(records.agreement),
        "The adjusted Rand index: 1 if both cut the run alike, 0 by chance",
      ],
    ]),
    card("Phases over time", timeline(kinds.map(([name, kind]) => ({ name, labels: kind.labels })))),
    h("div.pair", {}, spaces),
    ...kinds.map(
      ([name, kind]) =>
        kind.phases?.length > 0 && card(`The phases ${name.replace("By", "by")}`, recordTable(report, kind.phases)),
    ),
  ];
}

/** @param {Report} report */
export function phases(report) {
  const { phases: records, mica } = report.modules;
  return [
    ...(records ? phaseCards(report, records) : [missing("phases", "bina -m phases -- PROGRAM ARGS")]),
    ...(mica
      ? [h("h2.section", {}, "Traits (MICA)"), ...moduleCards(report, "mica")]
      : [missing("traits of the workload", "bina -m mica -- PROGRAM ARGS")]),
  ];
}
