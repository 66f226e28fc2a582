// Small parts of the report.
import { formatCount } from "../format.js";
import { element } from "../dashboard/dom.js";

const COPIED_MS = 2000;

/** Refusals are often rare, so a small share keeps its decimals. @param {number} part @param {number} whole */
export function formatShare(part, whole) {
  const percent = 100 * part / Math.max(whole, 1);
  if (part === 0 || part === whole) return `${percent}%`;
  return percent < 0.01 ? "<0.01%" : percent > 99.9 ? ">99.9%" : `${percent.toFixed(percent < 1 ? 2 : 1)}%`;
}

/** @param {Date} time */
export const formatDay = (time) => time.toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });

/** @param {Date} time @param {boolean} [hasSeconds] */
export const timeOfDay = (time, hasSeconds) => time.toISOString().slice(11, hasSeconds ? 19 : 16);

/** @param {ClientRow} row */
export function formatTimeRange(row) {
  const [first, last] = [new Date(row.first * 1000), new Date(row.last * 1000)];
  const end = formatDay(first) === formatDay(last) ? timeOfDay(last) : `${formatDay(last)} ${timeOfDay(last)}`;
  return `${formatDay(first)} ${timeOfDay(first)}${end === timeOfDay(first) ? "" : ` – ${end}`}`;
}

/** An IPv4 address stays on one line, and an IPv6 address breaks only after a colon. @param {string} key */
export function keyText(key) {
  const parts = key.split(/(\d+\.\d+\.\d+\.\d+(?:\/\d+)?|\b[0-9a-f]{1,4}:|\/\d+$)/);
  return element("span", { class: "key" }, parts.map((part, index) => (
    index % 2 ? [element("wbr", {}), element("span", { class: "unbroken" }, part)] : part)));
}

/** Text with a button that copies it. @param {string} text */
export function copyable(text) {
  const code = element("pre", { class: "key" }, text);
  const button = element("button", { type: "button", onclick: copy }, "Copy");
  async function copy() {
    getSelection()?.selectAllChildren(code);
    // A page that was served without TLS has no clipboard, and the text then stays selected.
    button.textContent = await navigator.clipboard?.writeText(text).then(() => "Copied", () => undefined) ?? "Selected";
    setTimeout(() => { button.textContent = "Copy"; }, COPIED_MS);
  }
  return element("div", { class: "copyable" }, code, button);
}

/** @param {[number, string][]} parts Those that are 0 are left out. */
export const listCounts = (parts) => new Intl.ListFormat("en-GB").format(
  parts.filter(([count]) => count > 0).map(([count, words]) => `${formatCount(count)} ${words}`));
