// The time range and the filters, which live in the URL.

import { get } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { hrefWith, pick } from "./router.js";
import { field, select } from "./widgets.js";

export const RANGE = ["range", "since", "until"];
export const SOURCES = ["account", "bot", "model", "prompt"];
export const CHECK_ACCOUNT = "_check";
/** Stands for the labels that came after too many others. No decision has it. */
export const OTHER = "(other)";

const MINUTES = new Map(Object.entries({ "15m": 15, "1h": 60, "6h": 360, "24h": 1440, "7d": 10_080, "30d": 43_200 }));
// The API's `status` is of a whole decision. A person who asks for rejections wants those in a partial one too.
const STATUSES = new Map(Object.entries({
  admitted: { outcome: "admitted" },
  rejected: { outcome: "rejected" },
  refused: { outcome: "refused" },
  failed: { outcome: "failed" },
  partial: { status: "partial" },
  pending: { waiting: true },
  asked: { outcome: "pending" },
  shadow: { outcome: "shadow" },
}));
const NO_RANGE = { range: null, since: null, until: null, through: null };
const ACTION_KINDS = ["targets", "exits", "cancel", "shorts"];
const CHOICES_LAST_MS = 20_000;
let cached = {};

export const isFixed = (params) => Boolean(params.since || params.until);
export const preset = (params) => (MINUTES.has(params.range) ? params.range : "1h");

/** The range as the API takes it. */
export function period(params) {
  if (isFixed(params)) return pick(params, ["since", "until"]);
  return { since: new Date(Date.now() - MINUTES.get(preset(params)) * 60_000).toISOString() };
}

/** The range and the filters in `names`, as the API's lists take them. */
export function listQuery(params, names) {
  const { status, ...filters } = pick(params, names);
  return { ...period(params), ...filters, ...(STATUSES.get(status) ?? { status }) };
}

/** A figure's list fixes its times beside the `range` that it came from. These changes make that live again. */
export const thawed = ({ range }) => (range ? { ...NO_RANGE, range } : {});

/** What one page hands on to the next. Checks have no account on any other page. */
export function carried(params) {
  const account = params.account === CHECK_ACCOUNT ? null : params.account;
  return pick({ ...params, ...thawed(params), account }, [...RANGE, ...SOURCES]);
}

export function rangePicker(params) {
  const end = (time, open) => (Date.parse(time) ? moment(time) : open);
  return h("nav", { class: "segments", "aria-label": "Time range" },
    [...MINUTES.keys()].map((range) => {
      const isCurrent = !isFixed(params) && range === preset(params);
      return h("a", { href: hrefWith({ ...NO_RANGE, range }), "aria-current": isCurrent && "true" }, range);
    }),
    h("details", { key: `${params.range} ${params.since} ${params.until}` },
      h("summary", { "aria-current": isFixed(params) && "true" },
        isFixed(params) ? `${end(params.since, "…")} – ${end(params.until, "now")}` : "Custom"),
      customRange(params)),
  );
}

function customRange(params) {
  const input = (name) => h("input", { name, type: "datetime-local", step: 1, required: name === "since", value: local(params[name]) });
  const onsubmit = (event) => {
    event.preventDefault();
    const { since, until } = event.target.elements;
    const [start, end] = [since, until].map(({ value }) => (value ? new Date(value) : null));
    since.setCustomValidity(start < (end ?? new Date()) ? "" : "The start must come before the end, which is now if empty.");
    if (!since.reportValidity()) return;
    event.target.closest("details").open = false;
    location.assign(hrefWith({ ...NO_RANGE, since: start.toISOString(), until: end?.toISOString() }));
  };
  const oninput = (event) => event.target.form.elements.since.setCustomValidity("");
  return h("form", { class: "panel stack", onsubmit, oninput },
    field("Start", input("since")), field("End, or empty for now", input("until")),
    h("input", { type: "submit", class: "button primary", value: "Apply" }));
}

/** A time in the browser's zone, as a `datetime-local` input takes it. */
function local(time) {
  const date = new Date(time ?? NaN);
  return Number.isNaN(+date) ? "" : new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/** For each filter, the values that occur in the range. */
export async function choices(params) {
  const key = JSON.stringify(pick(params, RANGE));
  if (cached.key !== key || Date.now() > cached.expires) {
    cached = { key, expires: Date.now() + CHOICES_LAST_MS, values: choicesIn(await get("/v1/stats", period(params))) };
  }
  return cached.values;
}

export function choicesIn({ by, reasons, refusals, shadow }) {
  const sorted = (rows, name) => rows.map((row) => row[name]).filter((it) => it !== OTHER).filter(Boolean).sort();
  return {
    ...Object.fromEntries(SOURCES.map((source) => [source, sorted(by[source], "name")])),
    status: [...STATUSES.keys()],
    unlabelled: [],
    kind: ACTION_KINDS,
    code: sorted([...reasons, ...refusals], "code"),
    shadow: sorted(shadow, "code"),
  };
}

export function filterBar(names, params, values) {
  const filter = (name) => {
    const options = [...new Set([...values[name], params[name]])].filter(Boolean).map((it) => [it, it]);
    const onchange = (event) => location.assign(hrefWith({ [name]: event.target.value }));
    const props = { value: params[name] ?? "", class: params[name] && "set", "aria-label": name, onchange };
    return field(name, select(props, [["", "all"], ...options]));
  };
  const cleared = Object.fromEntries(names.map((name) => [name, null]));
  const offered = names.filter((name) => name !== "unlabelled" || params[name]);
  return h("div", { class: "filters", role: "search" },
    offered.map(filter),
    names.some((name) => params[name]) && h("a", { href: hrefWith({ ...cleared, ...thawed(params) }) }, "Clear filters"),
  );
}
