// Verdicts in brief, and the list of decisions that Decisions and Checks share.

import { h } from "./dom.js";
import { NONE, exact, plural, times } from "./format.js";
import { reviewInWords, standingOf, withReviews } from "./reviews.js";
import { href } from "./router.js";
import { badge, code, link, muted, table, time } from "./widgets.js";

const MOST_VERDICTS = 3;
const ORDER = ["rejected", "pending", "batch_rejected", "admitted"];
const ASKED = new Set(["asked", "pending"]);
// An order's side is its broker's, for which a short is a sell.
const OF_A_SHORT = { sell: "short", buy: "cover" };

export const LEVELS = { stop_loss: "stop", trailing_stop: "trailing stop", take_profit: "take profit" };

/** An action as it was stated, such as `buy SPY 15%, stop 480`. */
export function stated(it) {
  const { action, ticker, pct, quantity, notional, target_pct: target, limit_price: limit, order_id: id } = it;
  const size = pct ? `${pct}%` : quantity ? `× ${exact(quantity)}` : notional && `for ${exact(notional)}`;
  const words = [action, ticker, size, target && `to ${target}% of equity`, limit && `at ${exact(limit)}`, id && `order ${id}`];
  const levels = Object.entries(LEVELS).map(([name, label]) => it[name] && `${label} ${exact(it[name])}`);
  const leverage = it.leverage && `leverage ${times(it.leverage)}`;
  return [words.filter(Boolean).join(" ") || "unreadable action", leverage, ...levels].filter(Boolean).join(", ");
}

/** What an admitted action came to, where its own words do not say. */
export function result({ status, pct, leverage, target_pct: target, order, notes = [], cancels }) {
  if (status !== "admitted") return null;
  if (order?.stop_price) return `the gateway's stop order at ${exact(order.stop_price)}`;
  if (cancels) return `for ${plural(cancels.length, "order")}`;
  if (notes.some((it) => it.code === "target_met")) return "target met, no order";
  // With leverage, a percentage is of the margin, and an entry that states none takes its position's.
  const saysMore = target || (order?.leverage && (pct || !leverage));
  const parts = [saysMore && order && placed(order), order?.replaces && "a replacement"];
  return parts.filter(Boolean).join(", ");
}

/** An id of an order or an exit starts with its decision's. An exit that an operator added has no decision. */
export function decisionLink(id, ...text) {
  return id.includes("-") ? link(href("decisions", {}, id.split("-")[0]), text) : text;
}

export const intent = ({ side, short }) => (short ? OF_A_SHORT[side] : side);

/** An order as it was sized, such as `buy 30 SPY` or `short 0.5 BTC at 10x`. */
export function placed(order) {
  const { quantity, ticker, leverage } = order;
  return `${intent(order)} ${exact(quantity)} ${ticker}${leverage ? ` at ${times(leverage)}` : ""}`;
}

/** `page` is where a row leads, and `params` go with it for the way back. */
export function decisionTable(rows, page, params, none) {
  const columns = [
    ["Time", (row) => link(href(page, params, row.id), time(row.time)), "tight"],
    ["Status", (row) => badge(standingOf(row)), "tight"],
    page === "decisions" && ["Account", (row) => named(row.account), "name"],
    ["Bot", (row) => named(row.bot), "name"],
    ["Model", (row) => named(row.model), "name"],
    ["Prompt", (row) => named(row.prompt), "name"],
    ["Verdicts", (row) => summary(row, params), "grow"],
  ];
  return h("div", { class: "stream" },
    table(columns, rows, { key: (row) => row.id, opens: true, none }));
}

/** A long name is cut short in its column, so the whole of it is its title. */
const named = (name) => (name ? h("span", { title: name }, name) : NONE);

/** What was searched for comes first, then rejections and questions. One that only fell with its batch is no cause. */
export function causesFirst(verdicts, { code: wanted, shadow, status } = {}) {
  const isWanted = (it) =>
    (wanted && it.code === wanted) || (status === "admitted" && it.status === status) || (ASKED.has(status) && it.question) ||
    it.shadow?.some((breach) => (shadow ? breach.name === shadow : status === "shadow"));
  const rank = (it) => (isWanted(it) ? -1 : ORDER.indexOf(it.code === "batch_rejected" ? it.code : it.status));
  return verdicts.toSorted((a, b) => rank(a) - rank(b));
}

function summary(decision, params) {
  const { verdicts, code: refusal, reason } = decision;
  if (refusal) return h("div", { class: "brief refused" }, code(refusal), muted(reason));
  if (!verdicts.length) return muted("no actions");
  const more = verdicts.length - MOST_VERDICTS;
  return [causesFirst(withReviews(decision), params).slice(0, MOST_VERDICTS).map(brief), more > 0 && muted(`and ${more} more`)];
}

export function brief(verdict) {
  const { status, standing = status, review } = verdict;
  return h("div", { class: `brief ${standing}` },
    h("span", null, stated(verdict)),
    result(verdict) && muted(result(verdict)),
    review ? [badge(standing), reviewInWords(verdict)] : verdict.code && [code(verdict.code), muted(verdict.reason)],
    verdict.shadow?.map((breach) => h("span", { class: "badge shadow" }, `shadow: ${breach.name}`)),
  );
}
