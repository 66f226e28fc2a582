/* global $, count, percent, colour, duration, element, show, fillTable */
"use strict";

const report = JSON.parse($("report").textContent);
const DAY_MS = 86400e3;
const LISTED = 8;

const day = (time) => new Date(time).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
const clock = (time, size = 5) => time.slice(11, 11 + size);
const plural = (number, word) => `${count(number)} ${word}${number === 1 ? "" : "s"}`;
const key = (text) => element("span", text, "key");

function when({ first, last }) {
  const end = day(first) === day(last) ? clock(last) : `${day(last)} ${clock(last)}`;
  return `${day(first)} ${clock(first)}${end === clock(first) ? "" : ` – ${end}`}`;
}

function drawBars(canvas, labels, datasets, y, hasLegend) {
  return new Chart(canvas, {
    type: "bar",
    data: { labels, datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      datasets: { bar: { categoryPercentage: 1, barPercentage: labels.length > 60 ? 1 : 0.85, maxBarThickness: 60 } },
      scales: { x: { stacked: true, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: hasLegend ? 40 : 4 } },
                y: { ...y, grid: { color: colour("line"), drawBorder: false } } },
      plugins: { legend: { display: hasLegend, align: "end", labels: { boxWidth: 10, boxHeight: 10 } } },
    },
  });
}

function drawTraffic() {
  const { steps, step_ms: step } = report.timeline;
  const label = ({ time }) => (step >= DAY_MS ? time.slice(0, 10)
    : step * steps.length > DAY_MS ? `${day(time)} ${clock(time)}` : clock(time, step < 60e3 ? 8 : 5));
  const series = [["within the limits", "good", (each) => each.allowed - each.shadow_refused],
                  ["over a shadow rule", "warn", (each) => each.shadow_refused], ["refused", "bad", (each) => each.refused]];
  show("step", `requests in each ${duration(step)}, UTC`);
  drawBars($("traffic"), steps.map(label),
           series.map(([name, tone, value]) => ({ label: name, backgroundColor: colour(tone), data: steps.map(value) })),
           { stacked: true, ticks: { precision: 0, maxTicksLimit: 6 } }, true);
}

// The few clients near the limit matter most, so the scale is logarithmic.
function drawPeaks(canvas, bins) {
  const isOver = ({ up_to_percent: bound }) => bound === null || bound > 100;
  const label = (bin) => (bin.up_to_percent === null ? "more" : isOver(bin) ? `${bin.up_to_percent / 100}×` : `${bin.up_to_percent}%`);
  drawBars(canvas, bins.map(label),
           [{ label: "clients", data: bins.map((bin) => bin.clients || null), backgroundColor: bins.map((bin) => colour(isOver(bin) ? "bad" : "good")) }],
           { type: "logarithmic", min: 0.5, suggestedMax: 10, ticks: { callback: count },
             afterBuildTicks: (axis) => { axis.ticks = axis.ticks.filter((tick) => /^10*$/.test(tick.value)); } }, false);
}

function outcomeOf(rule) {
  const { delays } = rule;
  return [
    rule.left_out && `Left out: ${rule.left_out}.`,
    !rule.left_out && !rule.clients && "No request matches it.",
    rule.clients && `${rule.shadow ? "Would refuse" : "Refuses"} ${count(rule.refused)} of ${plural(rule.refused + rule.allowed, "request")}, ` +
      `from ${count(rule.refused_clients)} of ${plural(rule.clients, "client")}.`,
    delays && `Queues ${plural(delays.requests, "request")}, for ${count(delays.mean_ms)} ms on average and ${count(delays.longest_ms)} ms at most.`,
  ].filter(Boolean).join(" ");
}

function drawRule(rule) {
  const card = $("rule").content.firstElementChild.cloneNode(true);
  $("policy-card").before(card);
  card.querySelector("h2").append(rule.name, " ", rule.shadow ? element("span", "shadow", "badge warn") : "", " ",
                                  element("span", `${rule.limit}, for ${rule.key}`, "quiet"));
  card.querySelector(".outcome").textContent = outcomeOf(rule);
  card.querySelector(".columns").hidden = !rule.peaks;
  if (rule.peaks) drawPeaks(card.querySelector("canvas"), rule.peaks);
  fillTable(card.querySelector("table"), rule.most_refused.slice(0, LISTED).map(
    (client) => [key(client.key), count(client.refused), count(client.allowed), when(client)]));
}

function drawComparison() {
  $("against").hidden = false;
  for (const name of ["newly_refused", "freed"]) {
    const side = report.against[name];
    show(`${name}-detail`, `${plural(side.requests, "request")}, ${plural(side.client_count, "client")}`);
    fillTable($(name), side.clients.slice(0, LISTED).map((client) => [key(client.key), count(client.refused_before), count(client.refused)]));
  }
}

function drawSummary() {
  show("span", `${report.first.slice(0, 10)} ${clock(report.first)} to ${report.last.slice(0, 10)} ${clock(report.last)} UTC`);
  show("requests", count(report.requests));
  show("requests-detail", `in ${duration(new Date(report.last) - new Date(report.first))}` +
       (report.invalid ? `; ${count(report.invalid)} with a missing or doubtful key` : ""));
  for (const [id, number, tone] of [["refused", report.refused, "bad"], ["shadow", report.shadow_refused, "warn"]]) {
    show(id, count(number), `figure ${number ? tone : ""}`);
    show(`${id}-detail`, `${percent(number / Math.max(report.requests, 1))} of requests`);
  }
  show("skipped", count(report.skipped_lines));
  show("policy", report.policy || "");
  $("policy-card").hidden = !report.policy;
  $("skipped-card").hidden = report.skipped.length === 0;
  fillTable($("examples"), report.skipped.map((each) => [`${each.file}:${each.line}`, each.problem, key(each.text)]));
  $("banners").append(...report.warnings.map((text) => element("p", text, "banner")));
}

Chart.defaults.color = colour("quiet");
drawSummary();
drawTraffic();
report.rules.forEach(drawRule);
if (report.against) drawComparison();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => location.reload());
