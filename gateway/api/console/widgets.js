// The pieces that pages are made of.

import { h, svg } from "./dom.js";
import { fullTime, moment, sign, signedMoney } from "./format.js";
import { hrefWith } from "./router.js";

const MOST_ROWS = 5;
const MOST_PAGES_BACK = 200;

export const heading = (title, ...tools) => h("div", { class: "heading" }, h("h1", null, title), tools);

export function panel({ title, aside, wide }, ...body) {
  return h("section", { class: wide ? "panel wide" : "panel", key: title, "aria-label": title },
    title && h("header", null, h("h2", null, title), aside && h("div", { class: "muted" }, aside)),
    body,
  );
}

const LONG_FIGURE = 11;

export function tile({ label, value, note, tone = "", link }) {
  const figure = h("strong", null, value);
  return h(link ? "a" : "div", { class: `tile ${tone}`, href: link, "data-long": figure.textContent.length > LONG_FIGURE },
    h("span", { class: "label" }, label), figure, h("span", { class: "muted" }, note));
}

export const empty = (title, ...help) => h("div", { class: "empty" }, h("strong", null, title), h("p", null, help));

export const badge = (status, ...more) => h("span", { class: `badge ${status}` }, status.replaceAll("_", " "), more);

export const profit = (amount, format = signedMoney) => h("span", { class: sign(amount) }, format(amount));

export const code = (text) => h("code", null, text);

export const muted = (...text) => h("span", { class: "muted" }, text);

export const link = (href, ...text) => h("a", { href }, text);

export const time = (when, clock) => h("time", { datetime: when, title: fullTime(when) }, moment(when, clock));

export const field = (label, control) => h("label", { class: "field" }, h("span", null, label), control);

export const targetName = ({ scope, name }) => (scope === "all" ? "all trading" : `${scope} ${name}`);

/** Names a control that a margin call tripped. Any other's reason says what it is. */
export const marginCall = ({ tripped }) => tripped === "maintenance_margin" && h("span", null, "Margin call, ", code(tripped), ": ");

/** `options` are pairs of value and label. */
export function select(props, options) {
  return h("select", props, options.map(([value, label]) => h("option", { key: value, value }, label)));
}

/** Pairs of term and description. A pair without a description is left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return h("dl", { class: "facts" },
    given.map(([term, value]) => h("div", null, h("dt", null, term), h("dd", null, value))));
}

export function meter(fraction, tone) {
  return svg("svg", { class: `meter ${tone}`, "aria-hidden": "true" },
    svg("rect", { class: "track", width: "100%", height: "100%", rx: 3 }),
    svg("rect", { width: `${100 * Math.min(1, Math.max(0, fraction || 0))}%`, height: "100%", rx: 3 }),
  );
}

/** A column is `[heading, cell(row), class]`, or false. With `opens`, a click on a row follows its first link. */
export function table(offered, rows, { key, opens, none } = {}) {
  if (!rows.length) return none;
  const columns = offered.filter(Boolean);
  const cells = (row) => columns.map(([name, cell, kind]) => h("td", { class: kind, "data-label": typeof name === "string" && name }, cell(row)));
  return h("div", { class: "scroll" },
    h("table", { class: opens && "opens", onclick: opens ? openRow : null },
      h("thead", null, h("tr", null, columns.map(([name, , kind]) => h("th", { class: kind, scope: "col" }, name)))),
      h("tbody", null, rows.map((row) => h("tr", { key: key?.(row) }, cells(row)))),
    ),
  );
}

/** The first few rows, and the rest behind a click. `list` shows some rows. */
export function folded(rows, list, most = MOST_ROWS) {
  const rest = rows.slice(most);
  return [
    list(rows.slice(0, most)),
    rest.length > 0 && h("details", { class: "more" }, h("summary", null, `${rest.length} more`), list(rest)),
  ];
}

/** The API only pages backwards, so `newer` in the URL keeps the `before` of each page on the way here. */
export function pager({ before, newer, total }, next) {
  if (!before && !next) return null;
  const trail = newer?.split(" ") ?? [];
  const button = (label, cursors) => {
    const href = hrefWith({ total, before: cursors.at(-1), newer: cursors.slice(-MOST_PAGES_BACK, -1).join(" ") });
    return h("a", { class: "button", key: label, href }, label);
  };
  return h("nav", { class: "pager", "aria-label": "More results" },
    before && button("Newest", []),
    before && button("Newer", trail),
    next && button("Older", [...trail, before, next].filter(Boolean)),
  );
}

function openRow({ target }) {
  if (!target.closest("a, button") && getSelection().isCollapsed) target.closest("tr")?.querySelector("a")?.click();
}
