// A graph as a tree of clusters, each of which is small enough to lay out at once and to take in at a glance.
import { rollups, sum } from "d3";
import { plural, shorten } from "../format.js";

const MOST_FLAT = 40; // a cluster with more children than this is cut into regions
const REGIONS = 12;

/**
 * A node, or with `children` a cluster of them.
 * @typedef {object} Item
 * @property {string} id
 * @property {string} title
 * @property {string[]} lines
 * @property {number} share of the time or the work, for its colour
 * @property {number} size how many nodes it holds
 * @property {number} depth in the tree by which its cluster is ordered
 * @property {"loop" | "region"} [kind]
 * @property {boolean} [pinned] too important to hide in a region
 * @property {boolean} [aside] its edges are faint, and do not shape the graph
 * @property {Item[]} [children]
 * @property {Item} [parent]
 * @property {number} [node] its number in the graph's edges
 * @property {string} [text] what a search looks through
 * @property {string} [href]
 * @property {[string, number][]} [landmarks] names by which to know a region that holds it, each with a weight
 */

/**
 * Cuts a preorder into runs of about one length, where the tree is shallowest: so regions are whole subtrees.
 * @param {Item[]} items
 */
function cut(items) {
  const length = Math.max(MOST_FLAT / 2, Math.ceil(items.length / REGIONS));
  const runs = [];
  for (let start = 0; start < items.length;) {
    let end = Math.min(items.length, start + length);
    const [from, to] = [start + Math.ceil(0.7 * length), Math.min(items.length - 1, start + Math.floor(1.4 * length))];
    for (let i = from; i <= to && end < items.length; i++) if (items[i].depth < items[end].depth) end = i;
    runs.push(items.slice(start, end));
    start = end;
  }
  return runs;
}

/** @param {Item[]} items */
function landmarksOf(items) {
  const all = items.flatMap(flatten).flatMap((item) => item.landmarks ?? []);
  const weights = rollups(
    all,
    (same) => sum(same, ([, weight]) => weight),
    ([name]) => name,
  );
  return weights
    .sort((a, b) => b[1] - a[1])
    .slice(0, 3)
    .map(([name]) => shorten(name, 32));
}

/**
 * Makes a cluster of items, which come in the preorder of a tree.
 * @param {Pick<Item, "id" | "title" | "lines" | "kind" | "href" | "aside">} about
 * @param {Item[]} items
 * @param {string} noun what a node is
 * @returns {Item}
 */
export function cluster(about, items, noun) {
  let children = items;
  if (items.length > MOST_FLAT) {
    const pinned = new Set(items.filter((item) => item.pinned).slice(0, MOST_FLAT / 2));
    const regions = cut(items.filter((item) => !pinned.has(item))).map((run, i) => {
      const region = { id: `${about.id}.${i}`, title: `from ${run[0].title}`, lines: landmarksOf(run) };
      return run.length === 1 ? run[0] : cluster({ ...region, kind: "region" }, run, noun);
    });
    children = [...pinned, ...regions];
  }
  const size = sum(children, (child) => child.size);
  const share = sum(children, (child) => child.share);
  const made = {
    ...about,
    lines: [...about.lines, plural(size, noun)],
    children,
    size,
    share,
    depth: items[0]?.depth ?? 0,
  };
  for (const child of children) child.parent = made;
  return made;
}

/**
 * Walks a graph depth first, without recursion, which thousands of nodes in a row would exhaust.
 * @param {number[]} roots
 * @param {number[][]} successors
 * @returns {Map<number, number>} the depth of each node, in preorder
 */
export function preorder(roots, successors) {
  const depths = new Map();
  const pending = roots.map((root) => [root, 0]).reverse();
  for (let next; (next = pending.pop());) {
    const [node, depth] = next;
    if (depths.has(node)) continue;
    depths.set(node, depth);
    for (const successor of successors[node].toReversed()) pending.push([successor, depth + 1]);
  }
  return depths;
}

/**
 * The clusters around an item, innermost first.
 * @param {Item} item
 */
export function ancestors(item) {
  const around = [];
  for (let outer = item.parent; outer; outer = outer.parent) around.push(outer);
  return around;
}

/**
 * @param {Item} item
 * @returns {Item[]} it, and all inside it
 */
export const flatten = (item) => [item, ...(item.children ?? []).flatMap(flatten)];
