// An account's latest fills, and which of them were an exit's.

import { h } from "./dom.js";
import { NONE, price } from "./format.js";
import { decisionLink, placed } from "./verdicts.js";
import { badge, empty, folded, muted, panel, table, time } from "./widgets.js";

const LEVELS = { stop_loss: "stop", trailing_price: "trailing stop", take_profit: "take profit" };

function exitNote(exit) {
  const levels = Object.entries(LEVELS).flatMap(([name, label]) => (exit[name] ? `${label} ${price(exit[name])}` : []));
  return h("p", null, badge("exit", exit.at_broker && " at the broker"), " ", muted(levels.join(", ")));
}

export function fillsPanel(fills) {
  const columns = [
    ["Time", (it) => decisionLink(it.order_id, time(it.time)), "tight"],
    ["Fill", (it) => [placed(it), it.exit && exitNote(it.exit)], "grow"],
    ["Bot", (it) => it.bot ?? NONE, "name optional"],
    ["Price", (it) => price(it.price), "number"],
  ];
  const exits = fills.filter((it) => it.exit).length;
  return panel({ title: "Recent fills", aside: exits > 0 && `${exits} of these ${fills.length} by an exit` },
    folded(fills, (some) => table(columns, some)),
    !fills.length && empty("No fills yet", "Each is listed here, with the exit that it closed, if any."));
}
