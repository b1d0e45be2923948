import { max, scaleLinear, sum, ticks } from "d3";
import { s } from "../dom.js";
import { bytes, number, shorten } from "../format.js";
import { bottomAxis, colour, figure, legend } from "./frame.js";

const WIDTH = 520;
const ROW = 22;

/** @typedef {{ name: string, values: number[], href?: string, strong?: boolean }} Bar */

/**
 * Horizontal bars, stacked where a row has several values. If some are `strong`, they stand out.
 * @param {string} label of the axis
 * @param {Bar[]} rows
 * @param {{ series?: string[], format?: (value: number) => string }} [options]
 */
export function bars(label, rows, { series = [], format = number } = {}) {
  const top = series.length ? 22 : 4;
  const bottom = top + ROW * rows.length;
  const left = 14 + 6.4 * Math.min(30, max(rows, (row) => row.name.length) ?? 0);
  const most = max(rows, (row) => sum(row.values)) || 1;
  const unit = format === bytes ? 1024 ** Math.floor(Math.log2(most) / 10) : 1; // so that ticks are round in it
  const x = scaleLinear([0, most], [left, WIDTH - 62]);
  const marks = rows.map(({ name, values, href, strong }, i) => {
    const y = top + ROW * i;
    const caption = s("text.end", { x: left - 8, y: y + 15, title: name }, shorten(name, 30));
    const parts = values.map((value, k) =>
      s("rect", {
        x: x(sum(values.slice(0, k))),
        y: y + 4,
        width: Math.max(0, x(value) - left),
        height: ROW - 7,
        fill: colour(strong ? 1 : k),
        title: `${name}${series[k] ? `, ${series[k]}` : ""}: ${format(value)}`,
      }),
    );
    const total = s("text.value", { x: x(sum(values)) + 5, y: y + 15 }, format(sum(values)));
    return s("g", {}, href ? s("a", { href }, caption) : caption, parts, total);
  });
  const axis = bottomAxis(
    { scale: x, ticks: ticks(0, most / unit, 4).map((tick) => tick * unit), format, label },
    top,
    bottom,
  );
  return figure(label, WIDTH, bottom + 42, axis, legend(series, Math.min(left, 60)), marks);
}
