// The state that is in force on a scope, which a wider control can make stricter than its own.

const STATES = ["active", "reducing", "halted"];
const SCOPES = ["all", "account", "bot", "ticker"];

const rank = ({ state }) => STATES.indexOf(state);
const isOverall = ({ target }) => target.scope === "all";

/** The control on all trading first, then the strictest, then the widest. */
export const byUrgency = (a, b) =>
  isOverall(b) - isOverall(a) || rank(b) - rank(a) || SCOPES.indexOf(a.target.scope) - SCOPES.indexOf(b.target.scope);

/** `over` names what is stricter than `own`, if anything is. A bot or a ticker is also bound by what binds all `accounts`. */
export function inForce(own, controls, accounts = []) {
  const { scope } = own.target;
  const stateOf = (scope, name) => controls.find(({ target }) => target.scope === scope && target.name === name)?.state ?? "active";
  const [loosest] = accounts.map(({ name }) => ({ state: stateOf("account", name), over: "every account" })).sort((a, b) => rank(a) - rank(b));
  const wider = [scope !== "all" && { state: stateOf("all", ""), over: "all trading" }, ["bot", "ticker"].includes(scope) && loosest];
  return wider.filter(Boolean).reduce((strictest, it) => (rank(it) > rank(strictest) ? it : strictest), { state: own.state });
}

/** The controls in other scopes that are stricter than `state`, and so bind a part of what `target` trades. */
export const exceptions = (target, state, controls) =>
  controls.filter((it) => !isOverall(it) && it.target.scope !== target.scope && rank(it) > rank({ state })).toSorted(byUrgency);

/** The strictest control on an order, given its `account`, `bot` and `ticker`. */
export const controlOver = (order, controls) =>
  controls.filter((it) => isOverall(it) || order[it.target.scope] === it.target.name).sort((a, b) => rank(b) - rank(a))[0];
