// What the arrays do to the caches, the threads and the NUMA nodes.
import { max, range, sum } from "d3";
import { bars } from "../charts/bars.js";
import { heatmap } from "../charts/heatmap.js";
import { plot } from "../charts/plot.js";
import { card, grid, h, missing, note, prose } from "../dom.js";
import { findingList } from "../findings.js";
import * as format from "../format.js";
import { link } from "../route.js";
import { recordTable } from "./records.js";

/** @typedef {import("../data.js").Report} Report */
/** @typedef {import("../data.js").Row} Row */

const MISSES = ["accesses", "footprint", "l1_misses", "l1_miss_rate", "l2_misses", "l3_misses"];
const SHARED = ["data", "kind", "field", "other.field", "file", "threads", "lines", "accesses"];
const MOST_BARS = 14;
const MOST_POINTS = 200;

/**
 * @param {Row} record one that may have a histogram of reuse distances
 * @param {string} [title]
 */
export function reuseCard({ reuse = [] }, title = "Reuse distance") {
  const total = sum(reuse, /** @param {Row} bucket */ (bucket) => bucket.accesses);
  /** @type {import("../charts/bars.js").Bar[]} */
  const rows = reuse.map(
    /** @param {Row} bucket */ ({ bytes, accesses }) => ({
      name: bytes ? `up to ${format.bytes(bytes)}` : "first use",
      values: [accesses / total],
    }),
  );
  const hint = "How much other data is touched between two uses of a line. A cache of that size would hold it.";
  return (
    total > 0 &&
    card(
      title,
      bars(
        "Share of the accesses",
        rows.filter((row) => row.values[0] >= 0.0005),
        { format: format.percent },
      ),
      note(hint),
    )
  );
}

/** @param {Row} topology */
function topologyCard({ nodes = [], this_machine: real }) {
  /** @param {Row} node */
  const box = (node) =>
    h(
      "div",
      {},
      h("dt", {}, `NUMA node ${node.id}`),
      h("dd", {}, node.threads?.length ? `threads ${node.threads.join(", ")}` : "idle"),
    );
  return card(
    "Topology",
    h("dl.tiles.nodes", {}, nodes.map(box)),
    note(
      real ? "This machine." : "The machine that --topology described.",
      nodes.length === 1 && " With one node, no access is remote; --topology predicts another machine.",
    ),
  );
}

/**
 * @param {Row} array
 * @param {Row[]} findings
 */
function arrayCards(array, findings) {
  /** @type {Row[]} */
  const pages = array.pages ?? [];
  const threads = max(pages, (page) => Number(page.accesses.length)) ?? 0;
  // Only touched pages are listed, and a stack's lie far from its start.
  const span = (pages.at(-1)?.page ?? 0) - pages[0].page + 1;
  const step = Math.ceil(span / MOST_POINTS);
  const columns = Math.ceil(span / step);
  const rows = range(threads).map(() => Array(columns).fill(0));
  /** @type {Map<string, import("../charts/plot.js").Point>} */
  const touches = new Map();
  for (const { page, accesses, first_touch: y } of pages) {
    const column = Math.floor((page - pages[0].page) / step);
    rows.forEach((row, thread) => (row[column] += (accesses[thread] ?? 0) / step));
    if (y !== undefined)
      touches.set(`${column} ${y}`, { x: page - pages[0].page, y, size: 3, title: `Page ${page}: thread ${y}` });
  }
  const map = heatmap(rows, { across: "Page", up: "Thread", unit: "accesses", averages: true, step });
  const firstTouch = plot(
    { label: "Page", whole: true, domain: [0, span] },
    { label: "First thread to touch it", whole: true, domain: [-0.5, threads - 0.5] },
    { points: [...touches.values()], height: 200 },
  );
  const serial = findings.find((finding) => finding.id === "serial-first-touch");
  return h(
    "div.pair",
    {},
    card(
      "Accesses by thread and page",
      map,
      note(`Verdict: ${array.verdict}. `, "A band for each thread means that its pages can lie on its node."),
    ),
    card(
      "First touch",
      firstTouch,
      note(
        prose(
          serial?.why ??
            "A page lies on the node of the thread that touches it first, so this should look like the map of accesses.",
        ),
      ),
    ),
  );
}

