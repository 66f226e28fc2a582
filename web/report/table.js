// A table of clients that can be searched and sorted. Its rows may be replaced meanwhile.
import { formatCount, plural } from "../format.js";
import { element } from "../dashboard/dom.js";
import { report } from "./data.js";
import { formatTimeRange, keyText } from "./widgets.js";

const ROWS_AT_FIRST = 15;
const MORE_ROWS = 200;
const keyOrder = new Intl.Collator("en", { numeric: true });

/** @type {ClientColumn} */
export const REFUSED_COLUMN = { title: "Refused", value: (row) => row.refused };
/** @type {ClientColumn} */
export const WHEN_COLUMN = { title: "When, UTC", value: (row) => row.first, text: formatTimeRange, isOptional: true };

export class ClientTable {
  /** @type {ClientRow[]} */
  #rows = [];
  #total = 0;
  #shown = ROWS_AT_FIRST;
  /** The index of a column, where the client is 0. Until there is one, the rows keep their order. */
  #sortedBy = -1;
  #isReversed = false;
  #columns;
  #headers;
  #body = element("tbody", {});
  #footer = element("p", { class: "list-footer quiet" });
  #search = /** @type {HTMLInputElement} */ (element("input", {
    type: "search", placeholder: "Find a client", "aria-label": "Find a client", oninput: () => this.#draw(),
  }));

  /** @param {ClientColumn[]} columns */
  constructor(columns) {
    this.#columns = columns;
    this.#headers = [{ title: "Client", isOptional: false }, ...columns].map(({ title, isOptional }, index) => element(
      "th", { class: index ? `number ${isOptional ? "optional" : ""}` : undefined },
      element("button", { type: "button", onclick: () => this.#sort(index) }, title)));
    this.node = element("div", { class: "clients" }, this.#search,
      element("table", {}, element("thead", {}, element("tr", {}, this.#headers)), this.#body), this.#footer);
  }

  /** @param {ClientRow[]} rows @param {number} total of which the rows may be only the first */
  show(rows, total) {
    this.#rows = rows;
    this.#total = total;
    this.node.hidden = total === 0;
    this.#draw();
    return this.node;
  }

  /** @param {number} index */
  #sort(index) {
    this.#isReversed = index === this.#sortedBy && !this.#isReversed;
    this.#sortedBy = index;
    this.#headers.forEach((header) => header.removeAttribute("aria-sort"));
    this.#headers[index].setAttribute("aria-sort", (index === 0) === this.#isReversed ? "descending" : "ascending");
    this.#draw();
  }

  #matchingRows() {
    const wanted = this.#search.value.trim().toLowerCase();
    const rows = this.#rows.filter((row) => row.key.toLowerCase().includes(wanted));
    const column = this.#columns[this.#sortedBy - 1];
    if (column) rows.sort((a, b) => column.value(b) - column.value(a));
    else if (this.#sortedBy === 0) rows.sort((a, b) => keyOrder.compare(a.key, b.key));
    return this.#isReversed ? rows.reverse() : rows;
  }

  #draw() {
    const rows = this.#matchingRows();
    this.#body.replaceChildren(...rows.slice(0, this.#shown).map((row) => element("tr", {},
      element("td", {}, keyText(row.key)),
      this.#columns.map((column, index) => element(
        "td", { class: this.#headers[index + 1].className }, column.text?.(row) ?? formatCount(column.value(row)))))));
    const showMore = () => {
      this.#shown += MORE_ROWS;
      this.#draw();
    };
    const count = rows.length > this.#shown ? `${formatCount(this.#shown)} of ${plural(rows.length, "client")}.`
      : `${plural(rows.length, "client")}${rows.length < this.#rows.length ? " found" : ""}.`;
    const bound = this.#total > this.#rows.length
      ? ` The page has only the ${formatCount(this.#rows.length)} most refused of ${formatCount(this.#total)}.` : "";
    this.#footer.replaceChildren(count + bound,
      rows.length > this.#shown ? element("button", { type: "button", onclick: showMore }, "Show more") : "");
  }
}

export const tableBound = () => `A table on this page holds up to ${formatCount(report.page.max_rows)} clients, the most refused first.`;
