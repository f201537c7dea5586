// What bots that only use /v1/check were told: their counts, and a sample of the rejected texts.

import { get } from "./api.js";
import { h } from "./dom.js";
import { CHECK_ACCOUNT, choices, filterBar, period, rangePicker } from "./filters.js";
import { count } from "./format.js";
import { pick } from "./router.js";
import { decisionTable } from "./verdicts.js";
import { code, empty, heading, pager, panel, tile } from "./widgets.js";

export const title = "Checks";

const LABELS = ["bot", "model", "prompt"];
export const FILTERS = [...LABELS, "code"];

export async function load({ params }) {
  const [page, { totals }, values] = await Promise.all([
    get("/v1/checks", { ...period(params), ...pick(params, [...FILTERS, "before"]) }),
    get("/v1/stats", { ...period(params), ...pick(params, LABELS), account: CHECK_ACCOUNT }),
    choices(params),
  ]);
  return { ...page, totals, values };
}

export function view({ checks, next, totals, values }, { params }) {
  const none = empty("No rejected checks match",
    "A sample of the texts that ", code("POST /v1/check"), " rejects is kept here.");
  const counted = (tone, label, note) => tile({ label, value: count(totals[tone]), note, tone });
  return [
    heading(title, filterBar(FILTERS, params, values), rangePicker(params)),
    h("div", { class: "tiles" },
      counted("admitted", "Passed", "actions that met the contract"),
      counted("rejected", "Rejected", "actions that did not"),
      counted("refused", "Refused", "responses that could not be read"),
    ),
    panel({ title: "Rejected texts", aside: "A sample. Nothing here was executed." },
      decisionTable(checks, "checks", params, none), pager(params, next)),
  ];
}