/**
 * @param {Report} report
 * @param {Row} numa
 * @param {string | null} wanted the position of the array to show
 */
function numaCards(report, numa, wanted) {
  /** @type {Row[]} */
  const arrays = numa.data.toSorted(
    /** @type {(a: Row, b: Row) => number} */ (a, b) => b.reads + b.writes - a.reads - a.writes,
  );
  const troubled = arrays.findIndex(({ name }) =>
    numa.findings.some(/** @param {Row} finding */ (finding) => finding.data === name),
  );
  const chosen = arrays[wanted === null ? Math.max(0, troubled) : Number(wanted)];
  const top = arrays
    .slice(0, MOST_BARS)
    .map((array, i) => ({ array, name: array.name, href: link("memory", undefined, { array: String(i) }) }));
  const unused = arrays.flatMap((array) =>
    (array.unused ?? []).map(/** @param {Row} row */ (row) => ({ data: array.name, ...row })),
  );
  const findings = numa.findings.filter(/** @param {Row} finding */ (finding) => finding.data === chosen?.name);
  /** @param {Event} event */
  const choose = (event) =>
    (location.hash = link("memory", undefined, { array: /** @type {HTMLSelectElement} */ (event.target).value }));
  const menu = h(
    "select",
    { change: choose, "aria-label": "Array" },
    arrays.map((array, i) =>
      h("option", { value: i, selected: array === chosen }, `${array.name} (${format.bytes(array.size)})`),
    ),
  );
  return [
    h("h2.section", {}, "Pages and NUMA nodes"),
    grid(
      numa.topology && topologyCard(numa.topology),
      card(
        "Sizes",
        bars(
          "Size",
          top.map((bar) => ({ ...bar, values: [bar.array.size] })),
          { format: format.bytes },
        ),
      ),
      card(
        "Reads and writes",
        bars(
          "Accesses",
          top.map((bar) => ({ ...bar, values: [bar.array.reads, bar.array.writes] })),
          { series: ["reads", "writes"], format: format.compact },
        ),
      ),
      card(
        "Unused by a thread",
        unused.length ? recordTable(report, unused, { rows: 6 }) : note("Every thread reads and writes every array."),
        note("An array that no thread writes can be duplicated on each node."),
      ),
    ),
    chosen && h("div.tabs", {}, h("label", {}, "Array ", menu)),
    chosen?.pages?.length > 0 && arrayCards(chosen, findings),
    findings.length > 0 && card(`What to change in ${chosen.name}`, findingList(report, findings)),
  ];
}

/**
 * @param {Report} report
 * @param {Row} memprof
 */
function cacheCards(report, memprof) {
  const matrix =
    memprof.matrix?.length > 1 &&
    heatmap(memprof.matrix, { across: "Thread", up: "Thread", unit: "shared accesses", width: 380 });
  const affinity = memprof.findings.find(/** @param {Row} finding */ (finding) => finding.id === "affinity");
  return [
    h("h2.section", {}, "Caches and sharing"),
    memprof.findings.length > 0 && card("What to change", findingList(report, memprof.findings, 3)),
    grid(
      reuseCard(memprof),
      matrix &&
        card(
          "Which threads share data",
          matrix,
          note(prose(affinity?.fix ?? "Threads that share much should run on cores that share a cache.")),
        ),
    ),
    memprof.shared?.length > 0 &&
      card("Cache lines that threads share", recordTable(report, memprof.shared, { only: SHARED })),
    card("Arrays", recordTable(report, memprof.data, { sort: "l1_misses", only: ["name", "kind", "size", ...MISSES] })),
    card("Loops", recordTable(report, memprof.loops, { sort: "l1_misses", only: ["id", "file", "data", ...MISSES] })),
  ];
}

/**
 * @param {Report} report
 * @param {import("../route.js").Route} route
 */
export function memory(report, { options }) {
  const { numa, memprof } = report.modules;
  return [
    ...(numa
      ? numaCards(report, numa, options.get("array"))
      : [missing("map of pages and threads", "bina -m numa -- PROGRAM ARGS")]),
    ...(memprof
      ? cacheCards(report, memprof)
      : [missing("cache misses, sharing or reuse", "bina -m memprof -- PROGRAM ARGS")]),
  ];
}
