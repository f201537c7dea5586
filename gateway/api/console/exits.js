// The stops and take-profits that the gateway holds for an account, and the dialogs that change them.

import { ask } from "./actions.js";
import { path, queryString, send } from "./api.js";
import { h } from "./dom.js";
import { NONE, exact, price, remainder } from "./format.js";
import { isOperator, mayTrade } from "./session.js";
import { LEVELS, decisionLink } from "./verdicts.js";
import { badge, code, facts, field, muted, panel, table } from "./widgets.js";

const HOW = "A level is a price, or a distance such as 5%. A trailing stop's distance is from its peak, " +
  "and any other is from the position's average cost.";

export function exitColumns(exits) {
  return [
    ["Quantity", (row) => exact(row.quantity), "number"],
    ["Stop", (row) => price(row.stop_loss), "number"],
    exits.some((it) => it.trailing_stop) && ["Trailing stop", (row) => trail(row) ?? NONE, "number"],
    ["Take profit", (row) => price(row.take_profit), "number"],
  ];
}

function trail({ trailing_stop: distance, peak, trailing_price: level }) {
  return distance && [price(level), h("br"), muted(`${distance} below ${price(peak)}`)];
}

/** `tightened` is the headroom's `tighten_only`. */
export function exitsPanel(account, exits, caller, tightened) {
  const isKept = (row) => (row.stop_loss || row.trailing_stop) && (tightened[row.ticker] ?? tightened["*"]);
  const button = (label, act, row) => h("button", { key: label, onclick: () => act(account, row) }, label);
  const buttons = (row) => h("div", { class: "row end" },
    isOperator(caller) && button("Move", move, row),
    (isOperator(caller) || !isKept(row)) && button("Remove", remove, row));
  const columns = [
    ["Ticker", (row) => decisionLink(row.id, h("strong", null, row.ticker)), "tight"],
    ...exitColumns(exits),
    ["State", state],
    mayTrade(caller) && ["Action", buttons, "number"],
  ];
  const about = { title: "Protective exits", aside: "Held by the gateway, not the broker" };
  return exits.length > 0 && panel(about, table(columns, exits, { key: (row) => row.id }));
}

export function protectButton(account, position, exits) {
  const covered = exits.filter((it) => it.ticker === position.ticker).map((it) => it.quantity);
  const quantity = remainder(position.quantity, covered);
  return quantity && h("button", { onclick: () => add(account, position, quantity) }, "Add exit");
}

function state({ order_id: selling, held_by: obstacle }) {
  if (obstacle) return h("span", { class: "loss" }, "Reached, and held up by ", code(obstacle));
  return badge(selling ? "selling" : "armed");
}

function shown(account, exit) {
  const { stop_loss: stop, take_profit: target } = exit;
  return facts([
    ["Account", account],
    ["Stop", stop && price(stop)],
    ["Trailing stop", trail(exit)],
    ["Take profit", target && price(target)],
  ]);
}

const seen = (exit, prefix = "") =>
  Object.fromEntries(["quantity", ...Object.keys(LEVELS)].map((name) => [prefix + name, exit[name]]));

/** Asks for levels, sends those that were typed, and reports the exit as the gateway left it. */
function askLevels(about, sendLevels) {
  const inputs = Object.keys(LEVELS).map((name) => h("input", { name, autocomplete: "off" }));
  const fields = inputs.map((it) => field(`New ${LEVELS[it.name]}`, it));
  ask({ ...about, details: [about.details, fields] }, async () => {
    const typed = inputs.map((it) => [it.name, it.value.trim()]).filter(([, value]) => value);
    if (!typed.length) throw new Error("give at least one level");
    const exit = await sendLevels(Object.fromEntries(typed));
    const prices = { ...exit, trailing_stop: exit.trailing_price };
    const levels = Object.entries(LEVELS).flatMap(([name, label]) => (exit[name] ? `${label} ${price(prices[name])}` : []));
    const selling = exit.order_id ? " Its sell is already working, and stays." : "";
    return `The exit on ${exact(exit.quantity)} ${exit.ticker} has ${levels.join(", ")}.${selling}`;
  });
}

function move(account, exit) {
  const title = `Move the exit on ${exact(exit.quantity)} ${exit.ticker}`;
  askLevels({ title, effect: `${HOW} One that is left blank stays.`, verb: "Move", details: shown(account, exit) },
    (levels) => send("PATCH", path`/v1/accounts/${account}/exits/${exit.id}`, { ...levels, seen: seen(exit) }));
}

function add(account, { ticker, avg_price: cost, price: now }, quantity) {
  const details = facts([["Account", account], ["Average cost", price(cost)], ["Price", now && price(now)]]);
  askLevels({ title: `Add an exit on ${exact(quantity)} ${ticker}`, effect: HOW, verb: "Add", details },
    (levels) => send("POST", path`/v1/accounts/${account}/exits`, { ticker, ...levels, seen: { quantity } }));
}

function remove(account, exit) {
  const title = `Remove the exit on ${exact(exit.quantity)} ${exit.ticker}`;
  const effect = "The position stays, without this protection.";
  ask({ title, effect, verb: "Remove", details: shown(account, exit) }, async () => {
    await send("DELETE", path`/v1/accounts/${account}/exits/${exit.id}` + queryString(seen(exit, "seen_")));
    return `The exit on ${exit.ticker} is removed.`;
  });
}
