// Who is signed in, and which buttons that earns. The gateway decides what is allowed; this only spares a 403.

import { token } from "./api.js";
import { h } from "./dom.js";
import { refresh } from "./live.js";
import { field } from "./widgets.js";

export const isOperator = (caller) => caller.role === "operator";

export const mayTrade = (caller) => isOperator(caller) || caller.role === "bot";

const SIGN_OFFS = ["review_above_notional", "repaired_full_exit"];

export const mayAnswer = (caller, code) => (SIGN_OFFS.includes(code) ? isOperator(caller) : mayTrade(caller));

/** A bot can only tighten, and only its accounts and itself. */
export function maySet(caller, { scope, name }, from, to) {
  const isOwn = scope === "account" || (scope === "bot" && name === caller.name);
  const tightens = to === "halted" || (to === "reducing" && from === "active");
  return isOperator(caller) || (caller.role === "bot" && isOwn && tightens);
}

// A reload leaves nothing in memory that the next person may not see.
export function signOut() {
  token.forget();
  location.reload();
}

export function signInForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(event.target.elements.token.value.trim());
    event.target.reset();
    refresh();
  };
  const input = { name: "token", type: "password", required: true, autofocus: true, autocomplete: "off" };
  return h("form", { class: "panel sign-in stack", key: "sign-in", onsubmit },
    h("h1", null, "Sign in"),
    h("p", { class: "muted" }, "This gateway needs a token. ", h("code", null, "ordergate token"), " makes one. ",
      "It is kept until this tab closes."),
    field("Token", h("input", { ...input, pattern: "\\s*[!-~]+\\s*" })),
    token.get() && h("p", { class: "loss", role: "alert" }, "The gateway does not know that token."),
    h("button", { class: "primary" }, "Sign in"),
  );
}
