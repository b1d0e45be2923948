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

const MOST_BARS = 14;
const MOST_POINTS = 600;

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
function topologyCard({ nodes = [], description }) {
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
      description,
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
  const step = Math.ceil(pages.length / MOST_POINTS);
  const touches = pages.flatMap((page, x) =>
    x % step || page.first_touch === undefined
      ? []
      : [{ x, y: page.first_touch, size: 2.5, title: `Page ${x}: thread ${page.first_touch}` }],
  );
  const map = heatmap(
    range(threads).map((thread) => pages.map((page) => page.accesses[thread] ?? 0)),
    { across: "Page", up: "Thread", unit: "accesses", averages: true },
  );
  const firstTouch = plot(
    { label: "Page", whole: true },
    { label: "First thread to touch it", whole: true, domain: [0, Math.max(1, threads - 1)] },
    { points: touches, height: 200 },
  );
  const serial = findings.find((finding) => finding.id === "serial-first-touch");
  return h(
    "div.pair",
    {},
    card(
      "Accesses by thread and page",
      map,
      note(prose(array.verdict ?? "A band for each thread means that its pages can lie on its node.")),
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
    memprof.shared?.length > 0 && card("Cache lines that threads share", recordTable(report, memprof.shared)),
    card("Arrays", recordTable(report, memprof.data, { sort: "l1_misses", skip: ["object"] })),
    card("Loops", recordTable(report, memprof.loops, { sort: "l1_misses", skip: ["object", "function", "header"] })),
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
