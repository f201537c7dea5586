// What only an account with margin has: its exposure, what stands behind it, liquidations and financing.

import { h } from "./dom.js";
import { exact, isNegative, magnitude, money, negated, price, remainder, sign, signedFine, times } from "./format.js";
import { badge, folded, panel, profit, table, tile, time } from "./widgets.js";

const KINDS = {
  margin: { financing: "Borrow fees", note: "paid on shorts", backing: excess },
  perpetual: { financing: "Funding", note: "received, less paid", backing: posted },
};

export function marginTiles(books) {
  const { equity, gross_exposure: gross, maintenance_margin: maintenance } = books;
  const { financing, note, backing } = KINDS[books.kind];
  const ofEquity = sign(equity) === "gain" && sign(gross) && `${times(gross / equity)} equity`;
  return h("div", { class: "tiles" },
    tile({ label: "Gross exposure", value: money(gross), note: ofEquity || "longs plus shorts" }),
    backing(books),
    tile({ label: "Maintenance margin", value: money(maintenance), note: "what positions need" }),
    tile({ label: financing, value: profit(negated(books.financing)), note }),
  );
}

function posted({ margin }) {
  return tile({ label: "Posted margin", value: money(margin), note: "in equity, not in cash" });
}

function excess({ equity, maintenance_margin: maintenance }) {
  const lacking = maintenance && remainder(maintenance, [equity]);
  if (lacking) return tile({ label: "Margin call", value: profit(negated(lacking)), note: "equity, less maintenance" });
  const spare = maintenance && (remainder(equity, [maintenance]) ?? "0");
  return tile({ label: "Excess margin", value: money(spare), note: "equity, less maintenance" });
}

export function liquidationsPanel(adjustments) {
  const rows = adjustments.filter((it) => it.type === "liquidation");
  const position = ({ quantity, ticker }) => [badge(isNegative(quantity) ? "short" : "long"), ` ${exact(magnitude(quantity))} ${ticker}`];
  const columns = [
    ["Time", (it) => time(it.time), "tight"],
    ["Position", (it) => (it.quantity ? position(it) : it.ticker)],
    ["Closed at", (it) => price(it.price), "number optional"],
    ["P&L after fee", (it) => profit(it.amount), "number"],
  ];
  return rows.length > 0 && panel({ title: "Liquidations" }, folded(rows, (some) => table(columns, some)));
}

export function financingPanel({ kind }, adjustments) {
  const rows = adjustments.filter((it) => ["funding", "borrow_fee"].includes(it.type));
  const columns = [
    ["Time", (it) => time(it.time), "tight"],
    ["Ticker", (it) => it.ticker],
    ["Payment", (it) => (isNegative(it.amount) ? "paid" : "received")],
    ["Amount", (it) => profit(it.amount, signedFine), "number"],
  ];
  return rows.length > 0 &&
    panel({ title: KINDS[kind].financing, aside: "The latest payments" }, folded(rows, (some) => table(columns, some)));
}
