// What-if: stored decisions, run again under another policy. Nothing is written.

import { get, stream } from "./api.js";
import { h } from "./dom.js";
import { period, rangePicker } from "./filters.js";
import { count, exact, money, sentence, share } from "./format.js";
import { redraw } from "./live.js";
import { href } from "./router.js";
import { isOperator } from "./session.js";
import { stated } from "./verdicts.js";
import { badge, code, empty, field, heading, link, meter, muted, panel, select, table, tile, time } from "./widgets.js";

export const title = "What-if";

const MOST_CHANGES = 500;
const MODES = [
  ["policy", "The policy in force, edited below"],
  ["config", "A configuration file, pasted below"],
  ["own", "Each decision's own policy"],
];

// Both outlive the page, so a look at one of the decisions loses neither the edits nor the result.
const draft = { mode: "policy", account: "", policy: null, config: "" };
let run = null;

export async function load({ caller }) {
  return isOperator(caller) ? { policy: JSON.stringify(await get("/v1/policy"), null, 2) } : {};
}

export const isSettled = () => true;

export function view({ policy }, { caller, accounts, params }) {
  if (!isOperator(caller)) {
    return [heading(title), panel({}, empty("Replay is for operators", "Sign in with an operator's token."))];
  }
  return [
    heading("What-if replay", rangePicker(params)),
    h("div", { class: "grid thirds top" },
      panel({ title: "Policy" }, form(policy, accounts, params)),
      h("div", { class: "stack wide" }, run ? results(run) : invitation()),
    ),
  ];
}

function form(inForce, accounts, params) {
  const text = draft[draft.mode] ?? inForce;
  const remember = (name) => (event) => {
    draft[name] = event.target.value;
    if (name === "mode") redraw();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    replay({ ...period(params), account: draft.account || undefined }, event.target.elements.text?.value);
  };
  const editor = { key: draft.mode, name: "text", value: text, rows: 22, required: true, spellcheck: "false" };
  const scopes = [["", "all"], ...accounts.map(({ name }) => [name, name])];
  return h("form", { class: "stack", onsubmit },
    field("Replay under", select({ value: draft.mode, onchange: remember("mode") }, MODES)),
    field("Account", select({ value: draft.account, onchange: remember("account") }, scopes)),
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

async function replay(scope, text) {
  run = { isRunning: true, stopper: new AbortController(), changes: [], progress: { done: 0, total: 0 } };
  redraw();
  try {
    for await (const lines of stream("/v1/replay", requestBody(scope, text), run.stopper.signal)) {
      for (const line of lines) take(line);
      redraw();
    }
    if (!run.summary) throw new Error("the replay ended early");
  } catch (error) {
    run.error = run.stopper.signal.aborted ? "it was stopped" : error.message;
  }
  run.isRunning = false;
  redraw();
}

function take(line) {
  if (line.type === "error") throw new Error(line.detail);
  if (line.type === "progress") run.progress = line;
  if (line.type === "summary") run.summary = line;
  if (line.type === "change" && run.changes.length < MOST_CHANGES) run.changes.push(line);
}

function invitation() {
  return panel({}, empty("Try a limit on the past",
    "Change the policy and run it over the stored decisions in this range, with their own quotes and times. ",
    "You see which verdicts change, and what that does to equity. Nothing is written."));
}

function results({ isRunning, progress, error, summary, changes }) {
  const none = summary && empty("No verdict changes", "Every action comes out as it did.");
  const aside = changes.length === MOST_CHANGES && `The first ${MOST_CHANGES}`;
  return [
    error && h("p", { class: "banner rejected", role: "alert" },
      h("strong", null, "The replay did not finish."), sentence(error)),
    isRunning && panel({ title: "Replaying", aside: share(progress.done, progress.total) },
      meter(progress.done / progress.total, "accent")),
    summary && outcome(summary),
    (summary || changes.length > 0) && panel({ title: "Verdicts that change", aside }, changeTable(changes, none)),
  ];
}

function outcome({ decisions, verdicts, changed, accounts, notes }) {
  const columns = [
    ["Account", (it) => h("strong", null, it.account)],
    ["As it happened", (it) => money(it.equity_before), "number"],
    ["In the replay", (it) => money(it.equity_after), "number"],
  ];
  return [
    h("div", { class: "tiles" },
      tile({ label: "Decisions", value: count(decisions), note: "replayed" }),
      tile({ label: "Verdicts", value: count(verdicts), note: "compared" }),
      tile({ label: "Changed", value: count(changed), note: "verdicts", tone: changed ? "pending" : "admitted" })),
    notes.map((note) => h("p", { class: "banner pending" }, sentence(note))),
    accounts.length > 0 && panel({ title: "Equity" }, table(columns, accounts)),
  ];
}

function changeTable(changes, none) {
  const side = ({ status, code: why, quantity, side: way }) =>
    [badge(status), " ", why && code(why), quantity && muted(`${way ?? "×"} ${exact(quantity)}`)];
  const columns = [
    ["Time", (it) => link(href("decisions", {}, it.decision_id), time(it.time)), "tight"],
    ["Account", (it) => it.account, "optional"],
    ["Action", stated, "tight"],
    ["Was", (it) => side(it.before)],
    ["Would be", (it) => [side(it.after), it.rule_changed && muted(" (a rule changed)")]],
  ];
  return table(columns, changes, { opens: true, none });
}
