// For a page that shows one account at a time.

import { h } from "./dom.js";
import { currentRoute, hrefWith } from "./router.js";
import { empty, link, panel } from "./widgets.js";

/** The one in the URL, or with none there the first. Never another in place of a mistyped one. */
export const chosenAccount = ({ accounts, params }) => accounts.find((it) => !params.account || it.name === params.account);

/** Of an account, or of its portfolio. */
export const mayShort = ({ kind }) => kind !== "cash";

/** In place of a page for which `chosenAccount` found none. */
export function noAccounts() {
  const { account } = currentRoute().params;
  if (!account) return panel({}, empty("No accounts", "Add one under [accounts]."));
  return panel({}, empty(`There is no account ${account}`, link(hrefWith({ account: null }), "Show the accounts that there are")));
}

export function accountTabs(accounts, chosen) {
  const tab = ({ name }) => h("a", { href: hrefWith({ account: name }), "aria-current": name === chosen && "true" }, name);
  return h("nav", { class: "segments", "aria-label": "Account" }, accounts.map(tab));
}
