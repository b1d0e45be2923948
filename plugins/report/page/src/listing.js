// Source beside assembly. Pointing at a line lights its instructions, and the other way round.
import { h, prose } from "./dom.js";
import * as format from "./format.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Block} Block */
/** @typedef {import("./data.js").Code} Code */

const CONTEXT = 3;
const MOST_INSTRUCTIONS = 1500;

/** @param {{ file?: number, line?: number }} place */
const keyOf = ({ file, line }) => (file === undefined ? undefined : `${file}:${line}`);

/**
 * @param {Row[]} findings
 * @param {number} columns
 */
const comments = (findings, columns) =>
  findings.map((finding) =>
    h("tr.comment", {}, h("td", { colspan: columns }, prose(`${finding.title ?? finding.why} [${finding.id}]`))),
  );

/**
 * @param {number | undefined} value
 * @param {format.Format} show
 */
const figure = (value, show) => h("td.number", {}, value ? show(value) : "");

/**
 * @param {Block[]} blocks
 * @param {Row[]} findings
 * @param {Row[]} [model] cqa's listing
 */
export function assembly(blocks, findings, model = []) {
  const modelled = new Map(model.map((row) => [row.address, row]));
  const has = {
    time: blocks.some((block) => block.instructions.some((insn) => insn.share)),
    count: blocks.some((block) => block.count),
  };
  const titles = [
    has.time && "Time",
    has.count && "Count",
    "Address",
    "Instruction",
    ...(model.length ? ["Latency", "Ports"] : []),
  ];
  const all = blocks.flatMap((block) =>
    block.instructions.map((insn, i) => ({ insn, count: block.count, first: i === 0 })),
  );
  const rows = all.slice(0, MOST_INSTRUCTIONS).flatMap(({ insn, count, first }) => {
    const cost = modelled.get(insn.address);
    const hint = [cost?.critical && "On the critical chain.", cost?.notes, insn.inlined && `Inlined: ${insn.inlined}`];
    const row = h(
      `tr${first ? ".first" : ""}${cost?.critical ? ".critical" : ""}`,
      { "data-place": keyOf(insn), title: hint.filter(Boolean).join("\n") || undefined },
      has.time && figure(insn.share, format.percent),
      has.count && figure(first ? count : undefined, format.compact),
      h("td.dim", {}, insn.address),
      h(
        "td.text",
        {},
        insn.text,
        insn.callee && h("span.dim", {}, `  ${format.shorten(insn.callee, 50)}`),
        insn.inlined && h("span.dim", {}, `  ‹${format.shorten(insn.inlined.split(" < ")[0], 24)}›`),
      ),
      model.length > 0 && [figure(cost?.latency, format.number), h("td.dim", {}, cost?.uops || cost?.notes)],
    );
    return [
      row,
      ...comments(
        findings.filter((finding) => finding.address === insn.address),
        titles.length,
      ),
    ];
  });
  const rest =
    all.length > MOST_INSTRUCTIONS &&
    h(
      "p.note",
      {},
      `${format.count(all.length - MOST_INSTRUCTIONS)} more are in the inner loops and the control-flow graph.`,
    );
  return h(
    "div.code",
    {},
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          titles.map((title) => title && h("th", {}, title)),
        ),
      ),
      h("tbody", {}, rows),
    ),
    rest,
  );
}

/**
 * The time and the count of each source line that has code in the blocks.
 * @param {Block[]} blocks
 */
function figuresByLine(blocks) {
  /** @type {Map<string | undefined, { share: number, count: number }>} */
  const lines = new Map();
  for (const block of blocks) {
    for (const insn of block.instructions) {
      const { share, count } = lines.get(keyOf(insn)) ?? { share: 0, count: 0 };
      lines.set(keyOf(insn), { share: share + (insn.share ?? 0), count: Math.max(count, block.count ?? 0) });
    }
  }
  return lines;
}

/**
 * @param {Code} code
 * @param {Block[]} blocks
 * @param {Row[]} findings
 */
function sourceText(code, blocks, findings) {
  const figures = figuresByLine(blocks);
  return code.sources.flatMap(({ path, lines, stale }, file) => {
    /** @param {number} line */
    const isNear = (line) =>
      Array.from({ length: 2 * CONTEXT + 1 }).some((_, i) => figures.has(keyOf({ file, line: line + i - CONTEXT })));
    const near = lines.filter(([line]) => isNear(line));
    const rows = near.flatMap(([line, text], i) => {
      const own = figures.get(keyOf({ file, line }));
      const spec = `tr${own ? "" : ".context"}${i > 0 && near[i - 1][0] < line - 1 ? ".first" : ""}`;
      const row = h(
        spec,
        { "data-place": own && keyOf({ file, line }), tabindex: own && 0 },
        figure(own?.share, format.percent),
        figure(own?.count, format.compact),
        h("td.number.dim", {}, line),
        h("td.text", {}, text),
      );
      return [
        row,
        ...comments(
          findings.filter((finding) => finding.file === path && finding.line === line),
          4,
        ),
      ];
    });
    const warning = stale && h("span.badge.warning", {}, "newer than the binary: lines may have moved");
    return near.length
      ? [h("table", {}, h("caption", { title: path }, format.basename(path), " ", warning), h("tbody", {}, rows))]
      : [];
  });
}

/**
 * @param {Code} code
 * @param {Block[]} blocks
 * @param {Row[]} findings
 * @param {Row[]} [model]
 */
export function sideBySide(code, blocks, findings, model) {
  const tables = sourceText(code, blocks, findings);
  const panes = [tables.length > 0 && h("div.code", {}, tables), assembly(blocks, findings, model)];
  /** @param {Event} event */
  function light(event) {
    const row = /** @type {Element} */ (event.target).closest("tr");
    const place = row?.dataset.place;
    for (const other of both.querySelectorAll("tr"))
      other.classList.toggle("lit", !!place && other.dataset.place === place);
    if (event.type === "mouseover") return;
    for (const pane of panes)
      if (pane && !pane.contains(row)) pane.querySelector(".lit")?.scrollIntoView({ block: "nearest" });
  }
  const both = h("div.panes", { mouseover: light, focusin: light, click: light }, panes);
  const reason = code.sources.length
    ? "The source text is not in this report."
    : "There are no source lines: build with -g.";
  return [both, !tables.length && h("p.note", {}, reason)];
}
