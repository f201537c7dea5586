// Models, prompts, bots or accounts side by side, each against a baseline. Every count opens its decisions.

import { get } from "./api.js";
import { lineChart, marginBar } from "./charts.js";
import { h } from "./dom.js";
import { CHECK_ACCOUNT, SOURCES, choices, filterBar, period, rangePicker } from "./filters.js";
import { NONE, count, minute, moment, money, plural, signedMoney } from "./format.js";
import { href, hrefWith, pick } from "./router.js";
import { badge, code, empty, field, heading, link, muted, panel, profit, select, table } from "./widgets.js";

export const title = "Scorecard";

const TABS = new Map(Object.entries({ model: "Models", prompt: "Prompts", bot: "Bots", account: "Accounts" }));
const SHARES = [
  { figure: "refused", label: "Refused", of: "decisions" },
  { figure: "rejected", label: "Rejected", of: "actions" },
  { figure: "repaired", label: "Repaired", of: "decisions" },
];
const COMPARISONS = { worse: ["rejected", "worse"], better: ["admitted", "better"], unclear: ["shadow", "can't tell"] };
const REASONS_SHOWN = 3;

const pct = (value) => `${value.toFixed(1)}%`;
const signedPct = (value) => (value == null ? NONE : `${signedMoney(value)}%`);

export async function load({ params }) {
  const by = TABS.has(params.by) ? params.by : "model";
  const scope = { ...period(params), ...pick(params, SOURCES) };
  const [card, values] = await Promise.all([
    // While an upgraded store is being summed, the gateway is not lost.
    get("/v1/scorecard", { ...scope, by, baseline: params.baseline })
      .catch((error) => (error.status === 503 ? { rows: [], problem: error.message } : Promise.reject(error))),
    choices(params),
  ]);
  return { ...card, by, scope, values: { ...values, account: values.account.filter((it) => it !== CHECK_ACCOUNT) } };
}

export function view(card, { params }) {
  const { rows, by, values, truncated, problem } = card;
  const tab = ([name, label]) =>
    h("a", { href: hrefWith({ by: name, baseline: null }), "aria-current": name === by && "true" }, label);
  const top = [
    heading(title, h("nav", { class: "segments", "aria-label": "Compare" }, [...TABS].map(tab)), rangePicker(params)),
    filterBar(SOURCES, params, values),
  ];
  if (problem) return [top, panel({}, empty("No figures yet", problem))];
  if (!rows.length) return [top, panel({}, empty("No decisions to score", "Widen the range or clear a filter. Checks are on the Overview."))];
  return [
    top,
    conclusion(card),
    panel({ title: TABS.get(by), aside: baselinePicker(card) },
      h("div", { class: "scores" }, table(columns(card, params), rows, { key: (row) => row.name })),
      truncated && h("p", { class: "caution" }, `These are the ${rows.length} with the most decisions. Filter to see others.`),
      h("p", { class: "muted" },
        "Under each share is the range in which the true one probably lies (95%). Two that overlap cannot be told apart. ",
        "Exits, stop orders and answers to questions are left out.")),
    by === "account" && curves(rows, params),
  ];
}

function baselinePicker({ rows, baseline }) {
  const names = rows.filter((row) => row.name && row.decisions).map(({ name }) => [name, name]);
  const onchange = (event) => location.assign(hrefWith({ baseline: event.target.value }));
  return names.length > 1 &&
    h("div", { class: "filters" }, field("Against", select({ class: "set", value: baseline, onchange }, names)));
}

