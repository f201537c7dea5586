// What bots that only use /v1/check were told: their counts, and a sample of the rejected texts.

import { get } from "./api.js";
import { h } from "./dom.js";
import { checkTally, listHref } from "./figures.js";
import { CHECK_ACCOUNT, choices, filterBar, listQuery, period, rangePicker } from "./filters.js";
import { count } from "./format.js";
import { pick } from "./router.js";
import { decisionTable } from "./verdicts.js";
import { code, empty, heading, pager, panel, tile } from "./widgets.js";

export const title = "Checks";

const COUNTED_BY = ["bot", "model", "prompt", "code"];
export const FILTERS = ["bot", "model", "prompt", "status", "code", "unlabelled"];
export const STATUSES = ["rejected", "refused", "failed"];

export async function load({ params }) {
  const status = STATUSES.includes(params.status) ? params.status : null;
  // Opened from a figure, the page has that one alone: fresher counts beside it would only seem to disagree.
  const hasTiles = !params.total && !params.unlabelled;
  const [page, stats, values] = await Promise.all([
    get("/v1/checks", { ...listQuery({ ...params, status }, FILTERS), before: params.before, count: true }),
    hasTiles && get("/v1/stats", { ...period(params), ...pick(params, COUNTED_BY), account: CHECK_ACCOUNT }),
    choices(params),
  ]);
  return { ...page, status, stats, values: { ...values, status: STATUSES } };
}

export function view({ checks, next, count: sampled, status, stats, values }, context) {
  const params = { ...context.params, status };
  const none = empty("No rejected checks match",
    "A sample of the texts that ", code("POST /v1/check"), " rejects is kept here.");
  return [
    heading(title, rangePicker(params)),
    filterBar(FILTERS, params, values),
    stats && tiles(stats, params),
    (params.total || (status && sampled.records > 0)) && checkTally(sampled, params),
    panel({ title: "Rejected texts", aside: "A sample. Nothing here was executed." },
      decisionTable(checks, "checks", params, none), pager(params, next)),
  ];
}

function tiles(stats, params) {
  const counted = (status, label, note) => {
    const figure = stats.totals[status];
    const link = listHref(stats, params, { account: CHECK_ACCOUNT, status, code: params.code }, figure);
    return tile({ label, value: count(figure), note, tone: status, link });
  };
  return h("div", { class: "tiles" },
    counted("admitted", "Passed", "actions that met the contract, and are not kept"),
    counted("rejected", "Rejected", "actions that did not"),
    counted("refused", "Refused", "responses that could not be read"),
  );
}
