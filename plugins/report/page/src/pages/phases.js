// Phases by code and by memory, and MICA's traits.
import { groups } from "d3";
import { bars } from "../charts/bars.js";
import { space } from "../charts/space.js";
import { timeline } from "../charts/timeline.js";
import { card, grid, h, missing, note, tiles } from "../dom.js";
import * as format from "../format.js";
import { table } from "../table.js";

/** @typedef {import("../data.js").Report} Report */
/** @typedef {import("../data.js").Row} Row */

/** @param {Row[]} [parts] */
const topOf = (parts = []) =>
  parts
    .slice(0, 2)
    .map(({ name, share }) => `${format.shorten(name, 20)} ${Math.round(100 * share)}%`)
    .join(", ");

/** @type {import("../table.js").Column[]} */
const PHASE_COLUMNS = [
  { key: "label", title: "Phase" },
  { key: "weight", bar: true, help: "Its share of the run's instructions" },
  { key: "point", title: "Representative", help: "The interval nearest to its centre" },
  { key: "working_set" },
  { key: "loops", title: "Top loops", value: (phase) => topOf(phase.loops) },
  { key: "arrays", title: "Top arrays", value: (phase) => topOf(phase.arrays) },
];

/** @type {Record<string, string>} */
const ANALYSES = {
  ilp: "Parallelism by window",
  itypes: "Instruction mix",
  ppm: "Branches",
  reg: "Registers",
  stride: "Strides",
  memfootprint: "Footprint",
  memstackdist: "Reuse distance",
};

/**
 * One chart for each analysis and unit.
 * @param {Row[]} traits
 */
const traitCards = (traits) =>
  groups(traits, ({ analysis, per }) => `${analysis} ${per}`).map(([, same]) => {
    const [{ analysis, per }] = same;
    const rows = same.map(({ name, value }) => ({ name: name.replaceAll("_", " "), values: [value ?? 0] }));
    return card(ANALYSES[analysis] ?? analysis, bars(per ? `For each ${per}` : "Count", rows));
  });

/** @param {Row} records */
function phaseCards(records) {
  const kinds = [
    ["By code (BBV)", records.bbv],
    ["By memory (MV)", records.mv],
  ].filter(([, kind]) => kind?.labels?.length);
  if (!kinds.length) return [note("The run was too short to have phases.")];
  const spaces = kinds.map(([name, kind]) => {
    const chosen = new Set(kind.points);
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
        kind.phases?.length > 0 &&
        card(`The phases ${name.replace("By", "by")}`, table(PHASE_COLUMNS, kind.phases, { sort: "weight" })),
    ),
  ];
}

/** @param {Report} report */
export function phases(report) {
  const { phases: records, mica } = report.modules;
  return [
    ...(records ? phaseCards(records) : [missing("phases", "bina -m phases -- PROGRAM ARGS")]),
    ...(mica
      ? [h("h2.section", {}, "Traits (MICA)"), grid(traitCards(mica.traits))]
      : [missing("traits of the workload", "bina -m mica -- PROGRAM ARGS")]),
  ];
}
