// One decision or check: the raw response beside each verdict, its notes, provenance, order and fills.

import { get, path } from "./api.js";
import { attempts } from "./attempts.js";
import { h } from "./dom.js";
import { exitColumns } from "./exits.js";
import { count, exact, fullTime, indicator, money, price } from "./format.js";
import { hasEnded, namedOrders, progressNote } from "./orders.js";
import { questionCard } from "./questions.js";
import { rawText, showAction } from "./raw.js";
import { reviewInWords, standingOf, withReviews } from "./reviews.js";
import { href } from "./router.js";
import { causesFirst, decisionTable, placed, stated } from "./verdicts.js";
import { badge, code, empty, facts, folded, heading, link, muted, panel, table, time } from "./widgets.js";

export const title = "Decision";

const OUTLOOK = { reject: " · its author can correct this", block: " · blocked, so the model is not asked again" };
const MOST_LOOKED_UP = 20;
const MOST_CARDS = 10;

export async function load({ page, id }) {
  const record = await get(path`/v1/${page}/${id}`);
  const hasAsked = page === "decisions" && record.verdicts.some((verdict) => verdict.question);
  const { questions } = hasAsked ? await get(path`/v1/accounts/${record.account}/questions`) : { questions: [] };
  const own = questions.filter((it) => it.decision_id === record.id || it.question.id.startsWith(record.id));
  return { record, open: own.map((it) => ({ ...it, account: record.account })), known: await ordersIn(record) };
}

/** By id: the decision's own orders, and the older ones that it cancels or replaces. */
async function ordersIn({ verdicts }) {
  const named = new Set(verdicts.flatMap((it) => [...(it.cancels ?? []), ...(it.order?.replaces ?? [])]));
  const decisions = [...new Set([...named].map((id) => id.split("-")[0]))].slice(0, MOST_LOOKED_UP);
  const older = await Promise.all(decisions.map((id) => get(path`/v1/decisions/${id}`)));
  const orders = [...verdicts, ...older.flatMap((it) => it.verdicts).filter((it) => named.has(it.order?.id))];
  return new Map(orders.filter((it) => it.order).map(({ order }) => [order.id, order]));
}

export const isSettled = ({ record, open, known }) =>
  !open.length && !record.reviews?.some((it) => it.state === "open") && [...known.values()].every(hasEnded);

/** In a long response, starts at what the first card is about. */
export function opened() {
  const index = document.querySelector(".verdict:not(.admitted)")?.dataset.index;
  const action = document.getElementById(`action-${index}`);
  const mark = (action ?? document).querySelector(action ? ".fault" : "mark.fault") ?? action;
  mark?.closest(".raw").scrollTo(0, mark.offsetTop - 80);
}

export function view({ record, open, known }, { page, params, caller }) {
  const { raw, answers = [] } = record;
  const verdicts = causesFirst(withReviews(record), params);
  const cards = (some) => h("div", { class: "stack" }, some.map((it) => verdictCard(it, open, known, caller)));
  return [
    heading([page === "checks" ? "Check " : "Decision ", badge(standingOf(record))],
      h("a", { class: "button", href: listOf(page, params) }, `Back to ${page}`)),
    panel({}, about(record, page)),
    h("div", { class: "grid halves top record" },
      panel({ title: "Response", aside: raw && `${count(Array.from(raw).length)} characters, as received` },
        raw ? rawText(raw, verdicts, record.faults) : noText(record),
        notes(record.notes),
        commentary(record.commentary)),
      h("div", { class: "stack" },
        record.code &&
          h("article", { class: "panel verdict refused" }, objection(record), muted("No order was placed.")),
        !record.code && !verdicts.length && panel({}, empty("No actions", "The model chose to do nothing.")),
        verdicts.length > 0 && folded(verdicts, cards, MOST_CARDS)),
    ),
    signal(record.signal),
    attempts(record.loop),
    answers.length > 0 && panel({ title: "What the answers led to" }, decisionTable(answers, "decisions", params)),
    quotes(record.quotes),
    totals(record.totals),
  ];
}

/** `figure` is set by a list of the scorecard, whose filters the Decisions page lacks. */
const listOf = (page, { figure, ...params }) => (figure ? href("scorecard", params, figure) : href(page, params));

function noText({ archived_in: file }) {
  if (!file) return empty("No text", "The response was empty, too large to keep, or not text.");
  return empty("Archived", `The response was moved to ${file}. To bring it back: `, code("ordergate unarchive FILE"));
}

function about(record, page) {
  const { answer } = record;
  const others = (name) => record[name] && link(href(page, { [name]: record[name] }), record[name]);
  return facts([
    ["Time", fullTime(record.time)],
    ["Account", page === "decisions" && others("account")],
    ["Bot", others("bot")],
    ["Model", others("model")],
    ["Prompt", others("prompt")],
    ["Actions", record.verdicts.length > MOST_CARDS && countsOf(record)],
    ["Dialect", record.dialect],
    ["Supports", record.supports?.join(", ")],
    ["Policy", record.revision && `revision ${record.revision}`],
    ["Batch", record.atomic && "all or none"],
    ["Answer", answer && link(href("decisions", {}, answer.decision_id), answer.option)],
    ["Answered by", answer?.by],
    ["Idempotency key", record.idempotency_key && code(record.idempotency_key)],
    ["Id", code(record.id)],
  ]);
}

