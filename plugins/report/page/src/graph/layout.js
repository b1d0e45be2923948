// Lays out one level of clusters at a time: an open cluster is just a large node of the level around it.
import { Graph, layout } from "@dagrejs/dagre";
import { max } from "d3";
import { ancestors } from "./fold.js";

/** @typedef {import("./fold.js").Item} Item */
/** @typedef {{ from: Item, to: Item, weight?: number, edges: number }} Link */
/** @typedef {{ points: { x: number, y: number }[], link: Link, minor: boolean }} Route */
/** @typedef {{ item: Item, x: number, y: number, width: number, height: number, boxes?: Box[], routes?: Route[] }} Box */

export const LINE = 15;
export const PADDING = 10;
export const HEADER = 26;
const LETTER = 6.7;
const LINKS_PER_NODE = 2.5;

/**
 * Gives each edge to the cluster in which its ends part ways, merged with the others between the same two children.
 * @param {Item[]} nodes by number
 * @param {import("../data.js").Edge[]} edges
 */
export function linksByCluster(nodes, edges) {
  const paths = nodes.map((node) => [node, ...ancestors(node)].reverse());
  /** @type {Map<Item, Map<string, Link>>} */
  const clusters = new Map();
  for (const edge of edges) {
    const [a, b] = [paths[edge.from], paths[edge.to]];
    let level = 1;
    while (level < a.length - 1 && a[level] === b[level]) level++;
    const links = clusters.get(a[level - 1]) ?? new Map();
    const key = `${a[level].id} ${b[level].id}`;
    const link = links.get(key) ?? { from: a[level], to: b[level], edges: 0 };
    link.edges++;
    if (edge.weight !== undefined) link.weight = (link.weight ?? 0) + edge.weight;
    clusters.set(a[level - 1], links.set(key, link));
  }
  return clusters;
}

/** @param {Item} item */
const textWidth = (item) =>
  2 * PADDING + LETTER * (max([item.title.length + 3, ...item.lines.map((line) => line.length)]) ?? 0);

/**
 * @param {Item} item
 * @param {Set<string>} open
 * @param {Map<Item, Map<string, Link>>} links
 * @param {"TB" | "LR"} direction
 * @returns {Box}
 */
export function place(item, open, links, direction) {
  if (!item.children || !open.has(item.id))
    return {
      item,
      x: 0,
      y: 0,
      width: textWidth(item),
      height: HEADER + LINE * item.lines.length + (item.lines.length ? 6 : 0),
    };
  const boxes = item.children.map((child) => place(child, open, links, direction));
  const own = [...(links.get(item)?.values() ?? [])].sort(
    (a, b) => (b.weight ?? 0) - (a.weight ?? 0) || b.edges - a.edges,
  );
  const graph = new Graph().setGraph({
    rankdir: direction,
    nodesep: direction === "LR" ? 10 : 22,
    ranksep: direction === "LR" ? 56 : 30,
    edgesep: 12,
    marginx: PADDING + 6,
    marginy: PADDING,
    acyclicer: "dfs",
  });
  for (const { item: child, width, height } of boxes) graph.setNode(child.id, { width, height });
  // A dense cluster would be slow to lay out and hard to read, so its lightest links are faint and do not shape it.
  const shaping = own.filter(({ from, to }) => !from.aside && !to.aside).slice(0, LINKS_PER_NODE * boxes.length);
  for (const link of shaping) graph.setEdge(link.from.id, link.to.id, {});
  layout(graph);
  for (const box of boxes) {
    const { x, y } = graph.node(box.item.id);
    Object.assign(box, { x: x - box.width / 2, y: y - box.height / 2 });
  }
  const routes = own.map((link) => {
    const [from, to] = [graph.node(link.from.id), graph.node(link.to.id)];
    const points = graph.edge(link.from.id, link.to.id)?.points;
    return { link, points: points ?? [from, to], minor: !points };
  });
  const { width = 0, height = 0 } = graph.graph();
  return { item, x: 0, y: 0, width: Math.max(width + 20, textWidth(item)), height: height + HEADER, boxes, routes };
}
