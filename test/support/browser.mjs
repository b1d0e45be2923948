// Drives a report in headless Chromium, for the tests and the benchmark.
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const { chromium } = createRequire(new URL("../../plugins/report/page/", import.meta.url))("playwright-core");

export const launch = () =>
  chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim(),
    args: ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
  });

/** Opens a view of a report. `page.faults` gathers errors, console output, dialogs, and requests for anything else. */
export async function open(browser, file, route = "") {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  const url = pathToFileURL(file).href;
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.stack));
  page.on("console", (message) => page.faults.push(message.text()));
  page.on("dialog", (dialog) => page.faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => request.url().startsWith(url) || page.faults.push(`request: ${request.url()}`));
  await page.goto(`${url}#/${route}`);
  await page.waitForSelector("main > div");
  return page;
}
