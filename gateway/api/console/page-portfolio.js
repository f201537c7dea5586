// One account's books, equity curve, open orders and limits.

import { accountTabs, chosenAccount, mayShort, noAccounts } from "./accounts.js";
import { ask } from "./actions.js";
import { get, path, send } from "./api.js";
import { brokerPanel } from "./broker.js";
import { lineChart } from "./charts.js";
import { h } from "./dom.js";
import { exitsPanel } from "./exits.js";
import { fillsPanel } from "./fills.js";
import { period, rangePicker } from "./filters.js";
import { exact, money } from "./format.js";
import { limitsPanel } from "./headroom.js";
import { incomePanel, incomeTile } from "./income.js";
import { financingPanel, liquidationsPanel, marginTiles } from "./margin.js";
import { limitOf, progressNote } from "./orders.js";
import { positionsPanel } from "./positions.js";
import { href } from "./router.js";
import { mayTrade } from "./session.js";
import { placed } from "./verdicts.js";
import { badge, empty, facts, heading, link, muted, pager, panel, profit, table, tile, time } from "./widgets.js";

export const title = "Portfolio";

export async function load({ params, accounts }) {
  const account = chosenAccount({ accounts, params });
  if (!account) return {};
  const route = path`/v1/accounts/${account.name}`;
  const [books, { points }, working, headroom, broker, { adjustments }, { fills }] = await Promise.all([
    get(`${route}/portfolio`),
    get(`${route}/equity`, period(params)),
    get(`${route}/orders`, { working: true, before: params.before }),
    get(`${route}/headroom`),
    get(`${route}/broker`),
    get(`${route}/adjustments`),
    get(`${route}/fills`),
  ]);
  return { account, books, points, working, headroom, broker, adjustments, fills };
}

export function view({ account, books, points, working, headroom, broker, adjustments, fills }, { params, accounts, caller }) {
  if (!account) return [heading(title), noAccounts()];
  return [
    heading([`${title} `, mayShort(account) && badge(account.kind), badge(account.state)],
      accountTabs(accounts, account.name), rangePicker(params)),
    tiles(books, account),
    mayShort(books) && marginTiles(books),
    brokerPanel(account, broker, caller),
    // With margin they matter most, and their columns need the page's width.
    mayShort(books) && [positionsPanel(books, caller), liquidationsPanel(adjustments)],
    h("div", { class: "grid thirds top" },
      h("div", { class: "stack wide" },
        panel({ title: "Equity", aside: books.currency }, equityCurve(points)),
        !mayShort(books) && positionsPanel(books, caller),
        exitsPanel(books, headroom, caller),
        panel({ title: "Open orders" }, orders(working.orders, caller), pager(params, working.next)),
        fillsPanel(fills),
        incomePanel(adjustments),
        financingPanel(books, adjustments)),
      limitsPanel(headroom),
    ),
  ];
}

function tiles(books, { executor }) {
  const equityNote = books.equity === null ? "a position has no quote" : `${books.currency}, ${executor}`;
  return h("div", { class: "tiles" },
    tile({ label: "Equity", value: money(books.equity), note: equityNote }),
    tile({ label: "Cash", value: money(books.cash), note: `${money(books.available_cash)} available` }),
    tile({ label: "Unrealised P&L", value: profit(books.unrealised_pnl), note: "on open positions" }),
    tile({ label: "Realised P&L", value: profit(books.realised_pnl), note: `before ${money(books.fees)} in fees` }),
    incomeTile(books),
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

function orders(rows, caller) {
  const known = new Map(rows.map((it) => [it.id, it]));
  const columns = [
    ["Placed", (row) => link(href("decisions", {}, row.decision_id), time(row.placed_at)), "tight"],
    ["Order", (row) => [placed(row), progressNote(row, known)]],
    ["Limit", limitOf, "number"],
    ["Filled", (row) => exact(row.filled_quantity), "number optional"],
    ["Status", (row) => [badge(row.status), muted(` ${row.time_in_force}`)], "optional"],
    mayTrade(caller) && ["Action", cancelButton, "number"],
  ];
  const none = empty("No open orders", "An order stays here until it fills or ends.");
  return table(columns, rows, { key: (row) => row.id, none });
}

function cancelButton(order) {
  if (order.stop_price) return muted("Follows its exit");
  return !order.cancel_requested && h("button", { onclick: () => cancel(order) }, "Cancel");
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
