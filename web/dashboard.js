/* global $, count, percent, colour, duration, element, show, fillTable */
"use strict";

const REFRESH_MS = 1000;
const PATIENCE_MS = 5000;
const HISTORY_SECONDS = 300;
const LISTED = 12;
const MONTH_MS = 30 * 86400e3;

let overview = null;
let heardAt = null;
let client = null;
let charts = [];

function briefTime(nanoseconds) {
  const [size, name] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([unit]) => nanoseconds >= unit) || [1, "ns"];
  return `${count(nanoseconds / size)} ${name}`;
}

async function ask(path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.message), { status: response.status });
  return answer;
}

function makeChart(id, series, y) {
  const datasets = series.map(([label, name, value, fill = false]) => ({
    label, value, fill, data: [], borderColor: colour(name), backgroundColor: `${colour(name)}30`,
    borderWidth: 2, pointRadius: 0, stepped: id !== "traffic-chart",
  }));
  const ago = (seconds) => (seconds ? `${duration(-seconds * 1000)} ago` : "now");
  const grid = { color: colour("line"), drawBorder: false };
  return new Chart($(id), {
    type: "line",
    data: { datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { type: "linear", min: -HISTORY_SECONDS, max: 0, grid: { display: false },
             ticks: { stepSize: 60, maxRotation: 0, callback: (seconds) => (seconds ? `${seconds / 60} min` : "now") } },
        y: { ...y, grid },
      },
      plugins: {
        legend: { align: "end", labels: { boxWidth: 10, boxHeight: 10 } },
        tooltip: { callbacks: { title: ([item]) => ago(item.parsed.x),
                                label: (item) => `${item.dataset.label}: ${y.ticks.callback(item.parsed.y)}` } },
      },
    },
  });
}

function makeCharts() {
  charts.forEach((chart) => chart.destroy());
  Chart.defaults.color = colour("quiet");
  Chart.defaults.font.size = 0.85 * parseFloat(getComputedStyle(document.body).fontSize);
  const times = { type: "logarithmic", suggestedMin: 1e3, suggestedMax: 1e5, ticks: { callback: briefTime },
                  afterBuildTicks: (axis) => { axis.ticks = axis.ticks.filter((tick) => /^10*$/.test(tick.value)); } };
  const latencies = [["median", "good", (each) => each.median_ns || null], ["99%", "accent", (each) => each.p99_ns || null]];
  if (overview.store.kind === "redis") latencies.push(["Redis, 99%", "warn", (each) => each.store_p99_ns || null]);
  charts = [
    makeChart("traffic-chart", [["allowed", "good", (each) => each.allowed, true], ["refused", "bad", (each) => each.refused, true],
                                ["over a shadow rule", "warn", (each) => each.shadow_refused]],
              { beginAtZero: true, suggestedMax: 5, ticks: { precision: 0, maxTicksLimit: 6, callback: count } }),
    makeChart("latency-chart", latencies, times),
    makeChart("store-chart", [["up", "good", (each) => (each.store_up ? 1 : null), true],
                              ["down or failing", "bad", (each) => (each.store_up && !each.store_errors ? null : 1), true]],
              { min: 0, max: 1, display: false, ticks: { callback: () => "yes" } }),
  ];
}

function drawCharts() {
  if (charts.length === 0) makeCharts();
  const { history } = overview;
  for (const chart of charts) {
    for (const dataset of chart.data.datasets) {
      dataset.data = history.map((each, index) => ({ x: index + 1 - history.length, y: dataset.value(each) }));
    }
    chart.update();
  }
}

