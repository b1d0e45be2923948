import { groups, max, mean, sum } from "d3";
import { bars } from "../charts/bars.js";
import { card, grid, missing, note, tiles } from "../dom.js";
import * as format from "../format.js";
import { columnsFor, table } from "../table.js";

/** @typedef {import("../data.js").Row} Row */

const CATEGORIES = { program: "program", math: "math", openmp: "OpenMP", mpi: "MPI", io: "I/O", system: "system" };
const MOST_BARS = 64;

/**
 * @param {[string, Row[]][]} named the threads behind each bar
 * @param {string} noun
 */
function timeCard(named, noun) {
  const rows = named.map(([name, threads]) => ({
    name,
    values: Object.keys(CATEGORIES).map((key) => sum(threads, (thread) => thread.categories[key])),
  }));
  const busiest = new Set(rows.toSorted((a, b) => sum(b.values) - sum(a.values)).slice(0, MOST_BARS));
  return card(
    `Time by ${noun}`,
    bars(
      "CPU seconds",
      rows.filter((row) => busiest.has(row)),
      { series: Object.values(CATEGORIES) },
    ),
    rows.length > MOST_BARS && note(`The ${MOST_BARS} busiest of ${format.plural(rows.length, noun)}.`),
  );
}

/**
 * The most work over the mean, where time in the OpenMP and MPI runtimes is no work.
 * @param {Row[]} workers
 */
function imbalance(workers) {
  const work = workers.map(({ seconds, categories }) => seconds - categories.openmp - categories.mpi);
  return `${format.fixed((max(work) ?? 0) / (mean(work) || 1))}×`;
}

/** @param {import("../data.js").Report} report */
export function threads({ modules: { sample, profile } }) {
  /** @type {Row[]} */
  const all = sample?.threads ?? [];
  const ranks = groups(all, (thread) => thread.rank);
  const busy = all.filter((thread) => thread.seconds > 0.01 * (max(all, (each) => Number(each.seconds)) ?? 0));
  const help = "The most work over the mean, without the time in OpenMP and MPI; 1 is even";
  const counted = profile && card("Instructions by thread", table(columnsFor(profile.threads), profile.threads));
  if (!sample) return [missing("time by thread", "bina -m sample -- PROGRAM ARGS"), counted];
  return [
    tiles([
      ["Ranks", ranks.length],
      ["Threads", all.length],
      busy.length > ranks.length && ["Thread imbalance", imbalance(busy), help],
      ranks.length > 1 && ["Rank imbalance", `${format.fixed(sample.imbalance ?? 1)}×`, help],
      ["In OpenMP", format.percent(sample.categories.openmp), "Mostly waiting at barriers"],
      ["In MPI", format.percent(sample.categories.mpi), "Communicating and waiting"],
    ]),
    grid(
      timeCard(
        all.map((thread) => [`${ranks.length > 1 ? `rank ${thread.rank}, ` : ""}thread ${thread.thread}`, [thread]]),
        "thread",
      ),
      ranks.length > 1 &&
        timeCard(
          ranks.map(([rank, own]) => [`rank ${rank}`, own]),
          "rank",
        ),
      counted,
    ),
  ];
}
