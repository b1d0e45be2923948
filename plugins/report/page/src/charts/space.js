// Points in three dimensions, turned by dragging or by the arrow keys.
import { drag, max, mean, select, symbol, symbolsFill } from "d3";
import { s } from "../dom.js";
import { colour, figure } from "./frame.js";

const SIZE = 420;
const KEYS = new Map([
  ["ArrowLeft", [-15, 0]],
  ["ArrowRight", [15, 0]],
  ["ArrowUp", [0, -15]],
  ["ArrowDown", [0, 15]],
]);

/**
 * A phase has a shape as well as a colour, since there may be more phases than colours.
 * @param {number} label
 * @param {number} size
 */
const shapeOf = (label, size) =>
  symbol(symbolsFill[(label + Math.floor(label / 8)) % symbolsFill.length], size)() ?? "";

/**
 * @param {string} name
 * @param {number[][]} coordinates
 * @param {number[]} labels
 * @param {Set<number>} chosen the positions of the representatives
 */
export function space(name, coordinates, labels, chosen) {
  const centre = [0, 1, 2].map((axis) => mean(coordinates, (point) => point[axis]) ?? 0);
  const centred = coordinates.map((point) => centre.map((middle, axis) => (point[axis] ?? 0) - middle));
  const radius = max(centred, (point) => Math.hypot(...point)) || 1;
  const scene = s("g");
  const angles = { yaw: 0.6, pitch: 0.35 };

  /** @param {number[]} point */
  function project([x, y, z]) {
    const [turnedX, turnedZ] = [
      x * Math.cos(angles.yaw) + z * Math.sin(angles.yaw),
      z * Math.cos(angles.yaw) - x * Math.sin(angles.yaw),
    ];
    const [up, depth] = [
      y * Math.cos(angles.pitch) - turnedZ * Math.sin(angles.pitch),
      y * Math.sin(angles.pitch) + turnedZ * Math.cos(angles.pitch),
    ];
    return { x: SIZE / 2 + (0.42 * SIZE * turnedX) / radius, y: SIZE / 2 - (0.42 * SIZE * up) / radius, depth };
  }

  const axes = [0, 1, 2].map((axis) => [s("line.guide"), s("text.middle.value", {}, `axis ${axis + 1}`)]);
  const marks = centred.map((_, i) =>
    s(chosen.has(i) ? "path.dot.chosen" : "path.dot", {
      d: shapeOf(labels[i], chosen.has(i) ? 150 : 45),
      fill: colour(labels[i]),
      title: `Interval ${i}, phase ${labels[i]}`,
    }),
  );

  /** @param {number[]} movement in pixels */
  function turn([dx, dy]) {
    angles.yaw += dx / 100;
    angles.pitch += dy / 100;
    axes.forEach(([line, caption], axis) => {
      const [from, to] = [-1, 1].map((end) => project([0, 1, 2].map((k) => (k === axis ? end * radius : 0))));
      select(line).attr("x1", from.x).attr("y1", from.y).attr("x2", to.x).attr("y2", to.y);
      select(caption)
        .attr("x", to.x)
        .attr("y", to.y - 5);
    });
    const placed = centred.map((point, i) => ({ ...project(point), mark: marks[i], front: chosen.has(i) }));
    placed.sort((a, b) => Number(a.front) - Number(b.front) || a.depth - b.depth);
    for (const { mark, x, y } of placed) mark.setAttribute("transform", `translate(${x.toFixed(1)} ${y.toFixed(1)})`);
    scene.replaceChildren(...axes.flat(), ...placed.map(({ mark }) => mark));
  }

  turn([0, 0]);
  const result = figure(name, SIZE, SIZE, scene);
  select(/** @type {Element} */ (result.firstChild))
    .attr("tabindex", 0)
    .classed("turnable", true)
    .call(drag().on("drag", (event) => turn([event.dx, event.dy])))
    .on("keydown", (event) => {
      const movement = KEYS.get(event.key);
      if (movement) (event.preventDefault(), turn(movement));
    });
  return result;
}
