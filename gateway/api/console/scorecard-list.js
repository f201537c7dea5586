// The decisions behind one figure of the scorecard, as they stood when it was counted.

import { get } from "./api.js";
import { h } from "./dom.js";
import { SOURCES } from "./filters.js";
import { count, moment } from "./format.js";
import { href, pick } from "./router.js";
import { decisionTable } from "./verdicts.js";
import { code, empty, facts, heading, pager, panel } from "./widgets.js";

export const title = "Scorecard";

const FIGURES = {
  decisions: "Decisions",
  refused: "Refused responses",
  repaired: "Repaired decisions",
  actions: "Actions",
  rejected: "Rejected actions",
  failed: "Rejections and refusals",
};
const SCOPE = [...SOURCES, "unlabelled", "code", "since", "until", "through"];

export const load = ({ id, params }) => get("/v1/scorecard/decisions", { ...pick(params, [...SCOPE, "before"]), figure: id });

export const isSettled = () => true;

export function view({ decisions, next }, { id, params }) {
  const back = href("scorecard", Object.fromEntries(new URLSearchParams(params.from)));
  return [
    heading(`${FIGURES[id]}${params.total ? `: ${count(params.total)}` : ""}`, h("a", { class: "button", href: back }, "Back to the scorecard")),
    facts([
      ...SOURCES.map((name) => [name, params.unlabelled === name ? "unlabelled" : params[name]]),
      ["Reason", params.code && code(params.code)],
      ["Since", params.since && moment(params.since)],
      ["Until", params.until && moment(params.until)],
    ]),
    panel({}, decisionTable(decisions, "decisions", { ...params, figure: id }, empty("No decisions match")), pager(params, next)),
  ];
}