function drawTiles() {
  const recent = overview.history.slice(-10);
  const mean = (name) => recent.reduce((sum, each) => sum + each[name], 0) / Math.max(recent.length, 1);
  const [allowed, refused] = [mean("allowed"), mean("refused")];
  const slowest = Math.max(0, ...recent.map((each) => each.p99_ns));
  const { store } = overview;
  show("allowed", count(allowed));
  show("refused", count(refused), refused ? "figure bad" : "figure");
  show("refused-share", refused ? `a second, ${percent(refused / (allowed + refused))} of requests` : "a second");
  show("latency", slowest ? `≤ ${briefTime(slowest)}` : "–");
  show("store", store.kind === "memory" ? "Memory" : `Redis ${store.up ? "up" : "down"}`, `figure ${store.up ? "good" : "bad"}`);
  show("store-detail", `${count(store.tracked_keys)} keys here, ` +
       `${percent(store.memory_bytes / store.memory_limit_bytes)} of the memory cap`);
  show("node", `${overview.node} · version ${overview.version} · up ${duration(overview.uptime_ms)}` +
       (store.kind === "redis" ? " · charts and counts are this node's alone" : ""));
  show("look-up-scope", store.kind === "redis" ? "across the fleet" : "on this node");
  show("pause", overview.paused_ms ? "Resume limits" : "Pause limits");
}

function drawBanners(isConnected) {
  const fallbacks = { local: "this node limits from what it last saw", open: "requests pass", closed: "requests get 503" };
  const texts = !isConnected
    ? [heardAt ? `No answer from Lifeguard. These figures are from ${heardAt.toLocaleTimeString()}.` : "No answer from Lifeguard."]
    : [overview.paused_ms && `Paused ${overview.paused_ms < MONTH_MS ? `for ${duration(overview.paused_ms)}` : "until resumed"}: nobody is refused.`,
       overview.shadow && "The policy is in shadow mode: nobody is refused.",
       !overview.store.up && `Redis is down: ${fallbacks[overview.store.on_failure]}.`,
       overview.reload_failed && "The last reload failed, so an older policy is running. The log says why."].filter(Boolean);
  if ($("banners").textContent !== texts.join("")) $("banners").replaceChildren(...texts.map((text) => element("p", text, "banner")));
  show("connection", isConnected ? "Live" : "Disconnected", `badge ${isConnected ? "good" : "bad"}`);
  $("main").classList.toggle("stale", !isConnected);
}

// The row that has the keyboard's focus keeps it.
function drawTable(id, rows) {
  const table = $(id);
  const focused = table.contains(document.activeElement) && document.activeElement.dataset.client;
  fillTable(table, rows);
  const same = [...table.querySelectorAll("button")].find((button) => button.dataset.client === focused);
  if (same) same.focus({ preventScroll: true });
}

function clientButton({ rule, key }) {
  const button = element("button", key, "key");
  button.dataset.client = JSON.stringify({ rule, key });
  return button;
}

