// The call graph, and each function's control flow or dominator tree.
import { sum } from "d3";
import { allFindings, loadCode } from "../data.js";
import { card, h, note } from "../dom.js";
import * as format from "../format.js";
import { cluster, preorder } from "../graph/fold.js";
import { graphView } from "../graph/view.js";
import { assembly, sideBySide } from "../listing.js";
import { functionKey, link } from "../route.js";
import { table } from "../table.js";

/** @typedef {import("../data.js").Report} Report */
/** @typedef {import("../data.js").Code} Code */
/** @typedef {import("../graph/fold.js").Item} Item */

const SHOWN_INSTRUCTIONS = 6;
const HUB_EDGES = 16; // a block with this many, such as an interpreter's dispatch, is never hidden in a region

/** @param {Report} report */
function callGraph(report) {
  const timed = report.calls.some((call) => call.share);
  const edges = report.calls.map(({ from, to, share, count }) => ({ from, to, weight: timed ? share : count }));
  /** @type {number[][]} */
  const callees = report.functions.map(() => []);
  for (const edge of edges.toSorted((a, b) => (b.weight ?? 0) - (a.weight ?? 0))) callees[edge.from].push(edge.to);
  const called = new Set(edges.map((edge) => edge.to));
  const numbers = [...report.functions.keys()];
  const depths = preorder([...numbers.filter((i) => !called.has(i) && callees[i].length), ...numbers], callees);
  const hot = new Set(
    numbers.filter((i) => (report.functions[i].inside ?? report.functions[i].work ?? 0) >= 0.01).slice(0, 36),
  );
  /** @type {Item[]} */
  const nodes = report.functions.map((func, i) => ({
    id: `f${i}`,
    title: format.shorten(func.shown, 44),
    text: func.shown,
    landmarks: [[func.shown, func.inside ?? func.blocks / (func.name.startsWith("sub_") ? 1e9 : 1e6)]],
    lines: [
      [format.source(func) || format.basename(func.object), func.share && format.percent(func.share)]
        .filter(Boolean)
        .join("  "),
    ],
    share: func.share ?? (timed ? 0 : (func.work ?? 0)),
    size: 1,
    depth: depths.get(i) ?? 0,
    pinned: hot.has(i),
    node: i,
  }));
  // In a run, what took next to no time is one cluster, out of the way.
  const ordered = [...depths.keys()].map((i) => nodes[i]);
  const cold = hot.size ? ordered.filter((item) => !item.pinned) : [];
  const rest =
    cold.length > 1 &&
    cluster({ id: "rest", title: "the other functions", lines: [], kind: "region", aside: true }, cold, "function");
  const root = cluster(
    { id: "all", title: "", lines: [] },
    rest ? [...ordered.filter((item) => item.pinned), rest] : ordered,
    "function",
  );
  /** @param {Item} item */
  const describe = ({ node }) => {
    const func = node === undefined ? undefined : report.functions[node];
    return (
      func && [
        h("h3", {}, func.shown),
        note(`${format.basename(func.object)}, ${format.plural(func.blocks, "block")}`),
        h("a", { href: link("flow", functionKey(func)) }, "Open its control flow"),
      ]
    );
  };
  return graphView({
    name: "Call graph",
    directions: ["LR", "TB"],
    root,
    nodes,
    edges,
    describe,
    formatWeight: timed ? format.percent : format.compact,
  });
}

/** @param {Code} code */
function blockItems(code) {
  /** @type {number[][]} */
  const dominated = code.blocks.map(() => []);
  code.blocks.forEach(({ idom }, i) => idom !== undefined && dominated[idom].push(i));
  const depths = preorder(
    [...code.blocks.keys()].filter((i) => code.blocks[i].idom === undefined),
    dominated,
  );
  const degrees = code.blocks.map(() => 0);
  for (const { from, to } of code.edges) (degrees[from]++, degrees[to]++);
  const work = sum(code.blocks, (block) => (block.count ?? 0) * block.instructions.length);
  const time = sum(code.blocks, (block) => sum(block.instructions, (insn) => insn.share));
  /** @type {Item[]} */
  const nodes = code.blocks.map(({ instructions, count }, i) => {
    const [{ address, file, line }] = instructions;
    const texts = instructions.map((insn) =>
      insn.callee ? `${insn.text.split(" ")[0].padEnd(6)} ${insn.callee}` : insn.text,
    );
    const place = file === undefined ? "" : format.source({ file: code.sources[file].path, line });
    const lines =
      texts.length > SHOWN_INSTRUCTIONS
        ? [
            ...texts.slice(0, SHOWN_INSTRUCTIONS - 2),
            `… ${texts.length - SHOWN_INSTRUCTIONS + 1} more`,
            ...texts.slice(-1),
          ]
        : texts;
    return {
      id: address,
      landmarks: instructions.flatMap(({ callee }) => (callee && !callee.startsWith("sub_") ? [[callee, 1]] : [])),
      title: `${address}  ${place}`.trim(),
      lines: lines.map((text) => format.shorten(text, 40)),
      text: [place, ...instructions.map((insn) => insn.address), ...texts].join("\n"),
      share: time ? sum(instructions, (insn) => insn.share) / time : ((count ?? 0) * instructions.length) / (work || 1),
      size: 1,
      depth: depths.get(i) ?? 0,
      pinned: degrees[i] >= HUB_EDGES || i === 0,
      node: i,
    };
  });
  return { nodes, order: [...depths.keys()] };
}

