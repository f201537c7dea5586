// Strategies: all of them and a form for a new one, or one of them with its backtest.

import { ask, failure } from "./actions.js";
import { ApiError, get, path, queryString, send, submit } from "./api.js";
import { backtest } from "./backtest.js";
import { controlOver } from "./controls.js";
import { h } from "./dom.js";
import { count, exact, fullMinute } from "./format.js";
import { redraw, refresh } from "./live.js";
import { href } from "./router.js";
import { isOperator, mayTrade } from "./session.js";
import { badge, code, empty, facts, field, heading, link, muted, panel, select, targetName, time } from "./widgets.js";

export const title = "Strategies";

const STATES = ["active", "draft", "stopped"];
const BARRED = { halted: "cannot trade", reducing: "can only close" };
const EXAMPLE = `{"name": "rsi-55", "ticker": "SPY", "timeframe": "5m",
 "direction": "long",
 "entry": {"left": "rsi(14)", "op": "crosses_above", "right": 55},
 "exit": {"left": "rsi(14)", "op": "<", "right": 45},
 "size": {"risk_pct": 1}, "stop_loss": "1.2%"}`;

// It outlives the page, so a look at a backtest loses neither the text nor its findings.
const pasted = { account: null, text: "", verdict: null, error: null, isBusy: false };

export async function load({ id }) {
  const { strategies } = await get("/v1/strategies");
  if (id && !strategies.some((it) => it.id === id)) throw new ApiError(404, "there is no such strategy");
  return { strategies: strategies.toSorted((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state)) };
}

export function view({ strategies }, context) {
  const chosen = strategies.find((it) => it.id === context.id);
  if (chosen) {
    const back = h("a", { class: "button", href: href("strategies") }, "Back to strategies");
    return [heading("Strategy", back), card(chosen, strategies, context), backtest(chosen)];
  }
  const list = h("div", { class: "stack wide" },
    strategies.map((it) => card(it, strategies, context)),
    !strategies.length && panel({}, empty("No strategies", "A new one is a draft until an operator activates it.")));
  const mayAdd = mayTrade(context.caller) && context.accounts.length > 0;
  return [heading(title), mayAdd ? h("div", { class: "grid thirds top" }, list, newStrategy(context.accounts)) : list];
}

function card(it, all, { id: opened, caller, accounts, controls }) {
  const { id, account, state, strategy: { name, ticker }, bars } = it;
  const control = state === "active" && controlOver({ account, bot: name, ticker }, controls);
  const executor = accounts.find((each) => each.name === account)?.executor;
  return h("article", { class: "panel stack strategy", key: id, "aria-label": `${name}, ${state}` },
    h("header", null, h("h2", null, name, " ", badge(state)), muted(`${it.by}, `, time(it.time))),
    control && h("p", { class: "loss" }, `It ${BARRED[control.state]} while ${targetName(control.target)} is ${control.state}.`),
    readBack(it.text),
    facts([
      ["Account", [link(href("portfolio", { account }), account), muted(` · ${executor}`)]],
      ["Holds", holding(it) ?? "nothing"],
      ["Stored bars", bars ? `${count(bars.count)}, from ${fullMinute(bars.first)} to ${fullMinute(bars.last)}` : "none"],
      ["Id", opened && code(id)],
    ]),
    warnings(it),
    h("div", { class: "row" },
      !opened && h("a", { class: "button", key: "test", href: href("strategies", {}, id) }, "Backtest"),
      h("a", { class: "button", href: href("decisions", { range: "30d", account, bot: name }) }, "Decisions"),
      isOperator(caller) && (state === "active"
        ? h("button", { class: "halted", key: "stop", onclick: () => stop(it, executor) }, "Stop")
        : h("button", { class: "active", key: "start", onclick: () => activate(it, all, executor) }, "Activate"))),
  );
}

const readBack = (text) => h("p", { class: "note reply" }, text);

const warnings = (it) => it.warnings.map((warning) => h("p", { class: "note caution" }, warning));

const holding = ({ held, strategy }) => (/[1-9]/.test(held) ? `${strategy.direction} ${exact(held)} ${strategy.ticker}` : null);

const venue = (account, executor) =>
  executor === "paper" ? `${account}, which trades on paper` : `${account}, whose orders go to a broker: ${executor}`;

function activate(it, all, executor) {
  const { id, account, strategy: { name } } = it;
  const versions = all.filter((each) => each.account === account && each.strategy.name === name);
  const replaced = versions.find((each) => each.state === "active");
  const details = [
    facts([
      ["Account", h("strong", { class: executor !== "paper" && "loss" }, venue(account, executor))],
      ["Takes over", versions.map(holding).find(Boolean)],
    ]),
    readBack(it.text),
    warnings(it),
    replaced
      ? h("div", { class: "caution" }, h("strong", null, "It replaces this version, which stops:"), readBack(replaced.text))
      : muted("It replaces no active version."),
  ];
  const effect = "From the next bar on it places orders without asking, within the account's limits.";
  ask({ title: `Activate ${name}`, effect, verb: "Activate", tone: "active", details }, async () => {
    await send("POST", path`/v1/strategies/${id}/activate` + queryString({ seen_active: replaced?.id ?? "none" }));
    return `${name} is active on ${account}.`;
  });
}

function stop(it, executor) {
  const { id, account, strategy: { name } } = it;
  const effect = "It gives no more signals, not even to exit, and its working entries are cancelled. " +
    "Any position stays open, and any stop or target on it stays in force.";
  const details = facts([["Account", venue(account, executor)], ["Holds", holding(it) ?? "nothing"]]);
  ask({ title: `Stop ${name}`, effect, verb: "Stop", tone: "halted", details }, async () => {
    const left = holding(await send("DELETE", path`/v1/strategies/${id}`));
    return `${name} is stopped${left ? `, and its ${left} stays open` : ""}.`;
  });
}

function newStrategy(accounts) {
  const remember = (name) => (event) => void (pasted[name] = event.target.value);
  const onsubmit = (event) => {
    event.preventDefault();
    if (!pasted.isBusy) add(event.target.elements.account.value, pasted.text);
  };
  const choices = accounts.map(({ name, executor }) => [name, `${name} (${executor})`]);
  const editor = { value: pasted.text, placeholder: EXAMPLE, rows: 10, required: true, spellcheck: "false" };
  return panel({ title: "New strategy" },
    h("form", { class: "stack", onsubmit },
      field("Account", select({ name: "account", value: pasted.account ?? choices[0][0], onchange: remember("account") }, choices)),
      field("As a model or a person wrote it", h("textarea", { ...editor, oninput: remember("text") })),
      h("div", { class: "row" }, h("button", { class: "primary", "aria-disabled": pasted.isBusy && "true" }, "Add as a draft")),
      pasted.error && h("p", { class: "loss", role: "alert" }, pasted.error),
      pasted.verdict && findings(pasted.verdict)));
}

async function add(account, text) {
  Object.assign(pasted, { isBusy: true, verdict: null, error: null });
  redraw();
  try {
    pasted.verdict = await submit(path`/v1/accounts/${account}/strategies`, text);
  } catch (error) {
    pasted.error = failure(error);
  }
  pasted.isBusy = false;
  refresh();
}

function findings({ status, id, findings: found }) {
  return h("div", { class: "stack", role: "status" },
    h("p", null, badge(status), " ", id ? link(href("strategies", {}, id), "Open it") : "Nothing was kept. Edit it, and add it again."),
    found.map((it) => h("p", { class: "note" }, badge(it.disposition), " ", code(it.code), " ", it.message)));
}
