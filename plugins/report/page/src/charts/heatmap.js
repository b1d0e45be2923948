import { interpolateCividis, max, mean, range, scaleLinear } from "d3";
import { s } from "../dom.js";
import { compact } from "../format.js";
import { bottomAxis, figure, leftAxis } from "./frame.js";

const MARGIN = 18; // of the averages

/**
 * @param {number} left
 * @param {number} y
 * @param {number} most
 * @param {string} unit
 */
const colourKey = (left, y, most, unit) =>
  [
    s("text.end.value", { x: left - 5, y: y + 9 }, "0"),
    range(20).map((i) => s("rect", { x: left + 6 * i, y, width: 6.3, height: 10, fill: interpolateCividis(i / 19) })),
    s("text.value", { x: left + 126, y: y + 9 }, `${compact(most)} ${unit}`),
  ].flat();

/**
 * A matrix as colours, with row 0 at the bottom. Each column may stand for `step` of them.
 * @param {number[][]} rows
 * @param {{ across: string, up: string, unit: string, averages?: boolean, step?: number, width?: number }} options
 */
export function heatmap(rows, { across, up, unit, averages, step = 1, width = 520 }) {
  const columns = step * (rows[0]?.length ?? 0);
  const most = max(rows.flat()) || 1;
  const [left, right, top] = [52, width - (averages ? 2.5 * MARGIN : 12), averages ? 26 + MARGIN : 26];
  const bottom = top + Math.min(280, 30 * rows.length);
  const x = scaleLinear([-0.5, columns - 0.5], [left, right]);
  const y = scaleLinear([-0.5, rows.length - 0.5], [bottom, top]);
  const height = (bottom - top) / rows.length;
  /** @type {(column: number, y: number, height: number, value: number, who: string) => SVGElement} */
  const cell = (column, at, tall, value, who) => {
    const [from, to] = [x(column * step - 0.5), x((column + 1) * step - 0.5)];
    const title = `${who}, ${across.toLowerCase()} ${column * step}: ${compact(value)} ${unit}`;
    return s("rect.cell", {
      x: from,
      y: at,
      width: to - from,
      height: tall,
      fill: interpolateCividis(value / most),
      title,
    });
  };
  const body = rows.flatMap((row, r) => row.map((value, c) => cell(c, y(r + 0.5), height, value, `${up} ${r}`)));
  const margins = averages && [
    s("text.end.value", { x: left - 8, y: top - 7 }, "mean"),
    s("text.middle.value", { x: right + MARGIN, y: top - 7 }, "mean"),
    ...rows[0].map((_, c) => cell(c, top - MARGIN, MARGIN - 4, mean(rows, (row) => row[c]) ?? 0, "Mean")),
    ...rows.map((row, r) => {
      const value = mean(row) ?? 0;
      return s("rect.cell", {
        x: right + MARGIN / 2,
        y: y(r + 0.5),
        width: MARGIN,
        height,
        fill: interpolateCividis(value / most),
        title: `${up} ${r}: ${compact(value)} ${unit} on average`,
      });
    }),
  ];
  return figure(
    `${unit} by ${up} and ${across}`,
    width,
    bottom + 42,
    bottomAxis(
      { scale: x, ticks: x.ticks(6).filter(Number.isInteger), format: compact, label: across },
      bottom,
      bottom,
    ),
    leftAxis({ scale: y, ticks: y.ticks(8).filter(Number.isInteger), format: compact, label: up }, left, left),
    colourKey(left + 10, 4, most, unit),
    body,
    margins,
  );
}
