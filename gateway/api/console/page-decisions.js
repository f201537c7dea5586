// Stored decisions, filtered and paged.

import { get, ifAllowed } from "./api.js";
import { CHECK_ACCOUNT, RANGE, SOURCES, choices, filterBar, period, rangePicker } from "./filters.js";
import { FILTERS as CHECK_FILTERS } from "./page-checks.js";
import { href, pick } from "./router.js";
import { decisionTable } from "./verdicts.js";
import { empty, heading, link, pager, panel } from "./widgets.js";

export const title = "Decisions";

const FILTERS = [...SOURCES, "kind", "status", "code", "shadow"];
const CHECKS_SHOWN = 5;

export async function load({ params }) {
  const [page, values, checks] = await Promise.all([
    get("/v1/decisions", { ...period(params), ...pick(params, [...FILTERS, "before"]) }),
    choices(params),
    matchingChecks(params),
  ]);
  return { ...page, checks, values: { ...values, account: values.account.filter((it) => it !== CHECK_ACCOUNT) } };
}

export function view({ decisions, next, checks, values }, { params }) {
  const none = empty("No decisions match", "Widen the range or clear a filter. Dry runs are never stored.");
  const forChecks = pick(params, [...RANGE, ...CHECK_FILTERS]);
  return [
    heading(title, rangePicker(params)),
    filterBar(FILTERS, params, values),
    (decisions.length > 0 || !checks.length) &&
      panel({}, decisionTable(decisions, "decisions", params, none), pager(params, next)),
    checks.length > 0 &&
      panel({ title: "Rejected checks that match", aside: link(href("checks", forChecks), "See all") },
        decisionTable(checks, "checks", forChecks)),
  ];
}

/** The overview counts checks too, so a click there must not end at an empty list for a bot that only checks. */
async function matchingChecks(params) {
  const isNarrowed = [...CHECK_FILTERS, "status", "until"].some((name) => params[name]);
  if (!isNarrowed || params.account || params.shadow || params.kind || params.before) return [];
  const page = await ifAllowed(get("/v1/checks", { ...period(params), ...pick(params, CHECK_FILTERS) }));
  return (page?.checks ?? []).filter((it) => !params.status || it.status === params.status).slice(0, CHECKS_SHOWN);
}
