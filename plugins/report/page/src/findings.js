import { h, prose } from "./dom.js";
import * as format from "./format.js";
import { link } from "./route.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Report} Report */

/**
 * The link to a loop's page, if the report has its code.
 * @param {Report} report
 * @param {string | undefined} id
 */
export const loopLink = (report, id) => (report.loops.some((loop) => loop.id === id) ? link("loop", id) : undefined);

/**
 * @param {Report} report
 * @param {Row} finding
 */
export function findingCard(report, finding) {
  const loop = report.loops.find(({ id }) => id === finding.loop);
  const owner = format.shorten(loop?.shown ?? finding.loop ?? finding.function ?? "", 70);
  const gain = finding.gain_text ?? (typeof finding.gain === "number" ? format.times(finding.gain) : finding.gain);
  const facts = [
    ["Why", finding.why],
    ["Seen", finding.seen],
    ["Also at", finding.also?.join(", ")],
    ["Fix", finding.fix],
    ["Gain", gain],
  ].filter(([, text]) => text);
  const share = finding.saves ? finding.share : loop?.share;
  const explanation = report.explanations[finding.id];
  return h(
    "article.finding",
    {},
    h(
      "header",
      {},
      finding.saves > 0 &&
        h(
          "span.badge.strong",
          { title: "The share of the run's time that the fix would save" },
          `saves ${format.percent(finding.saves)}`,
        ),
      !finding.saves &&
        finding.gain > 1 &&
        h("span.badge.strong", { title: "How much faster the loop would be" }, format.times(finding.gain)),
      h("h3", {}, prose(finding.title ?? format.title(finding.id))),
      h("span.badge", {}, finding.id),
    ),
    h(
      "p.where",
      {},
      [
        format.source(finding),
        loop ? h("a", { href: link("loop", loop.id) }, owner) : owner,
        finding.data && h("code", {}, finding.data),
        share > 0 && `${format.percent(share)} of the time`,
      ]
        .filter(Boolean)
        .map((part) => h("span", {}, part)),
    ),
    h(
      "dl",
      {},
      facts.map(([label, text]) => [h("dt", {}, label), h("dd", {}, prose(text))]),
    ),
    explanation && h("details", {}, h("summary", {}, "What this means"), h("pre", {}, explanation)),
  );
}

/**
 * The first few findings, and the rest on demand.
 * @param {Report} report
 * @param {Row[]} findings
 * @param {number} [step]
 */
export function findingList(report, findings, step = 8) {
  const list = h("div");
  const more = h("button.more", { click: () => add(5 * step) });
  /** @param {number} amount */
  function add(amount) {
    list.append(
      ...findings
        .slice(list.children.length, list.children.length + amount)
        .map((finding) => findingCard(report, finding)),
    );
    more.hidden = list.children.length === findings.length;
    more.textContent = `Show more (${format.count(findings.length - list.children.length)} left)`;
  }
  add(step);
  return h("div", {}, list, more);
}
