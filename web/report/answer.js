// The top of the report: what to set, and whom it will refuse.
import { formatCount, plural } from "../format.js";
import { byId, element } from "../dashboard/dom.js";
import { report } from "./data.js";
import { copyable, formatShare, keyText, listCounts } from "./widgets.js";

function headline() {
  const refused = report.refused + report.invalid;
  const count = refused || report.shadow_refused;
  const subject = report.policy ? "These limits" : `${refused || !count ? "" : "Once its rules are enforced, "}${report.page.policy}`;
  return `${subject} would refuse ${count ? formatCount(count) : "none"} of ${plural(report.requests, "request")}` +
    (count ? ` (${formatShare(count, report.requests)}).` : ".") +
    (refused && report.shadow_refused ? ` Its rules in shadow mode would refuse ${formatCount(report.shadow_refused)} more.` : "");
}

/** Each request is in exactly one of these. */
function allOutcomes() {
  const denied = report.page.rejections.find(({ status }) => status === 403)?.requests ?? 0;
  const outcomes = listCounts([
    [report.allowed - report.shadow_refused, "within the limits"], [report.shadow_refused, "over a rule in shadow mode"],
    [report.refused - denied, "refused by a limit"], [denied, "denied"], [report.invalid, "rejected for their key or path"]]);
  const byRules = report.rules.reduce((sum, rule) => sum + rule.refused, 0);
  const overlaps = byRules > report.refused - denied + report.shadow_refused;
  return `In all: ${outcomes}.${overlaps ? " A request that is over several rules counts under each of them." : ""}`;
}

/** @param {string} id of a card @param {string} text */
const cardLink = (id, text) => element("a", { href: `#${id}`, onclick: () => byId(id).setAttribute("open", "") }, text);

/** @param {Content} cause @param {Content} about @param {string} [refused] @param {string} [clients] */
const summaryRow = (cause, about, refused = "–", clients = "–") => element("tr", {},
  element("td", {}, cause, element("div", { class: "quiet" }, about)),
  [refused, clients].map((text) => element("td", { class: "number" }, text)));

/** @param {ReportedRule} rule @param {number} index */
function ruleRow(rule, index) {
  if (rule.clients === 0) {
    return summaryRow(rule.name, rule.left_out ? `Left out: ${rule.left_out}.` : "No request reaches this limit.");
  }
  const [most] = rule.most_refused;
  return summaryRow(
    [cardLink(`rule-${index}`, rule.name), " ", rule.shadow && !report.policy && element("span", { class: "badge warn" }, "shadow")],
    [rule.limit, most && [". It refuses ", keyText(most.key), rule.refused_clients > 1 ? " most." : "."]],
    formatCount(rule.refused), `${formatCount(rule.refused_clients)} of ${formatCount(rule.clients)}`);
}

/** @param {Rejection} rejection */
export const rejectionTitle = ({ status, rule }) => `${status} ${rule ? `from ${rule}` : "before any rule"}`;

export function answerCard() {
  const rejections = report.page.rejections.map((each, index) => summaryRow(
    cardLink(`rejection-${index}`, rejectionTitle(each)), each.message, formatCount(each.requests), formatCount(each.client_count)));
  const table = element("table", {},
    element("thead", {}, element("tr", {}, element("th", {}, "Rule"), ["Refused", "Clients"].map((text) => element("th", { class: "number" }, text)))),
    element("tbody", {}, report.rules.map(ruleRow), rejections));
  const outcome = element("div", {}, table, element("p", { class: "quiet", id: "outcomes" }, allOutcomes()));
  const { bare_policy: policy } = report.page;
  return element("div", { class: "card", id: "answer" }, element("p", { class: "headline" }, headline()),
    policy ? element("div", { class: "columns" }, outcome, element("div", {}, copyable(policy))) : outcome);
}
