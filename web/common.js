// What the dashboard and the report share. Text reaches a page only through textContent.
/* exported count, percent, colour, duration, element, show, fillTable */
"use strict";

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US", { maximumFractionDigits: number < 10 ? 1 : 0 });
const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function duration(milliseconds) {
  let seconds = Math.ceil(milliseconds / 1000);
  const parts = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].map(([size, name]) => {
    const number = Math.floor(seconds / size);
    seconds %= size;
    return number ? `${number} ${name}` : "";
  });
  const first = parts.findIndex(Boolean);
  return first < 0 ? "0 s" : parts.slice(first, first + 2).join(" ").trim();
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function show(id, text, className) {
  $(id).textContent = text;
  if (className !== undefined) $(id).className = className;
}

function fillTable(table, rows) {
  const heads = [...table.tHead.rows[0].cells];
  table.tBodies[0].replaceChildren(...rows.map((cells) => {
    const row = element("tr", "");
    cells.forEach((content, index) => row.appendChild(element("td", "", heads[index].className)).append(content));
    return row;
  }));
  table.tHead.hidden = rows.length === 0;
  if (rows.length === 0) table.tBodies[0].insertRow().append(element("td", table.dataset.empty, "empty"));
}
