import { missing } from "../dom.js";
import { moduleCards } from "./records.js";

/** @param {import("../data.js").Report} report */
export function compare(report) {
  if (!report.modules.diff) return [missing("second run", "bina -m report BEFORE AFTER")];
  return moduleCards(report, "diff");
}