function countsOf(record) {
  const groups = Map.groupBy(causesFirst(withReviews(record)), (it) => it.standing);
  return [...groups].map(([standing, all]) => `${count(all.length)} ${standing}`).join(", ");
}

function verdictCard(verdict, open, known, caller) {
  const { index, standing, review, span, question, breach, shadow = [] } = verdict;
  const asked = open.find((it) => it.question.id === question?.id);
  return h("article", { class: `panel verdict ${standing}`, key: index, "data-index": index },
    h("header", null,
      h("button", { class: "index", disabled: !span, title: "Show in the response", onclick: () => showAction(index) }, index),
      h("h2", null, stated(verdict)),
      badge(standing)),
    verdict.code && objection(verdict),
    breach && h("p", { class: "muted" }, breachInWords(breach)),
    shadow.map((it) => h("p", null, badge("shadow"), " ", breachInWords(it))),
    question && (asked ? questionCard(asked, caller) : h("p", { class: "muted" }, `Closed: ${question.text}`)),
    review && h("p", null, badge(standing), " ", reviewInWords(verdict)),
    notes(verdict.notes),
    verdict.order && order(verdict.order, known),
    verdict.cancels && h("div", { class: "order" }, namedOrders("Cancel of", verdict.cancels, known)),
    verdict.exits &&
      h("div", { class: "order" }, muted("The exits as this left them"), table(exitColumns(verdict.exits), verdict.exits)),
    provenance(verdict.fields),
    commentary(verdict.commentary),
  );
}

function objection(it) {
  return h("p", { class: "objection" }, code(it.code), muted(OUTLOOK[it.disposition]), h("br"), it.reason);
}

function breachInWords({ name, limit, observed, max_quantity: fits }) {
  const figures =
    [limit && `limit ${exact(limit)}`, observed && `observed ${exact(observed)}`, fits && `${exact(fits)} would fit`];
  return [code(name), figures.filter(Boolean).map((it) => ` · ${it}`)];
}

function notes(findings) {
  return findings.map((note) => h("p", { class: "note" }, badge(note.disposition), " ", note.message));
}

function order(it, known) {
  const fills = [
    ["Filled at", (fill) => time(fill.time)],
    ["Quantity", (fill) => exact(fill.quantity), "number"],
    ["Value", (fill) => money(fill.value), "number"],
    ["Fee", (fill) => money(fill.fee), "number"],
  ];
  return h("div", { class: "order" },
    facts([
      ["Order", [placed(it), " ", badge(it.status)]],
      ["Filled", `${exact(it.filled_quantity)} of ${exact(it.quantity)}`],
      ["Sized at", price(it.price)],
      ["Fill price", it.fill_price && price(it.fill_price)],
      ["Expires", it.expires_at && time(it.expires_at)],
      ["Why", it.reason],
      ["Flags", it.flags?.map((flag) => h("span", { class: "badge rejected" }, flag))],
    ]),
    progressNote(it, known),
    namedOrders("Replaces", it.replaces, known),
    namedOrders("Paid for by", it.funded_by, known),
    table(fills, it.fills ?? [], {}),
  );
}

function provenance(fields) {
  const groups = Map.groupBy(fields, (it) => it.provenance);
  const values = (kind) => groups.get(kind)?.map((it) => h("span", { class: "value" }, muted(it.name), ` ${it.value}`));
  return h("div", { class: "provenance" },
    facts(["stated", "derived", "defaulted"].map((kind) => [kind, values(kind)])));
}

function commentary(entries = {}) {
  const words = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return Object.entries(entries).map(([key, value]) => h("p", { class: "note" }, muted(`${key}: `), words(value)));
}

function signal(it) {
  if (!it) return null;
  const values = Object.entries(it.values).map(([name, value]) => [name, indicator(value)]);
  return panel({ title: "Signal", aside: link(href("strategies", {}, it.strategy), "Open the strategy") },
    facts([["From the bar that began", fullTime(it.bar)], ...values]));
}

function quotes(used = {}) {
  const columns = [
    ["Ticker", ([ticker]) => ticker],
    ["Bid", ([, it]) => exact(it.bid), "number"],
    ["Ask", ([, it]) => exact(it.ask), "number"],
    ["Quoted", ([, it]) => (it.time ? time(it.time) : "fixed"), "number"],
  ];
  const rows = Object.entries(used);
  return rows.length > 0 && panel({ title: "Quotes that it was judged on" }, table(columns, rows, {}));
}

function totals(used = {}) {
  const columns = [
    ["Account", ([account]) => account],
    ["Worth", ([, it]) => money(it.worth), "number"],
    ["Long and short", ([, it]) => money(it.gross), "number"],
    ["First without a quote", ([, it]) => it.unquoted ?? ""],
  ];
  const rows = Object.entries(used);
  return rows.length > 0 && panel({ title: "Holdings that it was judged on" }, table(columns, rows, {}));
}
