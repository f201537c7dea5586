// One account's books, equity curve, open orders and limits.

import { accountTabs, chosenAccount, noAccounts } from "./accounts.js";
import { ask } from "./actions.js";
import { get, path, send } from "./api.js";
import { brokerPanel } from "./broker.js";
import { lineChart } from "./charts.js";
import { h } from "./dom.js";
import { exitsPanel, protectButton } from "./exits.js";
import { period, rangePicker } from "./filters.js";
import { NONE, duration, exact, money, price, rounded, sign, signedMoney } from "./format.js";
import { limitOf, progressNote } from "./orders.js";
import { href } from "./router.js";
import { isOperator, mayTrade } from "./session.js";
import { placed } from "./verdicts.js";
import { badge, code, empty, facts, heading, link, meter, muted, pager, panel, table, tile, time } from "./widgets.js";

export const title = "Portfolio";

const NEARLY_USED = 0.8;
const UNITS = { money, orders: rounded, pct: (amount) => `${rounded(amount)}%`, seconds: duration, flag: (isOn) => (isOn ? "on" : "off") };

export async function load({ params, accounts }) {
  const account = chosenAccount({ accounts, params });
  if (!account) return {};
  const route = path`/v1/accounts/${account.name}`;
  const [books, { points }, working, headroom, broker] = await Promise.all([
    get(`${route}/portfolio`),
    get(`${route}/equity`, period(params)),
    get(`${route}/orders`, { working: true, before: params.before }),
    get(`${route}/headroom`),
    get(`${route}/broker`),
  ]);
  return { account, books, points, working, headroom, broker };
}

export function view({ account, books, points, working, headroom, broker }, { params, accounts, caller }) {
  if (!account) return [heading(title), noAccounts()];
  return [
    heading([`${title} `, badge(account.state)], accountTabs(accounts, account.name), rangePicker(params)),
    tiles(books, account),
    brokerPanel(account.name, broker, caller),
    h("div", { class: "grid thirds top" },
      h("div", { class: "stack wide" },
        panel({ title: "Equity", aside: books.currency }, equityCurve(points)),
        panel({ title: "Positions", aside: "At the mid price" }, positions(books, caller)),
        exitsPanel(account.name, books.exits, caller, headroom.tighten_only),
        panel({ title: "Open orders" }, orders(working.orders, caller), pager(params, working.next))),
      panel({ title: "Limits" }, gauges(headroom)),
    ),
  ];
}

const result = (amount) => h("span", { class: sign(amount) }, signedMoney(amount));

function tiles(books, { executor }) {
  const equityNote = books.equity === null ? "a position has no quote" : `${books.currency}, ${executor}`;
  return h("div", { class: "tiles" },
    tile({ label: "Equity", value: money(books.equity), note: equityNote }),
    tile({ label: "Cash", value: money(books.cash), note: `${money(books.available_cash)} available` }),
    tile({ label: "Unrealised P&L", value: result(books.unrealised_pnl), note: "on open positions" }),
    tile({ label: "Realised P&L", value: result(books.realised_pnl), note: `before ${money(books.fees)} in fees` }),
  );
}

function equityCurve(history) {
  if (history.length < 2) return empty("No curve yet", "It needs two readings of equity in this range.");
  const points = history.map(({ time, equity, cash, net_deposits: deposits }) => ({
    time,
    value: equity,
    lines: [`Equity ${money(equity)}`, `Cash ${money(cash)}`, `Net deposits ${money(deposits)}`],
  }));
  return lineChart({ label: `Equity, from ${money(history[0].equity)} to ${money(history.at(-1).equity)}`, points });
}

