// What stands around every page: navigation, the state of the connection, and the halts in force.

import { token } from "./api.js";
import { byUrgency, inForce } from "./controls.js";
import { h, patch } from "./dom.js";
import { CHECK_ACCOUNT, carried } from "./filters.js";
import { count, moment, second, sentence } from "./format.js";
import { redraw } from "./live.js";
import { href, hrefWith } from "./router.js";
import { signOut } from "./session.js";
import { badge, link, marginCall, muted, targetName } from "./widgets.js";

const THEME = "ordergate.theme";
const MOST_BANNERS = 3;
const MOST_ACCOUNTS_OFFERED = 8;
const STALE_MS = 5000;
const root = document.documentElement;

root.dataset.theme = localStorage.getItem(THEME) ?? "";

/** `heldSince` is the time of the page's data, while its updates are held back. */
export function drawShell(pages, state, heldSince) {
  const { caller, controls = [] } = state.context;
  // A banner must show at once. While the page is held it lies over it, and does not push it down.
  const top = document.getElementById("top");
  top.style.height = heldSince ? `${top.getBoundingClientRect().height}px` : "";
  root.classList.toggle("lost", Boolean(state.isLost));
  patch(document.getElementById("header"),
    h("button", { class: "skip", onclick: () => document.getElementById("page").focus() }, "Skip to the page"),
    h("a", { class: "brand", href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "ordergate"),
    caller && navigation(pages, state.context),
    h("div", { class: "tools" },
      connection(state, Boolean(heldSince)),
      caller?.name && h("span", { class: "muted" }, `${caller.name} · ${caller.role}`),
      caller && token.get() && h("button", { class: "quiet", key: "out", onclick: signOut }, "Sign out"),
      h("button", { class: "quiet", onclick: switchTheme }, isDark() ? "Light" : "Dark"),
    ),
  );
  patch(document.getElementById("banners"), state.isLost && lostBanner(state), haltBanners(controls), accountBanner(state.context));
  patch(document.getElementById("paused"), heldSince && state.time - heldSince > STALE_MS &&
    h("p", { class: "pending" }, `This page is as of ${second(heldSince)}. It stays still while you point at it or select from it.`));
}

function navigation(pages, { page: current, params, accounts = [] }) {
  const waiting = accounts.reduce((sum, account) => sum + account.open_questions, 0);
  return h("nav", { "aria-label": "Pages" },
    [...pages].map(([name, { title }]) =>
      h("a", { href: href(name, carried(params)), "aria-current": name === current && "page" },
        title,
        name === "control" && waiting > 0 && h("span", { class: "pill", title: "Open questions" }, waiting),
      ),
    ),
  );
}

function connection({ isLost, error, time }, isPaused) {
  if (isLost) return h("span", { class: "connection rejected" }, "Offline");
  if (error) return null;
  if (isPaused) return h("span", { class: "connection pending" }, "Paused while in use");
  return h("span", { class: "connection admitted" }, `Live ${second(time)}`);
}

function lostBanner({ error, time }) {
  return h("p", { class: "banner rejected", key: "lost" },
    h("strong", null, "Lost the gateway."),
    `${sentence(error.message)} ${time ? `This is how things stood at ${moment(time)}. ` : ""}Trying again.`,
  );
}

function haltBanners(controls) {
  const sorted = controls.toSorted(byUrgency);
  const rest = Map.groupBy(sorted.slice(MOST_BANNERS), (it) => inForce(it, controls).state);
  const counts = [...rest].map(([state, some]) => `${count(some.length)} more ${state}`);
  return [
    sorted.slice(0, MOST_BANNERS).map((it) => haltBanner(it, inForce(it, controls).state)),
    rest.size > 0 && h("a", { class: `banner ${[...rest.keys()][0]}`, href: href("control") }, `And ${counts.join(", ")}.`),
  ];
}

function haltBanner({ target, state: own, by, reason, time, tripped }, state) {
  return h("a", { class: `banner ${state}`, href: href("control") },
    badge(state), h("strong", null, targetName(target)), own !== state && muted(`then ${own}, once all trading resumes:`),
    marginCall({ tripped }), `${reason} · ${by}, ${moment(time)}`);
}

/** Not an error, since the decisions of an account that has been removed can still be listed. */
function accountBanner({ accounts, params: { account } = {} }) {
  if (!accounts || !account || account === CHECK_ACCOUNT || accounts.some((it) => it.name === account)) return null;
  return h("p", { class: "banner pending", key: "account" },
    h("strong", null, `There is no account ${account}.`),
    accounts.length > 0 && "Choose from:",
    accounts.slice(0, MOST_ACCOUNTS_OFFERED).map(({ name }) => link(hrefWith({ account: name }), name)),
  );
}

function isDark() {
  return root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

function switchTheme() {
  root.dataset.theme = isDark() ? "light" : "dark";
  localStorage.setItem(THEME, root.dataset.theme);
  redraw();
}
