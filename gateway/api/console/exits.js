// The stops and take-profits that the gateway holds for an account.

import { ask } from "./actions.js";
import { path, queryString, send } from "./api.js";
import { h } from "./dom.js";
import { exact, price } from "./format.js";
import { href } from "./router.js";
import { mayTrade } from "./session.js";
import { badge, code, facts, link, panel, table } from "./widgets.js";

export function exitsPanel(account, exits, caller) {
  const columns = [
    ["Ticker", (row) => link(href("decisions", {}, row.id.split("-")[0]), h("strong", null, row.ticker)), "tight"],
    ["Quantity", (row) => exact(row.quantity), "number"],
    ["Stop", (row) => price(row.stop_loss), "number"],
    ["Take profit", (row) => price(row.take_profit), "number"],
    ["State", state],
    mayTrade(caller) && ["Action", (row) => h("button", { onclick: () => remove(account, row) }, "Remove"), "number"],
  ];
  const about = { title: "Protective exits", aside: "Held by the gateway, not the broker" };
  return exits.length > 0 && panel(about, table(columns, exits, { key: (row) => row.id }));
}

function state({ order_id: selling, held_by: obstacle }) {
  if (obstacle) return h("span", { class: "loss" }, "Reached, and held up by ", code(obstacle));
  return badge(selling ? "selling" : "armed");
}

function remove(account, { id, ticker, quantity, stop_loss: stop, take_profit: target }) {
  const title = `Remove the exit on ${exact(quantity)} ${ticker}`;
  const details = facts([["Account", account], ["Stop", stop && price(stop)], ["Take profit", target && price(target)]]);
  ask({ title, effect: "The position stays, without this protection.", verb: "Remove", details }, async () => {
    await send("DELETE", path`/v1/accounts/${account}/exits/${id}` + queryString({ seen_quantity: quantity }));
    return `The exit on ${ticker} is removed.`;
  });
}
