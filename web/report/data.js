// The report that src/replay/page.c has put in the page. That file also joins these modules into
// one, so each import must be on one line, and no two modules may declare the same name.
import { byId } from "../dashboard/dom.js";

/** @type {ReplayReport} */
export const report = JSON.parse(byId("report").textContent ?? "");

/** @param {string} text @returns {ClientRow[]} */
export function parseRows(text) {
  return text.split("\n").filter(Boolean).map((line) => {
    const [key, ...columns] = line.split("\t");
    const [refused, before, first, last, requests = 0, peak = 0] = columns.map(Number);
    return { key, refused, before, first, last, requests, peak };
  });
}
