// Draws a folded graph, with pan, zoom and search. Clusters open in place.
import { curveBasis, least, line, max, select, zoom, zoomIdentity } from "d3";
import { saveSvg } from "../charts/frame.js";
import { h, pressable, s, searchBox } from "../dom.js";
import { currentRoute, remember } from "../route.js";
import { ancestors, flatten } from "./fold.js";
import { HEADER, LINE, linksByCluster, PADDING, place } from "./layout.js";

/** @typedef {import("./fold.js").Item} Item */
/** @typedef {import("./layout.js").Box} Box */

/**
 * @typedef {object} Model
 * @property {string} name
 * @property {("TB" | "LR")[]} directions it takes the one that fits a screen best
 * @property {Item} root
 * @property {Item[]} nodes by number
 * @property {import("../data.js").Edge[]} edges
 * @property {(weight: number) => string} formatWeight
 * @property {(item: Item) => import("../dom.js").Content} describe fills the panel for a chosen node
 */

const curve = line().curve(curveBasis);
const SCREEN_SHAPE = 1.8;
const READABLE = 0.85; // the least zoom at which text can be read

class View {
  /** @param {Model} model */
  constructor(model) {
    const { options } = currentRoute();
    this.model = model;
    this.items = flatten(model.root);
    this.links = linksByCluster(model.nodes, model.edges);
    this.heaviest = max(model.edges, (edge) => edge.weight) || 1;
    this.open = new Set([model.root.id, ...(options.get("open")?.split(",") ?? [])]);
    this.direction =
      least(model.directions, (direction) => {
        if (model.directions.length === 1) return 0;
        const { width, height } = place(model.root, new Set([model.root.id]), this.links, direction);
        return Math.max(width, SCREEN_SHAPE * height);
      }) ?? "TB";
    this.chosen = this.items.find((item) => item.id === options.get("at"));
    /** @type {Map<Item, { x: number, y: number, box: Box, element: SVGElement }>} */
    this.drawn = new Map();
    this.scene = s("g");
    const arrow = s(
      "marker",
      {
        id: "arrow",
        viewBox: "0 0 8 8",
        refX: 7,
        refY: 4,
        markerWidth: 9,
        markerHeight: 9,
        markerUnits: "userSpaceOnUse",
        orient: "auto",
      },
      s("path.arrow", { d: "M0 0L8 4L0 8z" }),
    );
    this.svg = s(
      "svg.graph",
      { tabindex: 0, "aria-label": model.name, keydown: (event) => this.onKey(event) },
      s("defs", {}, arrow),
      this.scene,
    );
    this.panel = h("aside.panel");
    this.zoom = zoom()
      .scaleExtent([0.02, 3])
      .on("zoom", (event) => this.scene.setAttribute("transform", event.transform));
    this.canvas = select(/** @type {Element} */ (this.svg));
    this.canvas.call(this.zoom).on("dblclick.zoom", null);
  }

  /** @param {import("./layout.js").Route} route */
  drawRoute({ points, link: { weight }, minor }) {
    if (minor) return [s("path.edge.minor", { d: curve(points.map(({ x, y }) => [x, y])) ?? "" })];
    const width = weight ? 1 + 4 * Math.sqrt(Math.min(1, weight / this.heaviest)) : 1;
    const middle = points[points.length >> 1];
    const d = curve(points.map(({ x, y }) => [x, y])) ?? "";
    const text = weight ? this.model.formatWeight(weight) : undefined;
    const caption = text && s("text.weight", { x: middle.x + 5, y: middle.y + 4 }, text);
    return [
      s(weight === 0 ? "path.edge.cold" : "path.edge", {
        d,
        "stroke-width": width,
        "marker-end": "url(#arrow)",
        title: text,
      }),
      caption,
    ];
  }

  /**
   * @param {Box} box
   * @param {number} x of its corner in the scene
   * @param {number} y
   * @returns {SVGElement}
   */
  drawBox(box, x, y) {
    const { item, width, height } = box;
    const sign = item.children ? (box.boxes ? "− " : "+ ") : "";
    const face = s(
      "g.face",
      {
        ...pressable(() => this.press(item)),
        "aria-label": item.title,
        "aria-expanded": item.children && String(!!box.boxes),
      },
      s("rect.body", { width, height, rx: 6 }),
      item.share > 0 &&
        s("rect.heat", {
          width,
          height: box.boxes ? HEADER : height,
          rx: 6,
          "fill-opacity": 0.08 + 0.6 * Math.sqrt(Math.min(1, item.share)),
        }),
      s("text.title", { x: PADDING, y: 17 }, sign + item.title),
      !box.boxes && item.lines.map((text, i) => s("text", { x: PADDING, y: HEADER + 9 + LINE * i }, text)),
    );
    const inner =
      box.boxes &&
      s(
        "g",
        { transform: `translate(0 ${HEADER})` },
        box.routes?.map(this.drawRoute, this),
        box.boxes.map((child) => this.drawBox(child, x + child.x, y + HEADER + child.y)),
      );
    const classes = ["g", item.kind ?? "node", box.boxes && "open", item === this.chosen && "chosen"]
      .filter(Boolean)
      .join(".");
    this.drawn.set(item, { x, y, box, element: face });
    return s(classes, { transform: `translate(${box.x} ${box.y})` }, item.parent && face, inner);
  }

