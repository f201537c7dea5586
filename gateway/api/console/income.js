// What an account received or paid without trading, and the splits of its shares.

import { exact, money, price, sign, signedFine } from "./format.js";
import { folded, muted, panel, profit, table, tile, time } from "./widgets.js";

const EVENTS = {
  split: "Split",
  dividend: "Dividend",
  dividend_due: "Dividend, to be paid",
  dividend_lapsed: "Dividend, never paid",
  interest: "Interest",
  fee: "Fee",
};

export function incomeTile({ income, receivable }) {
  const note = sign(receivable) ? `${money(receivable)} not paid yet` : "dividends and interest";
  return Boolean(sign(income) || sign(receivable)) && tile({ label: "Income", value: profit(income), note });
}

function terms(it) {
  if (it.ratio) {
    const [after, before = "1"] = it.ratio.split("/");
    return `${after} for ${before}, ${sign(it.quantity) === "gain" ? "+" : ""}${exact(it.quantity)} shares`;
  }
  return it.quantity ? `${exact(it.quantity)} shares at ${price(it.price)}` : "";
}

export function incomePanel(adjustments) {
  const rows = adjustments.filter((it) => it.type in EVENTS);
  const columns = [
    ["Time", (it) => time(it.time), "tight"],
    ["Event", (it) => `${EVENTS[it.type]}${it.ticker && `: ${it.ticker}`}`],
    ["Terms", (it) => muted(terms(it)), "optional"],
    ["Amount", (it) => (sign(it.amount) ? profit(it.amount, signedFine) : ""), "number"],
  ];
  return rows.length > 0 && panel({ title: "Income and splits" }, folded(rows, (some) => table(columns, some)));
}
