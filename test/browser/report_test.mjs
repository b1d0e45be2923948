// The report in a real browser, with real clicks. test/run starts it with BINA set to the program.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, before, test } from "node:test";
import { launch, open } from "../support/browser.mjs";

const folder = mkdtempSync(join(tmpdir(), "bina-report-"));
const run = (...words) => execFileSync(words[0], words.slice(1), { cwd: folder, stdio: "pipe" }).toString();
const bina = (...words) => run(resolve(process.env.BINA), ...words);
const write = (name, text) => writeFileSync(join(folder, name), text);
let browser;

before(async () => {
  copyFileSync("doc/examples/particles.c", join(folder, "particles.c"));
  run("gcc", "-O3", "-g", "particles.c", "-o", "app", "-lm");
  for (const module of ["sample", "profile"]) bina("-m", module, "--", "./app", "100");
  bina("-m", "report", "bina.out", "-o", "run.html");
  browser = await launch();
});

after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** A test on one view, which must also leave the console and the network silent. */
function view(name, file, route, body, prepare = () => {}) {
  test(name, async () => {
    prepare();
    const page = await open(browser, join(folder, file), route);
    await body(page);
    assert.deepEqual(page.faults, []);
    await page.close();
  });
}

view("the summary ranks the hot loop's fix first, and links to its page", "run.html", "", async (page) => {
  assert.match(await page.textContent(".finding"), /loop-order/);
  await page.click(".finding .where a");
  await page.waitForSelector("text=What bounds it");
  assert.match(page.url(), /#\/loop\/smooth\.2$/);
});

view("every page opens by the keyboard, and an empty one names its command", "run.html", "", async (page) => {
  const titles = await page.locator(".side > a:has(kbd)").allTextContents();
  for (const title of titles.toReversed()) {
    await page.keyboard.press(title.at(-1));
    await page.waitForSelector(`h1:text-is("${title.slice(0, -1)}")`);
    if (title.startsWith("Memory")) assert.match(await page.textContent(".missing code"), /^bina -m numa --/);
  }
  await page.click(".side >> text=profile");
  await page.waitForSelector("h2:text-is('Functions')");
});

view("the tree of loops sorts, folds and searches, and its link keeps that", "run.html", "loops", async (page) => {
  const names = () => page.locator("tbody td:first-child").allTextContents();
  assert.deepEqual((await names()).slice(0, 4), ["app", "smooth", "smooth.1", "smooth.2"]);
  await page.click("tr:has(a:text-is('smooth')) .twist");
  assert.ok(!(await names()).includes("smooth.2"));
  await page.click("th >> text=Object");
  assert.deepEqual((await names()).slice(0, 3), ["app", "damp", "damp.1"]);
  await page.keyboard.press("/");
  await page.keyboard.type("serial-red");
  await page.reload();
  await page.waitForSelector("tbody");
  assert.deepEqual(await names(), ["app", "energy", "energy.1"]);
});

view("source and assembly light each other, with counts and the chain", "run.html", "loop/energy.1", async (page) => {
  await page.hover(".code >> text=sum += v[i]");
  assert.ok((await page.locator(".lit:has-text('addss')").count()) >= 4);
  assert.equal(await page.locator(".critical:has-text('addss')").count(), 4);
  assert.match(await page.textContent(".code >> nth=1"), /1M/); // 100 steps of 20 passes of 2000 / 4 iterations
});

view("a plot saves as SVG that stands alone", "run.html", "loops", async (page) => {
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("figure >> text=Save SVG")]);
  const svg = readFileSync(await download.path(), "utf8");
  assert.match(svg, /^<svg xmlns=.*FLOP for each cycle/s);
  assert.match(svg, /<circle[^>]*fill:rgb\(0, 114, 178\)/);
});

view("loops open in place, and the graph pans and zooms", "run.html", "flow", async (page) => {
  await page.click(".graph [aria-label='smooth']");
  await page.click("text=Open its control flow");
  await page.click("[aria-label='smooth.1']");
  await page.click("[aria-label='smooth.2']");
  await page.reload();
  await page.waitForSelector(".loop.open .loop.open .node");
  assert.match(await page.textContent(".loop.open .loop.open .weight"), /12\.9M/); // 200 * 254 * 253 times round
  const transform = () => page.getAttribute(".graph > g", "transform");
  const start = await transform();
  await page.mouse.move(300, 700);
  await page.mouse.down();
  await page.mouse.move(340, 660);
  await page.mouse.up();
  const panned = await transform();
  await page.press(".graph", "+");
  assert.equal(new Set([start, panned, await transform()]).size, 3);
  await page.click("text=Dominator tree");
  await page.waitForSelector("[aria-current]:text('Dominator tree')");
});

