// What an order is doing: its status, a cancel that the broker has yet to confirm, and what it waits for.

import { h } from "./dom.js";
import { exact, plural } from "./format.js";
import { decisionLink, placed } from "./verdicts.js";
import { badge, muted, table } from "./widgets.js";

const ENDED = ["filled", "cancelled", "expired", "rejected"];

export const hasEnded = (order) => ENDED.includes(order.status);

export function limitOf({ limit_price: limit, stop_price: stop, target_price: target }) {
  if (stop) return `stop ${exact(stop)}${limit ? `, limit ${exact(limit)}` : ""}${target ? `, or ${exact(target)}` : ""}`;
  return limit ? exact(limit) : "market";
}

function progress({ cancel_requested: isCancelling, status, replaces, funded_by: closes }, known) {
  if (isCancelling) return "The broker has yet to confirm its cancel";
  if (status !== "new") return null;
  const close = closes?.some((id) => known.get(id)?.short) ? "close" : "sell";
  const waits = [replaces && `${plural(replaces.length, "replaced order")} to end`, closes && `${plural(closes.length, close)} to fill`];
  return (replaces || closes) && `Waits for ${waits.filter(Boolean).join(" and ")}`;
}

/** `known` holds other orders by id. */
export const progressNote = (order, known) => progress(order, known) && h("p", { class: "muted" }, progress(order, known));

/** The orders that a verdict names, as they are now. `known` lacks those that were not looked up. */
export function namedOrders(heading, ids = [], known) {
  const columns = [
    [heading, (it) => decisionLink(it.id, it.side ? placed(it) : it.id)],
    ["Limit", (it) => it.side && limitOf(it), "number"],
    ["Filled", (it) => it.side && exact(it.filled_quantity), "number"],
    ["Now", (it) => (it.side ? [badge(it.status), progressNote(it, known)] : muted("not looked up"))],
  ];
  return table(columns, ids.map((id) => known.get(id) ?? { id }), { key: (it) => it.id });
}
