// Who is being rejected, why, and since when. Every figure leads to the decisions behind it.

import { get } from "./api.js";
import { legend, stackedBars } from "./charts.js";
import { h } from "./dom.js";
import { figureLink, listHref } from "./figures.js";
import { CHECK_ACCOUNT, OTHER, SOURCES, choices, choicesIn, filterBar, period, rangePicker } from "./filters.js";
import { NONE, ago, count, duration, minute, share } from "./format.js";
import { pick } from "./router.js";
import { code, empty, facts, folded, heading, meter, muted, panel, table, tile, time } from "./widgets.js";

export const title = "Overview";

const KINDS = ["rejected", "refused", "asked", "admitted"];
const BREAKDOWNS = { bot: "Bots", model: "Models", prompt: "Prompt versions", account: "Accounts" };
const STEPS = { 60: "minute", 3600: "hour", 86400: "day" };

const failed = (counts) => counts.rejected + counts.refused;
const total = (counts) => failed(counts) + counts.admitted + counts.pending;
const worstFirst = (rows) => rows.toSorted((a, b) => failed(b) - failed(a) || total(b) - total(a));
const commonestFirst = (reasons) => reasons.toSorted((a, b) => b.count - a.count);

export async function load({ params }) {
  const filters = pick(params, SOURCES);
  const query = { ...period(params), ...filters };
  const stats = await get("/v1/stats", query);
  return {
    stats,
    worst: await worstSource(stats, query),
    values: Object.keys(filters).length ? await choices(params) : choicesIn(stats),
  };
}

export function view({ stats, worst, values }, { params }) {
  const drill = (filters, figure) => listHref(stats, params, filters, figure);
  const top = heading(title, filterBar(SOURCES, params, values), rangePicker(params));
  if (!total(stats.totals)) return [top, nothingYet(params)];
  // The API counts a question as pending for good, though it may long have been answered.
  const series = stats.series.map((point) => ({ ...point, asked: point.pending }));
  const byCode = (status) => (row) => drill({ status, [status === "shadow" ? "shadow" : "code"]: row.code }, row.count);
  return [
    top,
    worst && finding(worst, drill),
    tiles(stats.totals, drill),
    h("div", { class: "grid thirds" },
      panel({ title: `Verdicts per ${STEPS[stats.step] ?? duration(stats.step)}`, aside: legend(KINDS), wide: true },
        stackedBars({ ...stats, series, label: "Verdicts over time", kinds: KINDS, link: (bar) => barHref(bar, stats, params) })),
      reasons("Top reasons", stats.reasons, "rejected", byCode, "No action was rejected"),
    ),
    h("div", { class: "grid halves" },
      Object.entries(BREAKDOWNS).map(([source, name]) => breakdown(name, source, stats.by[source], drill)),
      reasons("Refused responses", stats.refusals, "refused", byCode, "Every response was read"),
      reasons("Shadow breaches", stats.shadow, "shadow", byCode, "No shadow limit was breached"),
    ),
  ];
}

/** The bot with the most failures. Where those carry no bot, the model, and failing that the account. */
async function worstSource({ by }, query) {
  for (const source of ["bot", "model", "account"]) {
    const [row] = worstFirst(by[source].filter((it) => it.name !== OTHER));
    if (row?.name && failed(row)) return { source, row, ...(await authorsOf(row.top_reason, { ...query, [source]: row.name })) };
  }
  return null;
}

/** The model that most often gave this reason, and the prompt under which that model did. */
async function authorsOf({ code, kind }, query) {
  const most = async (source, filters) => {
    const { by } = await get("/v1/stats", { ...query, code, ...filters });
    return by[source].toSorted((a, b) => b[kind] - a[kind])[0];
  };
  const model = await most("model");
  return { model, prompt: await most("prompt", model?.name && { model: model.name }) };
}