view(
  "a function of thousands of blocks stays small, and a search opens the way",
  "big.html",
  "flow",
  async (page) => {
    await page.click("table >> text=interpret");
    await page.click("[aria-label='big:interpret.1']");
    assert.ok((await page.locator(".face").count()) < 60);
    await page.fill("[aria-label=Find]", "big.c:701");
    await page.press("[aria-label=Find]", "Enter");
    assert.match(await page.textContent(".chosen .title"), /big\.c:701/);
    assert.ok((await page.locator(".face").count()) < 160);
  },
  () => {
    const cases = Array.from({ length: 900 }, (_, i) => `case ${i}: if (*p++ > ${i}) s = f(s, ${i}); break;`);
    write(
      "big.c",
      `int f(int, int); int interpret(volatile int *p, int s) { for (;;) switch (*p++) {\n${cases.join("\n")}\ndefault: return s; } }`,
    );
    run("gcc", "-O0", "-g", "-shared", "-fPIC", "big.c", "-o", "big");
    bina("-m", "report", "big", "-o", "big.html");
  },
);

view(
  "the memory and phase pages draw a real run, and the vectors turn",
  "traced.html",
  "memory",
  async (page) => {
    for (const title of [
      "Topology",
      "Sizes",
      "Reads and writes",
      "Unused by a thread",
      "First touch",
      "Reuse distance",
    ])
      await page.waitForSelector(`h2:text-is("${title}")`);
    await page.selectOption("select", { label: "field (512 KiB)" });
    await page.waitForURL(/array=/);
    await page.keyboard.press("5");
    const first = () => page.getAttribute(".turnable .chosen", "transform");
    const start = await first();
    await page.press(".turnable", "ArrowRight");
    assert.notEqual(await first(), start);
    await page.waitForSelector("h2:text-is('Instruction mix')");
  },
  () => {
    for (const module of ["numa", "memprof", "phases", "mica"])
      bina("-m", module, "-o", "traced", "--only", "app", "--", "./app", "3");
    bina("-m", "report", "traced", "-o", "traced.html");
  },
);

view(
  "two builds are compared",
  "two.html",
  "compare",
  async (page) => {
    assert.match(await page.textContent(".verdict"), /slower, by the model/);
    assert.match(await page.textContent("tr:has(a:text-is('push.1'))"), /slower/);
  },
  () => {
    run("gcc", "-O3", "-fno-tree-vectorize", "-g", "particles.c", "-o", "scalar", "-lm");
    bina("-m", "report", "app", "scalar", "-o", "two.html");
  },
);

const MARKUP = "</script><img><script>alert(1)</script>";

view(
  "names and source stay text, a newer file is flagged, and a plugin adds a chart",
  "odd.html",
  "loops",
  async (page) => {
    await page.click("tbody a >> nth=1");
    await page.waitForSelector(".code");
    assert.ok((await page.textContent(".subject")).includes(MARKUP));
    assert.ok((await page.textContent(".code")).includes(`/* ${MARKUP} */`));
    assert.match(await page.textContent("caption"), /newer than the binary/);
    await page.click(".side >> text=sizes");
    await page.waitForSelector("figure rect");
    assert.equal(await page.locator("img").count(), 0);
  },
  () => {
    write("odd.c", `int sum(volatile int *p) { int s = 0; while (*p) s += *p++; /* ${MARKUP} */\n return s; }`);
    run("gcc", "-O1", "-g", "-c", "odd.c");
    run("objcopy", "--redefine-sym", `sum=${MARKUP}`, "odd.o");
    utimesSync(join(folder, "odd.c"), new Date(), new Date(Date.now() + 60000));
    write(
      "sizes.lua",
      `return { report = { { table = "rows", chart = "bar", x = "name", y = "size" } },
    run = function(ctx) for fn in ctx:functions() do ctx:emit("rows", { name = fn, size = fn.size }) end end }`,
    );
    bina("-m", "report", "--with", "./sizes.lua", "odd.o", "-o", "odd.html");
  },
);

view(
  "what is left out is named, and --no-source leaves the source out",
  "lean.html",
  "loop/smooth.2",
  async (page) => {
    assert.ok(!(await page.textContent("main")).includes("0.25 *"));
    await page.keyboard.press("8");
    await page.waitForSelector("li:has-text('--max-instructions')");
  },
  () => bina("-m", "report", "--no-source", "--max-instructions", "20", "bina.out", "-o", "lean.html"),
);
