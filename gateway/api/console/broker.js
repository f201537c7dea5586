// Where an account's books and its broker disagree, and what an operator can do about it.

import { mayShort } from "./accounts.js";
import { askWhy } from "./actions.js";
import { path, send } from "./api.js";
import { h } from "./dom.js";
import { exact } from "./format.js";
import { href } from "./router.js";
import { isOperator } from "./session.js";
import { placed } from "./verdicts.js";
import { field, link, muted, panel, table, time } from "./widgets.js";

export function brokerPanel(account, { executor, opened, drift, orders_in_doubt: doubtful, error }, caller) {
  if (executor === "paper" && !error) return null;
  const isWell = opened && !drift && !doubtful.length && !error;
  return panel({ title: "Broker", aside: executor },
    isWell && h("p", null, muted("No difference from the broker has been found.")),
    error && h("p", { class: "loss" }, `Calls are failing: ${error}`),
    !opened && h("p", { class: "loss" }, "The account has not had its opening state from the broker yet."),
    drift && differences(account, drift, caller),
    doubtful.length > 0 && inDoubt(doubtful, caller),
  );
}

function differences(account, drift, caller) {
  const barred = mayShort(account) ? "bought or shorted" : "bought";
  const isExplained = (row) => drift.explained?.includes(row.name);
  const outcome = drift.differences.every(isExplained) ? "Only the blocked tickers are halted." : `Nothing can be ${barred}.`;
  const figure = (row, side) => (row.kind === "order" ? (row[side] === "0" ? "not open" : "open") : exact(row[side]));
  const columns = [
    ["Differs in", (row) => [muted(`${row.kind} `), row.name, isExplained(row) && muted(" (corporate action)")], "grow"],
    ["Books", (row) => figure(row, "books"), "number"],
    ["Broker", (row) => figure(row, "broker"), "number"],
  ];
  const effect = "The broker's cash and positions become the books, as a journal entry. It is not counted as P&L.";
  const figures = () => table(columns, drift.differences, { key: (row) => `${row.kind} ${row.name}` });
  const adopt = () =>
    askWhy({ title: `Adopt the broker's figures for ${account.name}`, effect, verb: "Adopt", details: figures() }, async (reason) => {
      await send("POST", path`/v1/accounts/${account.name}/adopt`, { reason, seen: { time: drift.time } });
      return "The books now hold the broker's figures.";
    });
  return [
    h("p", { class: "loss" }, "The books differed from the broker at ", time(drift.time), `. ${outcome}`),
    figures(),
    isOperator(caller) && h("div", { class: "row end" }, h("button", { onclick: adopt }, "Adopt the broker's figures")),
  ];
}

function inDoubt(orders, caller) {
  const columns = [
    ["Unknown order", (row) => link(href("decisions", {}, row.decision_id), placed(row))],
    ["Client order id", (row) => row.id, "optional"],
    ["Why", (row) => row.reason, "grow optional"],
    isOperator(caller) && ["Action", (row) => h("button", { onclick: () => resolve(row) }, "Resolve"), "number"],
  ];
  return table(columns, orders, { key: (row) => row.id });
}

function resolve(order) {
  const amount = (required) => h("input", { required, inputmode: "decimal", autocomplete: "off" });
  const inputs = { filled_quantity: amount(true), fill_price: amount(false), fees: amount(false) };
  const details = [field("Filled quantity", inputs.filled_quantity), field("Fill price", inputs.fill_price), field("Fees", inputs.fees)];
  const effect = `Look up ${order.id} at the broker first. An order that never arrived has a filled quantity of 0.`;
  const seen = { status: order.status, filled_quantity: order.filled_quantity };
  askWhy({ title: `Resolve the order to ${placed(order)}`, effect, verb: "Resolve", details }, async (reason) => {
    const given = Object.entries(inputs).map(([name, input]) => [name, input.value.trim()]).filter(([, value]) => value);
    const { status } = await send("POST", path`/v1/orders/${order.id}/resolve`, { reason, seen, ...Object.fromEntries(given) });
    return `The order is ${status}.`;
  });
}
