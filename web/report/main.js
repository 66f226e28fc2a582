// Draws the report of `replay` or `suggest`. Clients choose their own keys, so text is never added as HTML.
/* global Chart */
import { colour, formatCount, plural } from "../format.js";
import { byId, element } from "../dashboard/dom.js";
import { answerCard, rejectionTitle } from "./answer.js";
import { drawTraffic } from "./charts.js";
import { comparisonCards } from "./comparison.js";
import { parseRows, report } from "./data.js";
import { addRuleCard } from "./rule.js";
import { ClientTable, REFUSED_COLUMN, tableBound, WHEN_COLUMN } from "./table.js";
import { copyable, keyText } from "./widgets.js";

const MOST_LOGS_NAMED = 3;

function describeInputs() {
  const { logs, policy, old_policy: oldPolicy } = report.page;
  const names = logs.slice(0, MOST_LOGS_NAMED).map((name) => (name === "-" ? "standard input" : name)).join(", ");
  const others = logs.length > MOST_LOGS_NAMED ? ` and ${plural(logs.length - MOST_LOGS_NAMED, "other log")}` : "";
  const [first, last] = [report.first, report.last].map((time) => time.slice(0, 16).replace("T", " "));
  return `${policy ? `${policy}${oldPolicy ? ` against ${oldPolicy}` : ""}, on` : "From"} ${names}${others}, ${first} to ${last} UTC`;
}

/** @param {Rejection} rejection @param {number} index */
const rejectionCard = (rejection, index) => element("div", { class: "card", id: `rejection-${index}` },
  element("h2", {}, rejectionTitle(rejection), " ", element("span", { class: "quiet" }, `${plural(rejection.requests, "request")}. ${rejection.message}`)),
  new ClientTable([REFUSED_COLUMN, WHEN_COLUMN]).show(parseRows(rejection.rows), rejection.client_count));

const skippedCard = () => element("div", { class: "card", id: "skipped" },
  element("h2", {}, `Lines skipped: ${formatCount(report.skipped_lines)}`),
  element("table", {}, report.skipped.map(({ file, line, problem, text }) => element("tr", {},
    element("td", {}, `${file}:${line}: ${problem}`, element("div", {}, keyText(text)))))));

/** @param {...Content} content */
const addToPage = (...content) => byId("main").append(...element("div", {}, content).childNodes);

document.title = byId("title").textContent = report.policy ? "Lifeguard suggest" : "Lifeguard replay";
byId("inputs").textContent = describeInputs();
Chart.defaults.color = colour("quiet");
addToPage(report.page.against && comparisonCards(report.page.against), answerCard(),
  report.warnings.map((text) => element("p", { class: "banner" }, text)),
  report.skipped_lines > 0 && element("p", { class: "banner" }, element("a", { href: "#skipped" }, `Lines skipped: ${formatCount(report.skipped_lines)}.`)));
report.rules.forEach((rule, index) => rule.clients > 0 && addRuleCard(byId("main"), index));
addToPage(report.page.rejections.map(rejectionCard), element("div", { class: "card" }, element("div", { id: "traffic" })),
  report.policy && element("details", { class: "card" },
    element("summary", {}, element("h2", {}, "The policy, with its evidence as comments")), copyable(report.policy)),
  report.skipped_lines > 0 && skippedCard(), element("p", { class: "quiet", id: "bound" }, tableBound()));
drawTraffic(byId("traffic"));
// The charts keep the colours that they were drawn with, so a change of theme needs a reload.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => location.reload());
