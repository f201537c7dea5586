// The stops and take-profits of an account, and the dialogs that change them.

import { mayShort } from "./accounts.js";
import { ask } from "./actions.js";
import { path, queryString, send } from "./api.js";
import { h } from "./dom.js";
import { NONE, estimate, exact, isNegative, magnitude, price, remainder, sign } from "./format.js";
import { keepsStop } from "./headroom.js";
import { isOperator, mayTrade } from "./session.js";
import { LEVELS, decisionLink } from "./verdicts.js";
import { badge, code, facts, field, muted, panel, table, targetName } from "./widgets.js";

const LONG = {
  name: "long",
  close: "sell",
  closing: "selling",
  stopLies: "below",
  entry: "Average cost",
  how: "A level is a price, or a distance such as 5%. A trailing stop's distance is from its peak, " +
    "and any other is from the position's average cost.",
};
const SHORT = {
  name: "short",
  close: "cover",
  closing: "covering",
  stopLies: "above",
  entry: "Entry",
  how: "A short's stop lies above the price, and its take profit below. A level is a price, or a distance such as 5%. " +
    "A trailing stop's distance is from the lowest ask, and any other is from the position's entry.",
};

const sideOf = ({ short }) => (short ? SHORT : LONG);

const named = ({ quantity, ticker, short }) => `${short ? "the short of " : ""}${exact(quantity)} ${ticker}`;

/** `positions` lets it mark a stop that liquidation would come before. */
export function exitColumns(exits, positions = {}) {
  const warning = (row, level) => isTooFar(row, level, positions) && h("p", { class: "loss" }, "past liquidation");
  return [
    ["Quantity", (row) => exact(row.quantity), "number"],
    ["Stop", (row) => [price(row.stop_loss), holder(row, "stop_loss"), warning(row, row.stop_loss)], "number"],
    exits.some((it) => it.trailing_stop) &&
      ["Trailing stop", (row) => [trail(row) ?? NONE, warning(row, row.trailing_price)], "number"],
    ["Take profit", (row) => [price(row.take_profit), holder(row, "take_profit")], "number"],
  ];
}

const HOLDERS = { broker: "at the broker", both: "partly at the broker" };

const holder = ({ holders }, level) => HOLDERS[holders?.[level]] && h("p", { class: "muted" }, HOLDERS[holders[level]]);

function isTooFar({ ticker, short }, stop, positions) {
  const liquidation = positions[ticker]?.liquidation_price;
  return Boolean(stop && sign(liquidation)) && (short ? stop - liquidation : liquidation - stop) > 0;
}

function trail(exit) {
  const { trailing_stop: distance, peak, trailing_price: level } = exit;
  return distance && [price(level), h("br"), muted(`${distance} ${sideOf(exit).stopLies} ${price(peak)}`)];
}

export function exitsPanel(books, headroom, caller) {
  const { exits, positions } = books;
  const isKept = (row) => (row.stop_loss || row.trailing_stop) && keepsStop(headroom, row.ticker);
  const button = (label, act, row) => h("button", { key: label, onclick: () => act(books, row) }, label);
  const buttons = (row) => h("div", { class: "row end" },
    isOperator(caller) && button("Move", move, row),
    (isOperator(caller) || !isKept(row)) && button("Remove", remove, row));
  const side = (row) => mayShort(books) && [" ", badge(sideOf(row).name)];
  const columns = [
    ["Ticker", (row) => [decisionLink(row.id, h("strong", null, row.ticker)), side(row)], "tight"],
    ...exitColumns(exits, positions),
    ["State", state],
    mayTrade(caller) && ["Action", buttons, "number"],
  ];
  const about = { title: "Protective exits", aside: "Held by the gateway, unless marked" };
  return exits.length > 0 && panel(about, table(columns, exits, { key: (row) => row.id }));
}

export function protectButton(books, { ticker, quantity: held }) {
  const covered = books.exits.filter((it) => it.ticker === ticker).map((it) => it.quantity);
  const short = mayShort(books) && isNegative(held);
  const quantity = remainder(short ? magnitude(held) : held, covered);
  return quantity && h("button", { onclick: () => add(books, { ticker, quantity, short }) }, "Add exit");
}

