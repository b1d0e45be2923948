import { extent, line, range as steps, scaleLinear, scaleLog } from "d3";
import { s } from "../dom.js";
import { compact } from "../format.js";
import { bottomAxis, colour, figure, leftAxis, legend } from "./frame.js";

/** @typedef {{ x: number, y: number, title?: string, href?: string, size?: number, series?: number, label?: string }} Point */
/** @typedef {{ points: [number, number][], label?: string, below?: boolean, guide?: boolean }} Line a guide is grey */
/** @typedef {{ label: string, log?: boolean, whole?: boolean, domain?: number[], format?: (value: number) => string }} Scale */

/**
 * @param {Scale} wanted
 * @param {number[]} values
 * @param {number[]} range
 * @returns {import("./frame.js").Axis}
 */
function axisFor({ label, log, whole, domain, format = compact }, values, range) {
  const [low = 0, high = 1] = domain ?? extent(log ? values : [0, ...values]);
  const scale = log ? scaleLog([low, high], range).base(2) : scaleLinear([low, high || 1], range);
  if (!domain && !log) scale.nice(6);
  const all = log
    ? steps(Math.ceil(Math.log2(low)), Math.log2(high) + 1e-9).map((power) => 2 ** power)
    : scale.ticks(6).filter((tick) => !whole || Number.isInteger(tick));
  return { scale, label, format, ticks: all.filter((_, i) => i % Math.ceil(all.length / 9) === 0) };
}

/**
 * Points and lines on two axes.
 * @param {Scale} across
 * @param {Scale} up
 * @param {{ points?: Point[], lines?: Line[], series?: string[], width?: number, height?: number }} content
 */
export function plot(across, up, { points = [], lines = [], series = [], width = 520, height = 280 }) {
  const [left, right, top, bottom] = [62, width - 24, series.length ? 26 : 12, height - 42];
  const all = [...points.map(({ x, y }) => [x, y]), ...lines.flatMap((each) => each.points)];
  const x = axisFor(
    across,
    all.map(([value]) => value),
    [left, right],
  );
  const y = axisFor(
    up,
    all.map(([, value]) => value),
    [bottom, top],
  );
  const path = line()
    .x(([value]) => x.scale(value))
    .y(([, value]) => y.scale(value));
  const drawn = lines.map(({ points: along, label, below, guide }, i) => {
    const [atX, atY] = along[0];
    const caption =
      label &&
      s(
        below ? "text.value.halo" : "text.value.halo.end",
        { x: x.scale(atX), y: y.scale(atY) + (below ? 14 : -6) },
        label,
      );
    return [
      s(guide ? "path.guide" : "path.line", { d: path(along) ?? "", stroke: guide ? undefined : colour(i) }),
      caption,
    ];
  });
  /** @type {number[][]} */
  const captioned = [];
  const dots = points.map((point) => {
    const [cx, cy, r] = [x.scale(point.x), y.scale(point.y), point.size ?? 3.5];
    const dot = s("circle.dot", { cx, cy, r, fill: colour(point.series ?? 0), title: point.title });
    const isFree = captioned.every(([otherX, otherY]) => Math.abs(otherX - cx) > 150 || Math.abs(otherY - cy) > 14);
    const caption =
      point.label && isFree && captioned.push([cx, cy]) && s("text.halo", { x: cx + r + 3, y: cy + 4 }, point.label);
    return s(point.href ? "a" : "g", { href: point.href }, dot, caption);
  });
  return figure(
    `${up.label} by ${across.label}`,
    width,
    height,
    bottomAxis(x, top, bottom),
    leftAxis(y, left, right),
    legend(series, left),
    drawn,
    dots,
  );
}
