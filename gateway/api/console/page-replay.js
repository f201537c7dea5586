// What-if: stored decisions, run again under another policy. Nothing is written.

import { get, stream } from "./api.js";
import { h } from "./dom.js";
import { RANGE, period, rangePicker } from "./filters.js";
import { count, exact, moment, money, negated, plural, remainder, sentence, share } from "./format.js";
import { redraw } from "./live.js";
import { href, hrefWith, pick } from "./router.js";
import { isOperator } from "./session.js";
import { stated } from "./verdicts.js";
import { badge, code, empty, field, folded, heading, link, meter, muted, panel, profit, select, table, time } from "./widgets.js";

export const title = "What-if";

const MOST_CHANGES = 500;
const CHANGES_UNFOLDED = 20;
const ACCOUNTS_UNFOLDED = 3;
const MODES = [
  ["policy", "The policy in force, edited below"],
  ["config", "A configuration file, pasted below"],
  ["own", "Each decision's own policy"],
];

// Both outlive the page, so a look at one of the decisions loses neither the edits nor the result.
const draft = { mode: "policy", policy: null, config: "" };
let run = null;

const selection = (params) => JSON.stringify(pick(params, [...RANGE, "account"]));
const textOf = (inForce) => (draft.mode === "own" ? undefined : (draft[draft.mode] ?? inForce));

export async function load({ caller, params }) {
  // A result says nothing about another range or account.
  if (run && run.selection !== selection(params)) {
    run.stopper.abort();
    run = null;
  }
  return isOperator(caller) ? { policy: JSON.stringify(await get("/v1/policy"), null, 2) } : {};
}

export const isSettled = () => true;

export function view({ policy }, { caller, accounts, params }) {
  if (!isOperator(caller)) {
    return [heading(title), panel({}, empty("Replay is for operators", "Sign in with an operator's token."))];
  }
  const isEdited = run && (run.mode !== draft.mode || run.text !== textOf(policy));
  return [
    heading("What-if replay", rangePicker(params)),
    h("div", { class: "grid thirds top what-if" },
      panel({ title: "Policy" }, form(policy, accounts, params)),
      h("div", { class: "stack wide" }, run ? results(run, isEdited) : invitation()),
    ),
  ];
}

function form(inForce, accounts, params) {
  const text = textOf(inForce);
  const remember = (name) => (event) => {
    draft[name] = event.target.value;
    if (name === "mode" || run) redraw();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    replay(params, textOf(inForce));
    scrollTo(0, 0);
  };
  const editor = { key: draft.mode, name: "text", value: text, rows: 22, required: true, spellcheck: "false" };
  const names = new Set([...accounts.map(({ name }) => name), params.account].filter(Boolean));
  const scopes = [["", "all"], ...[...names].map((name) => [name, name])];
  const choose = (event) => location.assign(hrefWith({ account: event.target.value }));
  return h("form", { class: "stack", onsubmit },
    field("Replay under", select({ value: draft.mode, onchange: remember("mode") }, MODES)),
    field("Account", select({ value: params.account ?? "", onchange: choose }, scopes)),
    draft.mode === "own"
      ? h("p", { class: "muted" }, "Every verdict should come out as it did.")
      : field(draft.mode === "policy" ? "JSON" : "TOML", h("textarea", { ...editor, oninput: remember(draft.mode) })),
    h("div", { class: "row" },
      h("button", { class: "primary", disabled: run?.isRunning }, "Run replay"),
      run?.isRunning && h("button", { key: "stop", type: "button", onclick: () => run.stopper.abort() }, "Stop")),
  );
}

function requestBody(scope, text) {
  if (draft.mode !== "policy") return JSON.stringify({ ...scope, config: text });
  JSON.parse(text);
  // The text goes as typed: parsing and writing it again would pass its numbers through floats.
  return JSON.stringify({ ...scope, policy: null }).replace(/null}$/, () => `${text}}`);
}

async function replay(params, text) {
  const scope = { ...period(params), ...pick(params, ["account"]) };
  const asked = { selection: selection(params), scope, mode: draft.mode, text, began: Date.now() };
  const found = { turned: [], adjusted: [], progress: { done: 0, total: 0 } };
  const mine = (run = { ...asked, ...found, isRunning: true, stopper: new AbortController() });
  redraw();
  try {
    for await (const lines of stream("/v1/replay", requestBody({ ...scope, cap_apart: true }, text), mine.stopper.signal)) {
      for (const line of lines) take(mine, line);
      redraw();
    }
    if (!mine.summary) throw new Error("the replay ended early");
  } catch (error) {
    mine.error = mine.stopper.signal.aborted ? "it was stopped" : error.message;
  }
  mine.isRunning = false;
  redraw();
}