function state(exit) {
  if (exit.held_by) return h("span", { class: "loss" }, "Reached, and held up by ", code(exit.held_by));
  const { order_id: resting, reason } = exit.stop_order ?? {};
  if (exit.halted_by && !exit.order_id) {
    const cancelling = resting && ". Its stop order is being cancelled";
    return [badge("halted"), h("p", { class: "loss" }, `Will not fire while ${targetName(exit.halted_by)} is halted`, cancelling)];
  }
  const failure = reason && !resting && h("p", { class: "loss" }, `Not at the broker: ${reason}`);
  return [badge(exit.order_id ? sideOf(exit).closing : "armed"), failure];
}

function liquidation({ positions }, { ticker }) {
  const level = positions[ticker]?.liquidation_price;
  return ["Liquidation", sign(level) && estimate(level)];
}

function shown(books, exit) {
  const { stop_loss: stop, take_profit: target } = exit;
  return facts([
    ["Account", books.account],
    ["Stop", stop && price(stop)],
    ["Trailing stop", trail(exit)],
    ["Take profit", target && price(target)],
    liquidation(books, exit),
  ]);
}

const seen = (exit, prefix = "") =>
  Object.fromEntries(["quantity", ...Object.keys(LEVELS)].map((name) => [prefix + name, exit[name]]));

/** Asks for levels, sends those that were typed, and reports the exit as the gateway left it. */
function askLevels(books, about, sendLevels) {
  const inputs = Object.keys(LEVELS).map((name) => h("input", { name, autocomplete: "off" }));
  const fields = inputs.map((it) => field(`New ${LEVELS[it.name]}`, it));
  ask({ ...about, details: [about.details, fields] }, async () => {
    const typed = inputs.map((it) => [it.name, it.value.trim()]).filter(([, value]) => value);
    if (!typed.length) throw new Error("give at least one level");
    const exit = await sendLevels(Object.fromEntries(typed));
    const prices = { ...exit, trailing_stop: exit.trailing_price };
    const levels = Object.entries(LEVELS).flatMap(([name, label]) => (exit[name] ? `${label} ${price(prices[name])}` : []));
    const stops = [exit.stop_loss, exit.trailing_price].filter(Boolean);
    return [
      `The exit on ${named(exit)} has ${levels.join(", ")}.`,
      stops.length && stops.every((it) => isTooFar(exit, it, books.positions)) && "Liquidation comes before its stop.",
      exit.order_id && `Its ${sideOf(exit).close} is already working, and stays.`,
    ].filter(Boolean).join(" ");
  });
}

function move(books, exit) {
  const effect = `${sideOf(exit).how} One that is left blank stays.`;
  askLevels(books, { title: `Move the exit on ${named(exit)}`, effect, verb: "Move", details: shown(books, exit) },
    (levels) => send("PATCH", path`/v1/accounts/${books.account}/exits/${exit.id}`, { ...levels, seen: seen(exit) }));
}

function add(books, unprotected) {
  const { ticker, quantity, short } = unprotected;
  const [{ avg_price: cost, price: now }, { entry, how }] = [books.positions[ticker], sideOf(unprotected)];
  const details =
    facts([["Account", books.account], [entry, price(cost)], ["Price", now && price(now)], liquidation(books, unprotected)]);
  askLevels(books, { title: `Add an exit on ${named(unprotected)}`, effect: how, verb: "Add", details },
    (levels) => send("POST", path`/v1/accounts/${books.account}/exits`, { ticker, ...levels, seen: { quantity, short } }));
}

function remove(books, exit) {
  const effect = "The position stays, without this protection.";
  ask({ title: `Remove the exit on ${named(exit)}`, effect, verb: "Remove", details: shown(books, exit) }, async () => {
    await send("DELETE", path`/v1/accounts/${books.account}/exits/${exit.id}` + queryString(seen(exit, "seen_")));
    return `The exit on ${exit.ticker} is removed.`;
  });
}
