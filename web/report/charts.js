// The report's charts. Each is drawn into an element that is already in the page.
/* global Chart */
import { colour, formatAmount, formatCount, formatDuration } from "../format.js";
import { element } from "../dashboard/dom.js";
import { report } from "./data.js";
import { formatDay, timeOfDay } from "./widgets.js";

const DAY_MS = 86400e3;
const LEAST_BAR_PX = 4;
const AXIS_PX = 56;

/** @param {HTMLElement} parent @param {string} description for those who cannot see it */
function addCanvas(parent, description) {
  const canvas = element("canvas", { role: "img", "aria-label": description });
  parent.append(element("div", { class: "chart" }, canvas));
  return /** @type {HTMLCanvasElement} */ (canvas);
}

/** @param {object} x @param {object} y @param {object} plugins */
const barOptions = (x, y, plugins) => ({
  animation: false,
  maintainAspectRatio: false,
  interaction: { mode: "index", intersect: false },
  datasets: { bar: { categoryPercentage: 1, barPercentage: 0.85, maxBarThickness: 60 } },
  scales: {
    x: { stacked: true, grid: { display: false }, ...x },
    y: { grid: { color: colour("line"), drawBorder: false }, afterFit: (/** @type {{width: number}} */ axis) => { axis.width = AXIS_PX; }, ...y },
  },
  plugins,
});

/** Joins the steps until each is wide enough to be seen. @param {number} widthPx */
function visibleSteps(widthPx) {
  const { steps, step_ms: stepMs } = report.timeline;
  const joined = Math.ceil(steps.length * LEAST_BAR_PX / Math.max(widthPx - AXIS_PX, LEAST_BAR_PX));
  const groups = Array.from({ length: Math.ceil(steps.length / joined) }, (_, index) => steps.slice(index * joined, (index + 1) * joined));
  return { groups, stepMs: stepMs * joined };
}

/** Refusals have a chart of their own, because beside all traffic a few could not be seen. @param {HTMLElement} parent */
export function drawTraffic(parent) {
  const { groups, stepMs } = visibleSteps(parent.clientWidth);
  const labels = groups.map(([step]) => new Date(step.time)).map((time) => (stepMs >= DAY_MS ? formatDay(time)
    : stepMs * groups.length > DAY_MS ? `${formatDay(time)} ${timeOfDay(time)}` : timeOfDay(time, stepMs < 60e3)));
  /** @typedef {[label: string, colour: string, count: (step: TrafficStep) => number]} Bars */
  /** @type {[string, Bars[]][]} */
  const charts = [
    ["Refusals", [["refused", "bad", (step) => step.refused], ["over a shadow rule", "warn", (step) => step.shadow_refused],
                  ["rejected for their key or path", "accent", (step) => step.invalid]]],
    ["All requests", [["requests", "good", (step) => step.allowed + step.refused + step.invalid]]]];
  for (const [title, series] of charts) {
    const datasets = series.map(([label, name, count]) => ({
      label, backgroundColor: colour(name), minBarLength: series.length > 1 ? LEAST_BAR_PX : 1,
      data: groups.map((group) => group.reduce((sum, step) => sum + count(step), 0) || null),
    })).filter(({ data }) => data.some(Boolean));
    if (datasets.length === 0) continue;
    const heading = `${title} in each ${formatDuration(stepMs)}, UTC`;
    parent.append(element("h3", {}, heading));
    const legend = { display: series.length > 1, align: "end", labels: { boxWidth: 10, boxHeight: 10 } };
    new Chart(addCanvas(parent, heading), {
      type: "bar", data: { labels, datasets },
      options: barOptions({ ticks: { maxRotation: 0, autoSkipPadding: 30 } }, { stacked: true, ticks: { precision: 0, maxTicksLimit: 4 } }, { legend }),
    });
  }
}

/** The bins from the lowest peak or limit to the highest, so that each limit ends one. @param {RuleDetails} details */
function binsOf({ peaks, limits }) {
  const higher = limits.filter(({ count }) => count > peaks[peaks.length - 1].up_to).map(({ count }) => ({ up_to: count, clients: 0 }));
  const bins = [...peaks, ...higher];
  return bins.slice(bins.findIndex((bin) => bin.clients > 0 || bin.up_to >= limits[0].count));
}

/**
 * @typedef {{ctx: CanvasRenderingContext2D, chartArea: {left: number, right: number, top: number, bottom: number}}} Drawn
 * @param {Drawn} chart
 * @param {number} share of the chart's width
 * @param {string} label
 */
function drawLimitLine({ ctx, chartArea: { left, right, top, bottom } }, share, label) {
  const x = left + share * (right - left);
  ctx.save();
  Object.assign(ctx, { fillStyle: colour("text"), font: `600 ${Chart.defaults.font.size}px system-ui`, textAlign: share > 0.5 ? "right" : "left" });
  ctx.fillRect(x - 1, top - 18, 2, bottom - top + 18);
  ctx.fillText(label, x + (share > 0.5 ? -6 : 6), top - 7);
  ctx.restore();
}

/**
 * A histogram of the clients by their peaks. The scale is logarithmic, so that the few clients near
 * the limit stay visible beside the many far below it. Returns a function that moves the limit.
 * @param {HTMLElement} parent
 * @param {RuleDetails} details
 */
export function drawPeaks(parent, details) {
  const bins = binsOf(details);
  const ends = bins.map((bin) => formatAmount(bin.up_to, details));
  let limit = details.count;
  const canvas = addCanvas(parent, "Clients by their peaks, and the limit");
  const bars = {
    label: "clients", data: bins.map((bin) => bin.clients || null),
    backgroundColor: (/** @type {{dataIndex: number}} */ { dataIndex }) => colour(bins[dataIndex]?.up_to > limit ? "bad" : "good"),
  };
  const title = (/** @type {{dataIndex: number}[]} */ [{ dataIndex }]) => (
    `A peak ${dataIndex ? `above ${ends[dataIndex - 1]} and ` : "of "}up to ${ends[dataIndex]}`);
  const chart = new Chart(canvas, {
    type: "bar",
    data: { labels: ends, datasets: [bars] },
    options: {
      ...barOptions({ ticks: { maxRotation: 0, autoSkipPadding: 6 } }, {
        type: "logarithmic", min: 0.5, suggestedMax: 10, ticks: { callback: formatCount },
        /** Only the powers of ten get a tick. @param {{ticks: {value: number}[]}} axis */
        afterBuildTicks(axis) { axis.ticks = axis.ticks.filter((tick) => /^10*$/.test(String(tick.value))); },
      }, { legend: { display: false }, tooltip: { callbacks: { title } } }),
      layout: { padding: { top: 20 } },
    },
    plugins: [{
      /** @param {Drawn} drawn */
      afterDatasetsDraw(drawn) {
        const share = bins.filter((bin) => bin.up_to <= limit).length / bins.length;
        if (limit < Infinity) drawLimitLine(drawn, share, `limit ${formatAmount(limit, details)}`);
      },
    }],
  });
  return (/** @type {number} */ count) => {
    limit = count;
    chart.update();
  };
}
