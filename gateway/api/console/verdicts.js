// Verdicts in brief, and the list of decisions that Decisions and Checks share.

import { h } from "./dom.js";
import { NONE, exact } from "./format.js";
import { href } from "./router.js";
import { badge, code, link, muted, table, time } from "./widgets.js";

const MOST_VERDICTS = 3;

/** An action as it was stated, such as `buy SPY 15%`. */
export function stated({ action, ticker, pct, quantity, notional, limit_price: limit }) {
  const size = pct ? `${pct}%` : quantity ? `× ${exact(quantity)}` : notional && `for ${exact(notional)}`;
  return [action, ticker, size, limit && `at ${exact(limit)}`].filter(Boolean).join(" ") || "unreadable action";
}

/** An order as it was sized, such as `buy 30 SPY`. */
export const placed = ({ side, quantity, ticker }) => `${side} ${exact(quantity)} ${ticker}`;

/** `page` is where a row leads, and `params` go with it for the way back. */
export function decisionTable(rows, page, params, none) {
  const columns = [
    ["Time", (row) => link(href(page, params, row.id), time(row.time)), "tight"],
    ["Status", (row) => badge(row.status), "tight optional"],
    page === "decisions" && ["Account", (row) => row.account, "optional"],
    ["Bot", (row) => row.bot ?? NONE, "name optional"],
    ["Model", (row) => row.model ?? NONE, "name optional"],
    ["Prompt", (row) => row.prompt ?? NONE, "name optional"],
    ["Verdicts", summary, "grow"],
  ];
  return h("div", { class: "stream" },
    table(columns, rows, { key: (row) => row.id, opens: true, none }));
}

function summary({ verdicts, code: refusal, reason }) {
  if (refusal) return h("div", { class: "brief refused" }, code(refusal), muted(reason));
  if (!verdicts.length) return muted("no actions");
  const troubleFirst = verdicts.toSorted((a, b) => (a.status === "admitted") - (b.status === "admitted"));
  const more = verdicts.length - MOST_VERDICTS;
  return [troubleFirst.slice(0, MOST_VERDICTS).map(brief), more > 0 && muted(`and ${more} more`)];
}

export function brief(verdict) {
  return h("div", { class: `brief ${verdict.status}` },
    h("span", null, stated(verdict)),
    verdict.code && [code(verdict.code), muted(verdict.reason)],
    verdict.shadow?.map((breach) => h("span", { class: "badge shadow" }, `shadow: ${breach.name}`)),
  );
}