function drawRules() {
  drawTable("rules", overview.rules.map((rule) => {
    const about = element("div", "");
    about.append(element("strong", rule.name), " ", rule.shadow ? element("span", "shadow", "badge warn") : "",
                 element("p", rule.limit ? `${rule.limit}, for ${rule.key}` : rule.algorithm, "quiet"));
    const refused = element("div", count(rule.refused), rule.refused ? "bad" : "");
    if (rule.shadow_refused) refused.append(element("p", `${count(rule.shadow_refused)} in shadow`, "quiet warn"));
    return [about, count(rule.allowed), refused];
  }));
  const names = overview.rules.map((rule) => rule.name);
  if (JSON.stringify(names) !== JSON.stringify([...$("rule").options].map((option) => option.value))) {
    const chosen = $("rule").value;
    $("rule").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
}

function drawClient(answer) {
  const [state, tone] = answer.banned_ms ? [`banned for ${duration(answer.banned_ms)}`, "bad"]
    : answer.allowed ? ["within the limit", "good"] : ["over the limit", "bad"];
  const retry = answer.retry_after_ms === null ? " Nothing can pass." : answer.retry_after_ms ? ` May retry in ${duration(answer.retry_after_ms)}.` : "";
  const resetAt = new Date(Date.now() + answer.reset_after_ms).toLocaleString();
  show("client-key", answer.key);
  show("client-state", state + (answer.shadow ? ", in shadow" : ""), `badge ${tone}`);
  show("client-usage", `${count(answer.remaining)} of ${count(answer.limit)} left.${retry}` +
       (answer.reset_after_ms ? ` Resets in ${duration(answer.reset_after_ms)}, at ${resetAt}.` : "") +
       (answer.this_node_only ? " Redis is down, so this is this node's copy." : "") +
       (answer.hint ? ` ${answer.hint}` : ""));
  $("client-meter").className = tone;
  $("client-meter").style.width = `${100 - (100 * answer.remaining) / Math.max(answer.limit, 1)}%`;
  $("client").hidden = false;
}

async function actOnClient(action, who, more = {}) {
  client = who;
  try {
    const answer = await ask(action, { ...who, ...more });
    if (client === who) drawClient(answer);
    return true;
  } catch (error) {
    if (client !== who) return false;
    client = null;
    $("client").hidden = true;
    show("client-message", error.message, "bad");
    return false;
  }
}

function lookUp(who) {
  show("client-message", "");
  return actOnClient("show", who);
}

async function refresh() {
  try {
    const [fresh, top, bans] = await Promise.all([ask("status"), ask(`top?limit=${LISTED}`), ask(`bans?limit=${LISTED}`)]);
    [overview, heardAt] = [fresh, new Date()];
    [$("main").hidden, $("pause").hidden, $("sign-in").hidden] = [false, false, true];
    const cells = (each) => [clientButton(each), each.rule, count(each.refused), count(each.allowed), percent(each.refusal_rate)];
    drawTable("top", top.clients.map(cells));
    drawTable("shadow", top.shadow_clients.map(cells));
    $("shadow-card").hidden = top.shadow_clients.length === 0;
    drawTable("bans", bans.bans.map((each) => [clientButton(each), each.rule, duration(each.banned_ms)]));
    [drawTiles, drawCharts, drawRules].forEach((draw) => draw());
    drawBanners(true);
    if (client) await actOnClient("show", client);
  } catch (error) {
    if (error.status !== 401) return drawBanners(false);
    [$("main").hidden, $("pause").hidden, $("sign-in").hidden] = [true, true, false];
    show("connection", "Needs the token", "badge warn");
    show("sign-in-problem", sessionStorage.getItem("token") ? "That is not the token." : "");
  }
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
  if (!overview) return;
  makeCharts();
  drawCharts();
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  refresh();
});

$("look-up").addEventListener("submit", (event) => {
  event.preventDefault();
  let key = $("key").value.trim();
  try {
    if (key.startsWith("[")) key = JSON.parse(key);
  } catch (error) {
    // It is not a combination, then.
  }
  lookUp({ rule: $("rule").value, key });
});

$("main").addEventListener("click", async ({ target: { dataset } }) => {
  if (dataset.client) {
    const who = JSON.parse(dataset.client);
    [$("rule").value, $("key").value] = [who.rule, who.key];
    if (await lookUp(who)) $("client").focus();
  } else if (dataset.action && client) {
    // A new object, so that an answer still on its way is not drawn over this one's.
    if (await actOnClient(dataset.action, { ...client }, dataset.action === "ban" ? { for: $("ban-length").value } : {})) {
      show("client-message", { reset: "Reset.", ban: "Banned.", unban: "The ban is lifted." }[dataset.action], "good");
    }
  }
});

$("pause").addEventListener("click", async () => {
  if (!overview.paused_ms && !confirm("Stop refusing anyone, for an hour or until you resume?")) return;
  await ask(overview.paused_ms ? "resume" : "pause", overview.paused_ms ? {} : { for: "1h" }).catch((error) => alert(error.message));
  refresh();
});

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme());
$("theme").addEventListener("click", () => {
  const isDark = (document.documentElement.dataset.theme || (prefersDark.matches ? "dark" : "light")) === "dark";
  localStorage.setItem("theme", isDark ? "light" : "dark");
  setTheme(localStorage.getItem("theme"));
});

setTheme(localStorage.getItem("theme"));
(async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, REFRESH_MS);
})();
