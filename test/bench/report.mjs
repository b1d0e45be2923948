// The browser's half of report.lua. Times are the page's own, up to the frame after the change.
import { launch, open } from "../support/browser.mjs";

const browser = await launch();
await open(browser, process.argv[2]); // the first page also pays for starting the browser
const first = await (await open(browser, process.argv[2])).evaluate(() => performance.now() / 1000);

const page = await open(browser, process.argv[3], "flow");
const timeClick = (selector, awaited) =>
  page.evaluate(
    async ([clicked, wanted]) => {
      const start = performance.now();
      document.querySelector(clicked).dispatchEvent(new MouseEvent("click", { bubbles: true }));
      do await new Promise(requestAnimationFrame);
      while (!document.querySelector(wanted));
      await new Promise(requestAnimationFrame);
      return (performance.now() - start) / 1000;
    },
    [selector, awaited],
  );

const largest = await timeClick("tbody a", ".tabs");
let cluster = 0;
for (let i = 0; i < 10; i++) cluster = Math.max(cluster, await timeClick(".face[aria-expanded=false]", ".graph"));
console.log(JSON.stringify({ first, largest, cluster }));
await browser.close();
