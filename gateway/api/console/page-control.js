// What needs a person: open questions, and halting and resuming.

import { mayShort } from "./accounts.js";
import { askWhy } from "./actions.js";
import { get, path, send } from "./api.js";
import { exceptions, inForce } from "./controls.js";
import { h } from "./dom.js";
import { NONE, count, sentence } from "./format.js";
import { questionCard } from "./questions.js";
import { href } from "./router.js";
import { isOperator, maySet } from "./session.js";
import { stated } from "./verdicts.js";
import {
  badge, empty, facts, field, heading, link, marginCall, muted, pager, panel, select, table, targetName, time,
} from "./widgets.js";

export const title = "Control";

const HISTORY_PAGE = 20;
const MOST_BOTS = 50;
const NO_STOPS = "Stops and take-profits will not fire, and stop orders at a broker are cancelled.";
const STATES = {
  halted: { verb: "Halt", effect: "Every order that it covers is rejected, and its working orders are cancelled." },
  reducing: { verb: "Reduce", effect: "Only sells, cancels and exits that loosen no stop are admitted. Its working buys are cancelled." },
  active: { verb: "Resume", effect: "Its orders are admitted again. Resuming a tripped account accepts its loss." },
};
// In their place, where the scope may cover an account with margin.
const WITH_MARGIN = {
  halted: `${STATES.halted.effect} A position can still be liquidated.`,
  reducing: "Only sells, covers, cancels and exits that loosen no stop are admitted. Its working buys and shorts are cancelled.",
  active: `${STATES.active.effect} A margin account that is below maintenance goes back to reducing at once.`,
};

export async function load({ params, accounts }) {
  const questionsOf = async ({ name }) =>
    (await get(path`/v1/accounts/${name}/questions`)).questions.map((it) => ({ ...it, account: name }));
  const [history, { bots }, ...questions] = await Promise.all([
    get("/v1/state/history", { before: params.before, limit: HISTORY_PAGE }),
    get("/v1/bots"),
    ...accounts.filter((it) => it.open_questions).map(questionsOf),
  ]);
  // The oldest first, so that a new question never moves the buttons of another.
  return { history, bots, questions: questions.flat().sort((a, b) => a.question.id.localeCompare(b.question.id)) };
}

export function view({ history, bots, questions }, context) {
  const { caller, params } = context;
  const about = (it) => [
    link(href("decisions", {}, it.decision_id), stated(it.action)),
    ` on ${it.account}${it.bot ? `, from ${it.bot}` : ""} · `,
  ];
  return [
    heading(title),
    panel({ title: "Open questions" },
      questions.map((it) => questionCard(it, caller, about(it))),
      !questions.length &&
        empty("Nothing is waiting", "An ambiguous ticker, or an order that needs sign-off, is asked about here.")),
    panel({ title: "Trading state", aside: "The strictest state that covers an order applies" },
      states(bots, context), isOperator(caller) && anyTarget(context)),
    panel({ title: "History" }, changes(history.controls), pager(params, history.next)),
  ];
}

function states(bots, context) {
  const { accounts, controls, caller } = context;
  const latest = bots.toSorted((a, b) => new Date(b.last_decision) - new Date(a.last_decision)).slice(0, MOST_BOTS);
  const known = [
    { scope: "all", name: "" },
    ...accounts.map(({ name }) => ({ scope: "account", name })),
    ...bots.filter((it) => latest.includes(it)).map(({ name }) => ({ scope: "bot", name })),
  ].map((target) => ({ target, state: "active" }));
  const rows = [...new Map([...known, ...controls].map((it) => [targetName(it.target), it])).values()];
  const button = (row, to) => row.state !== to && maySet(caller, row.target, row.state, to) && stateButton(row, to, context);
  const buttons = (row) =>
    h("div", { class: "row end" }, ["active", "reducing", "halted"].map((to) => button(row, to)));
  const isUnknown = ({ scope, name }) => scope === "bot" && !bots.some((it) => it.name === name);
  const scope = ({ target }) => [h("strong", null, targetName(target)), isUnknown(target) && h("p", { class: "loss" }, "no such bot yet")];
  const columns = [
    ["Scope", scope, "name"],
    ["In force", (row) => badge(inForce(row, controls, accounts).state), "tight"],
    ["Why", (row) => explanation(row, context), "grow optional"],
    caller.role !== "viewer" && ["Set its own", buttons, "number"],
  ];
  return [
    table(columns, rows, { key: (row) => targetName(row.target) }),
    bots.length > MOST_BOTS && h("p", { class: "muted" }, `These are the ${MOST_BOTS} bots that decided last, of ${count(bots.length)}.`),
  ];
}

