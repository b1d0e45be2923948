// The frame of the page, and the choice of what it shows.
import { loadReport } from "./data.js";
import { h } from "./dom.js";
import { basename } from "./format.js";
import { compare } from "./pages/compare.js";
import { flow } from "./pages/flow.js";
import { loop } from "./pages/loop.js";
import { loops } from "./pages/loops.js";
import { memory } from "./pages/memory.js";
import { phases } from "./pages/phases.js";
import { records, run } from "./pages/records.js";
import { summary } from "./pages/summary.js";
import { threads } from "./pages/threads.js";
import { currentRoute, link } from "./route.js";
import "./style.css";

/** @typedef {import("./data.js").Report} Report */
/** @typedef {import("./dom.js").Content[]} Cards */

/**
 * @typedef {object} Page
 * @property {string} name
 * @property {string} title
 * @property {(report: Report, route: import("./route.js").Route) => Cards | Promise<Cards>} draw
 * @property {string[]} [needs] it has data if one of these modules ran
 * @property {string} [under] the entry in the menu that it belongs to
 */

/** @type {Page[]} */
const PAGES = [
  { name: "summary", title: "Summary", draw: summary },
  { name: "loops", title: "Loops", draw: loops },
  { name: "flow", title: "Control flow", draw: flow },
  { name: "memory", title: "Memory", draw: memory, needs: ["memprof", "numa"] },
  { name: "phases", title: "Phases", draw: phases, needs: ["phases", "mica"] },
  { name: "threads", title: "Threads and ranks", draw: threads, needs: ["sample", "profile"] },
  { name: "compare", title: "Two runs compared", draw: compare, needs: ["diff"] },
  { name: "run", title: "About this run", draw: run },
  { name: "loop", title: "Loop", draw: loop, under: "loops" },
  { name: "records", title: "Records", draw: records, under: "records" },
];
const MENU = PAGES.filter((page) => !page.under);

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

/** @param {Report} report */
function sidebar(report) {
  const entries = MENU.map(({ name, title, needs }, i) => {
    const empty = needs && !needs.some((module) => report.modules[module]);
    return h(empty ? "a.empty" : "a", { href: link(name) }, title, h("kbd", {}, i + 1));
  });
  const modules = Object.keys(report.modules).map((name) => h("a", { href: link("records", name) }, name));
  return h(
    "nav.side",
    {},
    h(
      "header",
      {},
      h("span.brand", {}, "bina"),
      h("strong", { title: report.program.path }, basename(report.program.path)),
    ),
    entries,
    modules.length > 0 && [h("h2", {}, "All records"), ...modules],
    h("span.spacer"),
    h("button", { click: switchTheme }, "Light / dark"),
  );
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
  const page = MENU[Number(event.key) - 1];
  const search = event.key === "/" && document.querySelector("input");
  if (page) location.hash = link(page.name);
  if (search) (event.preventDefault(), search.focus());
}

/** @param {Report} report */
function start(report) {
  const [menu, main] = [sidebar(report), h("main")];
  let latest = 0;
  async function draw() {
    const [route, turn] = [currentRoute(), ++latest];
    const page = PAGES.find(({ name }) => name === route.page) ?? PAGES[0];
    const cards = await page.draw(report, route);
    if (turn !== latest) return;
    const current = page.under === "records" ? link("records", route.item) : link(page.under ?? page.name);
    for (const entry of menu.querySelectorAll("a"))
      entry.ariaCurrent = entry.getAttribute("href") === current ? "page" : null;
    document.title = `${page.title} · ${basename(report.program.path)} · bina`;
    main.replaceChildren(h("div", {}, !route.item && h("h1", {}, page.title), ...cards));
    scrollTo(0, 0);
  }
  document.body.append(menu, main);
  addEventListener("hashchange", draw);
  addEventListener("keydown", onKey);
  return draw();
}

loadReport().then(start);