function take(into, line) {
  if (line.type === "error") throw new Error(line.detail);
  if (line.type === "progress") into.progress = line;
  if (line.type === "summary") into.summary = line;
  if (line.type !== "change") return;
  const changes = line.differs.includes("status") ? into.turned : into.adjusted;
  if (changes.length < MOST_CHANGES) changes.push(line);
}

function invitation() {
  return panel({}, empty("Try a limit on the past",
    "Change the policy and run it over the stored decisions in this range, with their own quotes and times. ",
    "You see which verdicts change, and what that does to equity. Nothing is written."));
}

function results({ isRunning, progress, error, summary, turned, adjusted, scope, began }, isEdited) {
  const covered = `${scope.account ?? "All accounts"}, ${scope.since ? moment(scope.since) : "the start"} – ${moment(scope.until ?? began)}`;
  const listed = (name, changes) => changes.length > 0 &&
    panel({ title: name, aside: changes.length === MOST_CHANGES && `The first ${MOST_CHANGES}` },
      folded(changes, changeTable, CHANGES_UNFOLDED));
  return [
    isEdited && h("p", { class: "banner pending" }, "The policy has been edited since this run. Run it again."),
    error && h("p", { class: "banner rejected", role: "alert" },
      h("strong", null, "The replay did not finish."), sentence(error)),
    isRunning && panel({ title: "Replaying", aside: share(progress.done, progress.total) },
      meter(progress.done / progress.total, "accent")),
    summary && panel({ title: "Result", aside: covered }, conclusion(summary), equities(summary.accounts)),
    isAllClear(summary) && panel({ title: "Verdicts that change" }, empty("No verdict changes")),
    listed("Verdicts that change", turned),
    listed("Same verdict, with another size or reason", adjusted),
  ];
}

/** Only if there were decisions, and every one of them was replayed. */
const isAllClear = (it) => it?.decisions > 0 && !it.left_out && !it.changed && !it.rule_changes;

function conclusion({ decisions, verdicts, changed, notes, left_out: leftOut = 0, rule_changes: byRule = 0 }) {
  const differing = changed + byRule;
  const replayed = `${plural(decisions, "decision")} replayed`;
  const [tone, headline, detail] =
    !decisions ? ["rejected", "Nothing was replayed.", leftOut ? `${plural(leftOut, "decision")} left out.` : "No decision lies in this range."]
    : leftOut ? ["rejected", `${plural(leftOut, "decision")} left out.`, `${replayed}, where ${count(differing)} of ${plural(verdicts, "verdict")} would change.`]
    : differing ? ["pending", `${count(differing)} of ${plural(verdicts, "verdict")} would change.`, `${replayed}.`]
    : ["admitted", "Every action comes out as it did.", `${replayed}.`];
  return [
    h("p", { class: `banner ${tone}`, role: "status" }, h("strong", null, headline), detail),
    notes.map((note) => h("p", { class: "caution" }, note)),
  ];
}

function equities(accounts) {
  const change = ({ equity_before: before, equity_after: after }) =>
    before && after && (remainder(after, [before]) ?? negated(remainder(before, [after]) ?? "0"));
  const columns = [
    ["Equity of", (it) => h("strong", null, it.account), "name"],
    ["Change", (it) => profit(change(it)), "number"],
    ["As it happened", (it) => money(it.equity_before), "number optional"],
    ["In the replay", (it) => money(it.equity_after), "number"],
  ];
  const largestFirst = accounts.toSorted((a, b) => Math.abs(change(b)) - Math.abs(change(a)));
  return folded(largestFirst, (some) => table(columns, some), ACCOUNTS_UNFOLDED);
}

function changeTable(changes) {
  const side = ({ status, code: why, quantity, side: way }) =>
    [badge(status), " ", why && code(why), quantity && muted(`${way ?? "×"} ${exact(quantity)}`)];
  const columns = [
    ["Time", (it) => link(href("decisions", {}, it.decision_id), time(it.time)), "tight"],
    ["Account", (it) => it.account, "optional"],
    ["Action", stated, "tight"],
    ["Was", (it) => side(it.before)],
    ["Would be", (it) => [side(it.after), it.rule_changed && muted(" (a rule changed)")]],
  ];
  return table(columns, changes, { opens: true });
}