function explanation(row, { controls, accounts }) {
  const { state, over } = inForce(row, controls, accounts);
  const own = row.reason && [over && `Its own state is ${row.state}: `, why(row)];
  const except = exceptions(row.target, state, controls).map((it) => `${targetName(it.target)} (${it.state})`);
  const named = except.length > 2 ? `${except[0]} and ${count(except.length - 1)} more` : except.join(" and ");
  const lines = [over && sentence(`${over} is ${state}`), own, named && `Except for ${named}.`].filter(Boolean);
  return lines.length ? lines.map((line) => h("p", null, line)) : NONE;
}

const why = (control) => [marginCall(control), control.reason, muted(` · ${control.by}, `, time(control.time))];

function stateButton(control, state, context) {
  const { verb } = STATES[state];
  const onclick = () => change(control, state, context);
  return h("button", { key: state, class: state, "aria-label": `${verb} ${targetName(control.target)}`, onclick }, verb);
}

function anyTarget(context) {
  const onsubmit = (event) => {
    event.preventDefault();
    const { scope, name } = Object.fromEntries(new FormData(event.target));
    // This form shows no control, so it may loosen none.
    change({ target: { scope, name: name.trim() }, state: "active" }, event.submitter.value, context);
  };
  return h("form", { class: "filters any-target", onsubmit },
    field("Another", select({ name: "scope" }, [["ticker", "ticker"], ["bot", "bot"]])),
    field("Name", h("input", { name: "name", required: true, pattern: ".*\\S.*", autocomplete: "off" })),
    h("div", { class: "row" },
      ["halted", "reducing"].map((state) => h("button", { class: state, value: state }, STATES[state].verb))),
  );
}

function effectOf(target, state, { accounts, controls }) {
  const after = inForce({ target, state }, controls, accounts);
  if (after.over) return sentence(`${after.over} is ${after.state}, so it stays ${after.state} until that is lifted`);
  const covered = accounts.filter((it) => target.scope !== "account" || it.name === target.name);
  return covered.some(mayShort) ? WITH_MARGIN[state] : STATES[state].effect;
}

function change(shown, state, context) {
  const { target } = shown;
  const { verb } = STATES[state];
  const route = target.scope === "all" ? "/v1/state" : path`/v1/${target.scope}s/${target.name}/state`;
  const seen = { state: shown.state, time: shown.time };
  const details = [
    state === "halted" && h("p", { class: "loss" }, NO_STOPS),
    shown.reason && facts([["Replaces", badge(shown.state)], ["Why", why(shown)]]),
  ];
  const about = { title: `${verb} ${targetName(target)}`, effect: effectOf(target, state, context), verb, tone: state, details };
  askWhy(about, async (reason) => {
    // The reply has the last word: a resumed account whose loss limit is reached comes back as reducing.
    const { warnings = [], ...control } = await send("PUT", route, { state, reason, seen });
    const outcome = `${targetName(control.target)} is ${warnings.length ? "set to " : ""}${control.state}`;
    return sentence(warnings.length ? `${outcome}, but ${warnings.join(", and ")}` : outcome);
  });
}

function changes(controls) {
  const columns = [
    ["Time", (it) => time(it.time), "tight"],
    ["Scope", (it) => targetName(it.target), "name"],
    ["State", (it) => badge(it.state), "tight"],
    ["By", (it) => it.by, "optional"],
    ["Reason", (it) => [marginCall(it), it.reason], "grow"],
  ];
  const none = empty("No changes yet", "Each halt and resume is kept, with who made it and why.");
  return table(columns, controls, { none });
}
