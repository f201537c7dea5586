// Stored decisions, filtered and paged.

import { get, ifAllowed } from "./api.js";
import { decisionTally } from "./figures.js";
import { CHECK_ACCOUNT, RANGE, SOURCES, choices, filterBar, listQuery, rangePicker } from "./filters.js";
import { moment } from "./format.js";
import * as checksPage from "./page-checks.js";
import { href, pick } from "./router.js";
import { decisionTable } from "./verdicts.js";
import { code, empty, heading, link, pager, panel } from "./widgets.js";

export const title = "Decisions";

const FILTERS = [...SOURCES, "kind", "status", "code", "shadow", "unlabelled"];
const COUNTED = ["status", "code", "shadow", "total", "through"];
const CHECKS_SHOWN = 5;
let frozen = {};

const isSet = (params, names) => names.some((name) => params[name]);

export async function load({ params }) {
  if (params.account === CHECK_ACCOUNT) return { onlyChecks: await checksPage.load({ params }) };
  const [page, values, checks] = await Promise.all([listed(params), choices(params), matchingChecks(params)]);
  const isBare = !page.decisions.length && !isSet(params, FILTERS);
  const [latest] = isBare ? (await get("/v1/decisions", { limit: 1 })).decisions : [];
  return { ...page, checks, latest, values: { ...values, account: values.account.filter((it) => it !== CHECK_ACCOUNT) } };
}

export function view({ onlyChecks, decisions, next, count, checks, latest, values }, context) {
  if (onlyChecks) return checksPage.view(onlyChecks, context);
  const { params } = context;
  const forChecks = pick(params, [...RANGE, ...checksPage.FILTERS]);
  const isElsewhere = checks.length > 0 || params.total;
  return [
    heading(title, rangePicker(params)),
    filterBar(FILTERS, params, values),
    count && (count.records > 0 || params.total) && decisionTally(count, params),
    (decisions.length > 0 || !isElsewhere) &&
      panel({}, decisionTable(decisions, "decisions", params, nothing(latest, context)), pager(params, next)),
    checks.length > 0 &&
      panel({ title: "Rejected checks that match", aside: link(href("checks", forChecks), "See the whole sample") },
        decisionTable(checks, "checks", forChecks)),
  ];
}

/** A list that ends at a journal entry never changes, so it is counted once. */
async function listed(params) {
  const query = listQuery(params, [...FILTERS, "through"]);
  const key = params.through && params.since && params.status !== "pending" && JSON.stringify(query);
  const known = key && frozen.key === key && frozen.count;
  const page = await get("/v1/decisions", { ...query, before: params.before, count: !known && isSet(params, COUNTED) });
  frozen = { key, count: known || page.count };
  return { ...page, count: frozen.count };
}

/** The overview counts checks too, so a click there must not end at an empty list for a bot that only checks. */
async function matchingChecks(params) {
  const isNarrowed = isSet(params, [...checksPage.FILTERS, "until"]);
  const canMatch = !params.status || checksPage.STATUSES.includes(params.status);
  if (!isNarrowed || !canMatch || isSet(params, ["account", "shadow", "kind", "before"])) return [];
  const page = await ifAllowed(get("/v1/checks", { ...listQuery(params, checksPage.FILTERS), limit: CHECKS_SHOWN }));
  return page?.checks ?? [];
}

function nothing(latest, { params, accounts }) {
  if (isSet(params, FILTERS)) return empty("No decisions match", "Clear a filter, or widen the range.");
  if (latest) {
    return empty("No decisions in this range", `The latest was at ${moment(latest.time)}. `,
      link(href("decisions", { until: new Date(Date.parse(latest.time) + 1000).toISOString() }), "List up to then"));
  }
  return empty("No decisions yet",
    "Post a model's response to ", code(`/v1/accounts/${accounts[0]?.name ?? "NAME"}/decisions`),
    ". Dry runs are not stored, and what ", code("/v1/check"), " rejects is under ", link(href("checks"), "Checks"), ".");
}