  draw() {
    this.drawn.clear();
    this.scene.replaceChildren(this.drawBox(place(this.model.root, this.open, this.links, this.direction), 0, 0));
    this.panel.replaceChildren(h("div", {}, this.chosen && this.model.describe(this.chosen)));
    this.panel.hidden = !this.panel.textContent;
    remember("open", [...this.open].slice(1).join(","));
    remember("at", this.chosen?.id ?? "");
  }

  /**
   * Brings an item into view, whole if it can still be read then, and else its top.
   * @param {Item} item
   * @param {number} [smallest] zoom
   */
  show(item, smallest = READABLE) {
    const at = this.drawn.get(item);
    if (!at) return;
    const { width, height } = this.svg.getBoundingClientRect();
    const scale = Math.max(smallest, Math.min(1, (width - 30) / at.box.width, (height - 30) / at.box.height));
    const first = at.box.boxes?.reduce((a, b) => (b.y < a.y ? b : a));
    const middle = first && scale * at.box.width > width ? first.x + first.width / 2 : at.box.width / 2;
    const top = Math.max(10, (height - scale * at.box.height) / 2);
    this.canvas.call(
      this.zoom.transform,
      zoomIdentity.translate(width / 2 - scale * (at.x + middle), top - scale * at.y).scale(scale),
    );
  }

  /** @param {Item} item */
  press(item) {
    if (item.children && !this.open.delete(item.id)) this.open.add(item.id);
    this.chosen = item;
    this.draw();
    if (item.children) this.show(item, 0.7 * READABLE);
    this.drawn.get(item)?.element.focus({ preventScroll: true });
  }

  /** @param {Item} item */
  reveal(item) {
    for (const outer of ancestors(item)) this.open.add(outer.id);
    this.chosen = item;
    this.draw();
    this.show(item);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const [x, y] = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key] ?? [];
    const factor = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 }[event.key];
    if (factor) this.canvas.call(this.zoom.scaleBy, factor);
    else if (x !== undefined && y !== undefined) this.canvas.call(this.zoom.translateBy, x, y);
    else return;
    event.preventDefault();
  }

  searchTools() {
    const status = h("span.note", { role: "status" });
    /** @type {Item[]} */
    let matches = [];
    let position = 0;
    /** @param {string} text */
    const find = (text) => {
      const wanted = text.toLowerCase();
      matches = wanted ? this.items.filter((item) => item.text?.toLowerCase().includes(wanted)) : [];
      position = 0;
      status.textContent = wanted && (matches.length ? `${matches.length} found; Enter goes to each` : "Not found");
    };
    const next = () => matches.length && this.reveal(matches[position++ % matches.length]);
    return [searchBox("Find", "", find, next), status];
  }

  save() {
    const { width, height } = this.drawn.get(this.model.root)?.box ?? {};
    const transform = this.scene.getAttribute("transform") ?? "";
    this.scene.removeAttribute("transform");
    this.svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    saveSvg(this.svg, this.model.name);
    this.svg.removeAttribute("viewBox");
    this.scene.setAttribute("transform", transform);
  }
}

/**
 * @param {Model} model
 * @param {import("../dom.js").Content} [tools] more for the tool bar
 */
export function graphView(model, tools) {
  const view = new View(model);
  for (const outer of view.chosen ? ancestors(view.chosen) : []) view.open.add(outer.id);
  view.draw();
  requestAnimationFrame(() =>
    view.show(view.chosen ?? model.root, model.directions.length > 1 && !view.chosen ? 0.7 * READABLE : READABLE),
  );
  const bar = h(
    "div.tools",
    {},
    view.searchTools(),
    h("span.spacer"),
    tools,
    h("button", { click: () => view.show(model.root, 0.02) }, "Fit"),
    h("button", { click: () => view.save() }, "Save SVG"),
  );
  return h("section.card.flow", {}, bar, h("div.stage", {}, view.svg, view.panel));
}