function conclusion({ rows, baseline }) {
  const base = rows.find((row) => row.name === baseline);
  const others = rows.filter((row) => row.name && row.decisions && row !== base);
  if (!baseline || !others.length) return null;
  const differing = (row, way) => SHARES.filter(({ figure }) => row.shares[figure]?.versus_baseline === way);
  const line = (way) => (row) => {
    const figures = differing(row, way).map(({ figure }) => `${figure} ${pct(row.shares[figure].pct)} against ${pct(base.shares[figure].pct)}`);
    return figures.length > 0 && h("p", null, h("strong", null, row.name), ` is ${way} than ${baseline}: ${figures.join(", ")}.`);
  };
  const lines = ["worse", "better"].flatMap((way) => others.map(line(way))).filter(Boolean);
  return panel({ title: "What the sample shows" },
    h("div", { class: "conclusion" }, lines.length ? lines.slice(0, 5) : `No difference from ${baseline} is large enough to show in this many decisions.`),
    lines.length > 5 && muted(`And ${lines.length - 5} more below.`));
}

function columns({ rows, by, scope, through, baseline }, params) {
  const opens = (row, figure, total, text, reason) => {
    const whose = row.name ? { [by]: row.name } : { unlabelled: by };
    const back = { from: hrefWith({}).split("?")[1], range: params.range ?? (params.since || params.until ? null : "1h") };
    return total ? link(href("scorecard", { ...scope, ...whose, code: reason, through, total, ...back }, figure), text) : text;
  };
  const name = (row) => [
    h("strong", null, row.name ?? muted("unlabelled")),
    h("div", null,
      row.name && row.name === baseline && rows.length > 1 && [badge("baseline"), " "],
      row.decisions > 0 && row.small_sample && h("span", { class: "badge pending" }, "small sample")),
  ];
  const share = ({ figure, label, of }) => {
    const most = Math.max(...rows.map((row) => row.shares[figure]?.high ?? 0));
    const cell = (row) => {
      const rate = row.shares[figure];
      if (!rate) return NONE;
      const [tone, word] = COMPARISONS[rate.versus_baseline] ?? [];
      return [
        h("strong", null, pct(rate.pct)), " ", word && h("span", { class: `badge ${tone}` }, word),
        marginBar(rate, most, tone ?? "accent", `Probably from ${pct(rate.low)} to ${pct(rate.high)}`),
        muted(opens(row, figure, row[figure], count(row[figure])), " of ", opens(row, of, row[of], plural(row[of], of.slice(0, -1)))),
      ];
    };
    return [label, cell, "share"];
  };
  const reason = (row) => (it) => h("div", null, opens(row, "failed", it.count, [code(it.code), ` ${count(it.count)}`], it.code));
  const seen = (row) => [["First", row.first_seen], ["Last", row.last_seen]].map(([end, when]) =>
    h("div", null, muted(`${end} `), moment(when, minute)));
  return [
    ["Name", name, "who"],
    ["Decisions", (row) => opens(row, "decisions", row.decisions, count(row.decisions)), "number"],
    ...SHARES.map(share),
    ["Top reasons", (row) => (row.reasons.length ? row.reasons.slice(0, REASONS_SHOWN).map(reason(row)) : NONE), "tight"],
    ["Seen in range", (row) => (row.first_seen ? seen(row) : NONE), "tight"],
  ];
}

function curves(rows, params) {
  const all = rows.flatMap((row) => row.curve).map(({ time, return_pct: value }) => ({ time, value }));
  const chart = ({ name, curve, return_pct: result, max_drawdown_pct: drawdown }) => {
    const points = curve.map(({ time, return_pct: value }) => ({ time, value, lines: [`Return ${signedPct(value)}`] }));
    const figures = result != null && link(href("portfolio", { ...pick(params, ["range", "since", "until"]), account: name }),
      muted("Return "), h("strong", null, profit(result, signedPct)), muted(" · Drawdown "), h("strong", null, `${money(drawdown)}%`));
    return panel({ title: `Return of ${name}`, aside: figures },
      points.length > 1
        ? lineChart({ label: `Return of ${name}, ${signedPct(result)}`, points, extent: all, unit: "%" })
        : empty("No curve", "It needs two readings of equity in this range."));
  };
  return [
    h("div", { class: "grid halves returns" }, rows.map(chart)),
    h("p", { class: "muted" }, "Returns are of the whole account, whoever traded, and leave out deposits and withdrawals. All are drawn to one scale."),
  ];
}
