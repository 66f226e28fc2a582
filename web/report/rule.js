// One rule's card, in which the reader moves its limit among those that were replayed.
import { formatAmount, formatCount, plural } from "../format.js";
import { element } from "../dashboard/dom.js";
import { drawPeaks } from "./charts.js";
import { parseRows, report } from "./data.js";
import { ClientTable, REFUSED_COLUMN, WHEN_COLUMN } from "./table.js";
import { copyable, formatShare, listCounts } from "./widgets.js";

/** @param {ReportedRule} rule @param {TriedLimit} tried */
function outcomeOf(rule, { refused, refused_clients: clients, is_approximate: isApproximate }) {
  return `${rule.shadow ? "Would refuse" : "Refuses"} ${isApproximate ? "about " : ""}${formatCount(refused)} of ` +
    `${plural(rule.requests, "request")} (${formatShare(refused, rule.requests)}), from ${formatCount(clients)} of ${plural(rule.clients, "client")}.`;
}

/** @param {ReportedRule} rule */
function breakdownOf({ allowed, overruled, invalid, delays }) {
  const rest = listCounts([[allowed, "pass"], [overruled, "are refused by another rule"], [invalid, "are rejected for their key"]]);
  return [
    overruled + invalid > 0 && `Of the rest, ${rest}.`,
    delays && `It queues ${plural(delays.requests, "request")}, for ${formatCount(delays.mean_ms)} ms on average and ${formatCount(delays.longest_ms)} ms at most.`,
  ].filter(Boolean).join(" ");
}

/** @param {TriedLimit} tried */
function wholePolicyAt(tried) {
  const [now, written] = [tried.all_refused + tried.all_shadow_refused, report.refused + report.shadow_refused];
  return `With the other rules as written, the policy would refuse ${formatCount(now)} in all, in place of ${formatCount(written)}.`;
}

/** @param {ReportedRule} rule @param {RuleDetails} details @param {(tried: TriedLimit) => void} choose */
function limitSlider(rule, details, choose) {
  const { limits } = details;
  if (limits.length === 1) {
    return element("p", { class: "quiet" }, "Other limits were not tried. They are for at most eight rules, and fewer in a long log.");
  }
  const written = limits.findIndex(({ count }) => count === details.count);
  const slider = /** @type {HTMLInputElement} */ (element("input", {
    type: "range", min: "0", max: String(limits.length - 1), value: String(written), autocomplete: "off",
    "aria-label": `The limit of ${rule.name}`, "aria-valuetext": limits[written].line, oninput: move,
  }));
  const back = element("button", { type: "button", onclick: reset });
  function labelBack() {
    const hasMoved = slider.valueAsNumber !== written;
    back.toggleAttribute("disabled", !hasMoved);
    back.textContent = hasMoved ? `Back to ${formatAmount(details.count, details)}` : "Drag to try another limit";
  }
  function move() {
    labelBack();
    slider.setAttribute("aria-valuetext", limits[slider.valueAsNumber].line);
    choose(limits[slider.valueAsNumber]);
  }
  function reset() {
    slider.valueAsNumber = written;
    move();
  }
  labelBack();
  const [lowest, highest] = [limits[0], limits[limits.length - 1]].map(({ count }) => element("span", {}, formatAmount(count, details)));
  return element("div", { class: "slider" }, slider, element("p", { class: "quiet" }, lowest, back, highest));
}

/** @param {HTMLElement} card @param {ReportedRule} rule @param {RuleDetails} details */
function fillRuleCard(card, rule, details) {
  const [outcome, notes, line] = [element("p", { class: "outcome", "aria-live": "polite" }), element("p", { class: "notes quiet" }), element("div", {})];
  /** @param {number} number */
  const unlessUnknown = (number, format = formatCount) => (number ? format(number) : "–");
  const table = new ClientTable([
    REFUSED_COLUMN,
    { title: "Requests", value: (row) => row.requests, text: (row) => unlessUnknown(row.requests), isOptional: true },
    { title: "Peak", value: (row) => row.peak, text: (row) => unlessUnknown(row.peak, (peak) => formatAmount(peak, details)) },
    WHEN_COLUMN]);
  const caption = `Clients by the most that they asked for ${details.period.replace(/^per (?=\d)/, "in ").replace(/^per /, "in one ")}.` +
    (details.has_burst ? " The burst lets a client pass the line for a short time." : "");
  const nobody = element("p", { class: "empty" }, "Nobody is over this limit.");
  const choice = element("div", {}, limitSlider(rule, details, choose), line, outcome, notes, element("h3", {}, caption));
  card.append(element("div", { class: "columns" }, choice, element("div", {}, table.node, nobody)));
  const moveLine = drawPeaks(choice, details);

  /** @param {TriedLimit} tried */
  function choose(tried) {
    outcome.textContent = outcomeOf(rule, tried);
    notes.textContent = tried.count === details.count ? breakdownOf(rule) : report.rules.length > 1 ? wholePolicyAt(tried) : "";
    line.replaceChildren(copyable(tried.line));
    table.show(parseRows(tried.rows), tried.refused_clients);
    nobody.hidden = tried.refused > 0;
    moveLine(details.is_unlimited ? Infinity : tried.count);
  }
  choose(details.limits.find(({ count }) => count === details.count) ?? details.limits[0]);
}

/** A policy may have a thousand rules, so a card is filled only once it is opened. @param {HTMLElement} parent @param {number} index */
export function addRuleCard(parent, index) {
  const [rule, details] = [report.rules[index], report.page.rules[index]];
  const card = element("details", { class: "card rule", id: `rule-${index}` },
    element("summary", {}, element("h2", {}, rule.name, " ", rule.shadow && !report.policy && element("span", { class: "badge warn" }, "shadow"),
      element("span", { class: "quiet" }, `${rule.limit}, for ${rule.key}`))),
    rule.left_out && element("p", {}, `Left out: ${rule.left_out}.`),
    rule.suggested && element("p", { class: "quiet" }, rule.suggested.evidence.join(" ")));
  parent.append(card);
  const fill = () => card.querySelector(".columns") ?? fillRuleCard(card, rule, details);
  card.addEventListener("toggle", fill);
  if (details.limits.length > 1) {
    card.toggleAttribute("open");
    fill();
  }
}
