// For --against: the clients whom this policy refuses more, or less, than the old one does.
import { formatCount, plural } from "../format.js";
import { element } from "../dashboard/dom.js";
import { parseRows, report } from "./data.js";
import { ClientTable } from "./table.js";

/** @type {ClientColumn[]} */
const CHANGE_COLUMNS = [{ title: "Before", value: (row) => row.before }, { title: "Now", value: (row) => row.refused }];

/** @param {number} change */
const moreOrFewer = (change) => `${formatCount(Math.abs(change))} ${change < 0 ? "fewer" : "more"}`;

/** @param {string} title @param {ChangedClients} group @param {1 | -1} sign */
function changedGroup(title, { client_count: count, requests, rows }, sign) {
  return element("section", { class: "changed" },
    element("h3", {}, title, " ", element("span", { class: "quiet" },
      count ? `${plural(count, "client")}, with ${moreOrFewer(sign * requests)} refusals` : "nobody")),
    new ClientTable(CHANGE_COLUMNS).show(parseRows(rows), count));
}

/** @param {string} id @param {string} condition @param {RefusalChanges} changes */
function changesCard(id, condition, changes) {
  const { refused, refused_before: before, first_time: firstTime, unlisted } = changes;
  return element("div", { class: "card", id },
    element("p", { class: "headline" }, `${condition}${moreOrFewer(refused - before)} refused, and ${plural(firstTime.client_count, "client")} for the first time.`),
    element("p", { class: "quiet" }, `${report.page.old_policy} refuses ${plural(before, "request")}, and ${report.page.policy} ${formatCount(refused)}.`,
      unlisted !== undefined && ` Only the most refused clients are compared, and the others have ${moreOrFewer(unlisted)} refusals.`),
    element("div", { class: "groups" },
      changedGroup("Refused for the first time", firstTime, 1), changedGroup("Refused more often", changes.more_often, 1),
      changedGroup("Freed", changes.freed, -1)));
}

/** @param {RefusalChanges} against */
export function comparisonCards(against) {
  return [changesCard("against", "", against),
          against.with_shadow && changesCard("against-shadow", "With the rules in shadow mode, ", against.with_shadow)];
}
