// The link from a figure to the list of what it counted, and what that list says of itself.

import { h } from "./dom.js";
import { CHECK_ACCOUNT, OTHER, SOURCES, isFixed, preset, thawed } from "./filters.js";
import { count, plural } from "./format.js";
import { href, hrefWith, pick } from "./router.js";
import { link, muted } from "./widgets.js";

const NOUNS = new Map(Object.entries({
  admitted: ["admitted action", "admitted actions"],
  rejected: ["rejected action", "rejected actions"],
  refused: ["refused response", "refused responses"],
  failed: ["rejected action or refused response", "rejected actions and refused responses"],
  asked: ["action put to a person", "actions put to a person"],
  shadow: ["shadow breach", "shadow breaches"],
}));
const ANY = ["action or refused response", "actions and refused responses"];

/**
 * The list behind `figure`, or null if there can be none. It has the range that `report` really counted, and ends where
 * that did, so later traffic stays out. A null name in `filters` asks for what has no such label.
 */
export function listHref(report, params, filters, figure) {
  const { account, ...rest } = { ...pick(params, SOURCES), ...filters };
  const isPassedCheck = account === CHECK_ACCOUNT && rest.status === "admitted";
  if (figure === 0 || isPassedCheck || Object.values(rest).includes(OTHER)) return null;
  const { since, until, counted_until: counted, through } = report;
  const isCut = Date.parse(since) <= Date.parse(counted) && Date.parse(counted) < Date.parse(until);
  const query = {
    range: isFixed(params) ? params.range : preset(params),
    ...rest,
    unlabelled: SOURCES.find((name) => rest[name] === null),
    since,
    until: isCut ? counted : until,
    total: figure,
  };
  return account === CHECK_ACCOUNT ? href("checks", query) : href("decisions", { account, ...query, through });
}

export const figureLink = (to, ...text) => (to ? link(to, text) : text);

/** What a list of decisions holds, and where the rest of the figure that opened it is. */
export function decisionTally({ records, outcomes, complete }, params) {
  const [decisions, rest] = [plural(records, "decision"), figureIn(params) - outcomes];
  if (params.status === "pending") return tally(params, `${decisions} waiting for an answer.`);
  if (!complete) return tally(params, `At least ${named(outcomes, params)}`, ` in more than ${count(records - 1)} decisions.`);
  if (rest > 0) {
    return tally(params, named(outcomes + rest, params), `: ${count(outcomes)} in ${decisions}, and ${count(rest)} not stored. `,
      muted("Checks, chat calls and a repair loop's earlier attempts are counted, but are not decisions."));
  }
  return tally(params, named(outcomes, params), ` in ${decisions}.`, rest < 0 && countedAsOther(-rest));
}

export function checkTally({ records, outcomes }, params) {
  const [checks, rest] = [plural(records, "check"), figureIn(params) - outcomes];
  if (rest > 0) return tally(params, named(outcomes + rest, params), `: ${count(outcomes)} in ${checks}, and ${count(rest)} not sampled.`);
  return tally(params, named(outcomes, params), ` in ${checks} of the sample.`, rest < 0 && countedAsOther(-rest));
}

function tally(params, lead, ...more) {
  return h("p", { class: "tally" }, h("strong", null, lead), more,
    params.range && isFixed(params) && [" ", link(hrefWith(thawed(params)), "Show the latest")]);
}

const countedAsOther = (n) => muted(` The figure leaves out ${count(n)} of them, which came after too many labels and count as ${OTHER}.`);

const figureIn = ({ total }) => (/^\d{1,15}$/.test(total) ? Number(total) : NaN);

function named(n, { status, shadow, code }) {
  const nouns = NOUNS.get(status ?? (shadow && !code ? "shadow" : null)) ?? ANY;
  return `${count(n)} ${nouns[n === 1 ? 0 : 1]}`;
}