function finding({ source, row, model, prompt }, drill) {
  const reason = row.top_reason;
  const only = (filters, figure) => drill({ [source]: row.name, ...filters }, figure);
  const part = (it) => it?.name && [it.name, it[reason.kind] < reason.count && muted(` × ${count(it[reason.kind])}`)];
  const responses = only({ status: reason.kind, code: reason.code }, reason.count);
  return h("section", { class: "finding", "aria-label": "Most rejected" },
    h("div", null,
      h("span", { class: "label" }, `Most rejected ${source}`),
      h("strong", null, label(row)),
      muted(`${count(failed(row))} of ${count(total(row))} failed`),
    ),
    facts([
      ["Mostly for", [code(reason.code), muted(` × ${count(reason.count)}`)]],
      ["Since", [time(reason.first_seen), muted(` ${ago(reason.first_seen)}`)]],
      ["Latest", ago(reason.last_seen)],
      ["Model", source !== "model" && part(model)],
      ["Prompt", part(prompt)],
    ]),
    responses && h("a", { class: "button primary", href: responses }, "See the responses"),
  );
}

function tiles(totals, drill) {
  const part = (kind) => `${share(totals[kind], total(totals))} of all`;
  const counted = (kind, label, note, status = kind) =>
    tile({ label, value: count(totals[kind]), note, tone: kind, link: drill({ status }, totals[kind]) });
  return h("div", { class: "tiles" },
    counted("admitted", "Admitted", part("admitted")),
    counted("rejected", "Rejected", part("rejected")),
    counted("refused", "Refused", "responses that could not be read"),
    counted("pending", "Asked", "put to a person", "asked"),
    counted("shadow", "Shadow", "breaches that blocked nothing"),
  );
}

function barHref(bar, stats, params) {
  const point = stats.series.find((it) => Date.parse(it.time) === Date.parse(bar.since));
  return listHref({ ...stats, ...bar }, params, {}, total(point));
}

function reasons(name, rows, status, byCode, none) {
  const sorted = commonestFirst(rows);
  const columns = [
    ["Reason", (row) => [figureLink(byCode(status)(row), code(row.code)), meter(row.count / sorted[0].count, status)], "grow"],
    ["Count", (row) => count(row.count), "number"],
    ["Since", (row) => time(row.first_seen, minute), "number muted"],
  ];
  return ranking(name, columns, sorted, (row) => row.code, empty(none, "In this range, with these filters."));
}

function breakdown(name, source, rows, drill) {
  const only = (row, filters, figure) => drill({ [source]: row.name, ...filters }, figure);
  const rate = (row) =>
    [figureLink(only(row, { status: "failed" }, failed(row)), share(failed(row), total(row))), meter(failed(row) / total(row), "rejected")];
  const reason = ({ top_reason: it, ...row }) =>
    it ? figureLink(only(row, { status: it.kind, code: it.code }, it.count), code(it.code), " ", muted(`× ${count(it.count)}`)) : NONE;
  const columns = [
    ["Name", (row) => figureLink(only(row, {}, total(row)), label(row)), "name"],
    ["Total", (row) => count(total(row)), "number optional"],
    ["Failed", rate, "number rate"],
    ["Top reason", reason, "reason"],
    ["Since", (row) => (row.top_reason ? time(row.top_reason.first_seen, minute) : NONE), "number muted optional"],
  ];
  return ranking(name, columns, worstFirst(rows), (row) => row.name);
}

function label({ name }) {
  if (name === OTHER) return h("span", { title: "Labels that came after too many others in one day. They have no list." }, OTHER);
  return name === CHECK_ACCOUNT ? "checks only" : (name ?? muted("unlabelled"));
}

function ranking(name, columns, rows, key, none) {
  return panel({ title: name }, folded(rows, (some) => table(columns, some, { key, opens: true, none })));
}

function nothingYet(params) {
  if (SOURCES.some((name) => params[name])) return panel({}, empty("Nothing matches", "Try clearing a filter."));
  const example = `curl ${new URL("v1/check", location.href)} -d '{"ticker": "GLD", "action": "sell", "pct": 0}'`;
  return panel({}, empty("No responses in this range", "Widen it, or send one and watch it appear:", code(example)));
}