function positions({ account, positions: held, exits }, caller) {
  const rows = Object.entries(held).map(([ticker, position]) => ({ ticker, ...position }));
  const onOrder = ({ reserved }) => sign(reserved) && muted(` (${exact(reserved)} on order)`);
  const source = (row) => row.price_source === "fixed" && muted("fixed ");
  const suspect = (row) => row.suspect_price && muted(` blocked by a suspect quote of ${price(row.suspect_price)}`);
  const columns = [
    ["Ticker", (row) => [h("strong", null, row.ticker), suspect(row)]],
    ["Quantity", (row) => [exact(row.quantity), onOrder(row)], "number"],
    ["Average cost", (row) => price(row.avg_price), "number optional"],
    ["Price", (row) => (row.price ? [source(row), price(row.price)] : "no quote"), "number optional"],
    ["Value", (row) => money(row.value), "number"],
    ["Unrealised", (row) => result(row.unrealised_pnl), "number"],
    isOperator(caller) && ["Action", (row) => protectButton(account, row, exits), "number"],
  ];
  return table(columns, rows, { key: (row) => row.ticker, none: empty("No positions", "The account is all cash.") });
}

function orders(rows, caller) {
  const columns = [
    ["Placed", (row) => link(href("decisions", {}, row.decision_id), time(row.placed_at)), "tight"],
    ["Order", (row) => [placed(row), progressNote(row)]],
    ["Limit", limitOf, "number"],
    ["Filled", (row) => exact(row.filled_quantity), "number optional"],
    ["Status", (row) => [badge(row.status), muted(` ${row.time_in_force}`)], "optional"],
    mayTrade(caller) && ["Action", (row) => h("button", { onclick: () => cancel(row) }, "Cancel"), "number"],
  ];
  const none = empty("No open orders", "An order stays here until it fills or ends.");
  return table(columns, rows, { key: (row) => row.id, none });
}

function cancel(order) {
  const title = `Cancel the order to ${placed(order)}`;
  const details = facts([
    ["Account", order.account],
    ["Limit", limitOf(order)],
    ["Filled", exact(order.filled_quantity)],
    ["Placed", time(order.placed_at)],
  ]);
  ask({ title, effect: "Whatever has filled by then stays filled.", verb: "Cancel the order", details }, async () => {
    const { status } = await send("DELETE", path`/v1/orders/${order.id}`);
    return `The order to ${placed(order)} is ${status === "cancelled" ? status : "being cancelled"}.`;
  });
}

function gauges({ limits, tighten_only: tightened }) {
  const name = (it) => [code(it.name), it.scope && ` ${it.scope}`, it.shadow && [" ", badge("shadow")]];
  const columns = [
    ["Limit", (it) => [name(it), usage(it)], "grow"],
    ["Now", (it) => (it.used ? UNITS[it.unit](it.used) : NONE), "number"],
    ["Set at", (it) => UNITS[it.unit](it.limit), "number muted"],
  ];
  // The general position limit is measured on no ticker, so its 0% says nothing.
  const rows = limits.map((it) => (it.name === "max_position_pct" && !it.scope ? { ...it, used: null } : it));
  const flags = Object.entries(tightened).map(([scope, limit]) =>
    ({ name: "tighten_only", unit: "flag", scope: scope === "*" ? null : scope, limit }));
  const measuredFirst = [...rows, ...flags].toSorted((a, b) => !a.used - !b.used);
  const none = empty("No limits are set", "Add them to the configuration, under [limits].");
  return table(columns, measuredFirst, { key: (it) => `${it.name} ${it.scope}`, none });
}

function usage({ name, unit, used, limit, shadow, unavailable }) {
  if (unavailable) return h("p", { class: "loss" }, unavailable);
  if (!used) return null;
  // A full bar always means that the limit bites, so a floor and a wait run the other way.
  const fraction = name === "min_cash_pct" ? limit / used : unit === "seconds" ? 1 - used / limit : used / limit;
  const tone = fraction >= 1 ? "rejected" : fraction >= NEARLY_USED ? "pending" : "accent";
  return meter(fraction, shadow ? "shadow" : tone);
}