/**
 * Puts blocks into their loops. Each loop takes the place of its first block in the order of the dominator tree.
 * @param {Report} report
 * @param {Code} code
 * @param {Item[]} nodes
 * @param {number[]} order
 */
function nest(report, code, nodes, order) {
  /** @type {Map<number | undefined, (Item | number)[]>} */
  const members = new Map([[undefined, []]]);
  /** @type {(loop: number | undefined, member: Item | number) => void} */
  const add = (loop, member) => {
    if (loop !== undefined && !members.has(loop)) (members.set(loop, []), add(report.loops[loop].parent, loop));
    members.get(loop)?.push(member);
  };
  for (const i of order) add(code.blocks[i].loop, nodes[i]);
  /** @type {(loop: number | undefined) => Item[]} */
  const itemsOf = (loop) =>
    (members.get(loop) ?? []).map((member) => {
      if (typeof member !== "number") return member;
      const { id, shown, cycles, inside, ...place } = report.loops[member];
      const facts = [
        format.source({ file: place.file, line: place.line }),
        inside && `${format.percent(inside)} of the time`,
        cycles && `${format.fixed(cycles)} cycles`,
      ];
      const about = {
        id: `loop${member}`,
        title: format.shorten(shown, 40),
        lines: facts.filter(Boolean),
        href: link("loop", id),
      };
      const made = cluster({ ...about, kind: "loop" }, itemsOf(member), "block");
      return Object.assign(made, { text: `${shown}\n${facts[0]}`, pinned: made.size > nodes.length / 10 });
    });
  return cluster({ id: "all", title: "", lines: [] }, itemsOf(undefined), "block");
}

/**
 * @param {Report} report
 * @param {import("../data.js").Func} func
 * @param {string} view
 */
async function functionFlow(report, func, view) {
  const code = await loadCode(func);
  const findings = allFindings(report).filter((finding) => finding.function === func.name);
  const tabs = Object.entries({ graph: "Control flow", dominators: "Dominator tree", code: "Source and assembly" }).map(
    ([name, label]) =>
      h(
        "a.tab",
        { href: link("flow", functionKey(func), { view: name }), "aria-current": name === view && "true" },
        label,
      ),
  );
  const heading = [
    h("h2.subject", {}, func.shown),
    h(
      "p.where",
      {},
      h("span", {}, format.source(func) || func.address),
      h("span", {}, format.basename(func.object)),
      h("span", {}, format.plural(func.blocks, "block")),
      h("a", { href: link("flow", undefined, { at: `f${report.functions.indexOf(func)}` }) }, "Show in the call graph"),
    ),
    h("nav.tabs", {}, tabs),
  ];
  if (view === "code") return [...heading, card("", sideBySide(code, code.blocks, findings))];
  const { nodes, order } = blockItems(code);
  const dominators = code.blocks.flatMap(({ idom }, to) => (idom === undefined ? [] : [{ from: idom, to }]));
  /** @param {Item} item */
  const describe = ({ node, href, title }) =>
    node !== undefined
      ? [h("h3", {}, title), assembly([code.blocks[node]], findings)]
      : href && h("a", { href }, `Open the page of ${title}`);
  const edges = view === "dominators" ? dominators : code.edges;
  return [
    ...heading,
    graphView({
      name: `${func.shown} ${view}`,
      directions: ["TB"],
      root: nest(report, code, nodes, order),
      nodes,
      edges,
      describe,
      formatWeight: format.compact,
    }),
  ];
}

/**
 * @param {Report} report
 * @param {import("../route.js").Route} route
 */
export function flow(report, { item, options }) {
  const func = report.functions.find((each) => functionKey(each) === item);
  if (func) return functionFlow(report, func, options.get("view") ?? "graph");
  if (!report.functions.length) return [note("This report holds no code.")];
  /** @type {import("../table.js").Column[]} */
  const columns = [
    {
      key: "shown",
      title: "Function",
      link: (row) => link("flow", functionKey(/** @type {import("../data.js").Func} */ (row))),
    },
    { key: "file", title: "Source", value: (row) => format.source(row) || format.basename(row.object) },
    { key: "share", title: "Time", bar: true },
    { key: "inside", title: "All inside", format: format.percent },
    { key: "calls" },
    { key: "blocks" },
  ];
  return [
    callGraph(report),
    card("Functions", table(columns, report.functions, { sort: report.modules.sample ? "share" : "blocks" })),
  ];
}
