// What all plots share: axes, colours, a legend, and saving as SVG.
import { h, s } from "../dom.js";
import { shorten } from "../format.js";

const STYLES =
  "paint-order fill fill-opacity stroke stroke-width stroke-dasharray opacity font-family font-size font-weight text-anchor white-space";

/**
 * Okabe and Ito's colours, which colour-blind readers can tell apart. style.css has their values.
 * @param {number} index
 */
export const colour = (index) => `var(--series${index % 8})`;

/**
 * A file has no style sheet, so each element takes along the styles that it has now.
 * @param {SVGElement} svg
 * @param {string} name
 */
export function saveSvg(svg, name) {
  const copy = /** @type {SVGElement} */ (svg.cloneNode(true));
  const copies = copy.querySelectorAll("*");
  svg.querySelectorAll("*").forEach((element, i) => {
    const style = getComputedStyle(element);
    const declarations = STYLES.split(" ").map((property) => `${property}:${style.getPropertyValue(property)}`);
    copies[i].setAttribute("style", declarations.join(";"));
  });
  copy.setAttribute("style", `background:${getComputedStyle(svg.closest(".card") ?? document.body).backgroundColor}`);
  const href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" }));
  h("a", { href, download: `${name.replace(/\W+/g, "-").toLowerCase()}.svg` }).click();
}

/**
 * @param {string} name
 * @param {number} width
 * @param {number} height
 * @param {import("../dom.js").Content[]} content
 */
export function figure(name, width, height, ...content) {
  const attributes = {
    viewBox: `0 0 ${width} ${height}`,
    role: "img",
    "aria-label": name,
    style: `max-width: ${1.15 * width}px`,
  };
  const svg = s("svg", attributes, ...content);
  return h("figure", {}, svg, h("button.save", { click: () => saveSvg(svg, name) }, "Save SVG"));
}

/**
 * @typedef {object} Axis
 * @property {{ (value: number): number, range(): number[] }} scale
 * @property {number[]} ticks
 * @property {(value: number) => string} format
 * @property {string} label
 */

/**
 * @param {Axis} axis
 * @param {number} top where the grid lines end
 * @param {number} bottom
 */
export function bottomAxis({ scale, ticks, format, label }, top, bottom) {
  const [left, right] = scale.range();
  return s(
    "g.axis",
    {},
    ticks.map((tick) => [
      s("line", { x1: scale(tick), x2: scale(tick), y1: top, y2: bottom + 4 }),
      s("text.middle", { x: scale(tick), y: bottom + 17 }, format(tick)),
    ]),
    s("text.middle.label", { x: (left + right) / 2, y: bottom + 36 }, label),
  );
}

/**
 * @param {Axis} axis
 * @param {number} left
 * @param {number} right where the grid lines end
 */
export function leftAxis({ scale, ticks, format, label }, left, right) {
  const [bottom, top] = scale.range();
  return s(
    "g.axis",
    {},
    ticks.map((tick) => [
      s("line", { x1: left - 4, x2: right, y1: scale(tick), y2: scale(tick) }),
      s("text.end", { x: left - 8, y: scale(tick) + 4 }, format(tick)),
    ]),
    s("text.middle.label", { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }, label),
  );
}

/**
 * @param {string[]} names
 * @param {number} left
 * @param {number} [y]
 */
export function legend(names, left, y = 10) {
  let x = left;
  return names.map((name, i) => {
    const text = shorten(name, 24);
    const entry = s(
      "g",
      { transform: `translate(${x} ${y})` },
      s("rect", { y: -9, width: 10, height: 10, rx: 2, fill: colour(i) }),
      s("text", { x: 14 }, text),
    );
    x += 26 + 7.2 * text.length;
    return entry;
  });
}
