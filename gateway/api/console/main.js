// Starts the console. A page is a module with `title`, `load(context)` and `view(data, context)`, and optionally
// `isSettled(data)`, which ends its polling, and `opened()`. The context is the route, the caller, its accounts and
// the controls in force.

import { ApiError, get } from "./api.js";
import { h, patch } from "./dom.js";
import { sentence } from "./format.js";
import { keepLive } from "./live.js";
import * as checks from "./page-checks.js";
import * as control from "./page-control.js";
import * as decisions from "./page-decisions.js";
import * as overview from "./page-overview.js";
import * as portfolio from "./page-portfolio.js";
import * as record from "./page-record.js";
import * as replay from "./page-replay.js";
import * as say from "./page-say.js";
import * as scorecard from "./page-scorecard.js";
import * as strategies from "./page-strategies.js";
import { arrive, leave } from "./place.js";
import { currentRoute } from "./router.js";
import * as scored from "./scorecard-list.js";
import { signInForm } from "./session.js";
import { drawShell } from "./shell.js";
import { followTooltips } from "./tooltip.js";
import { empty, panel } from "./widgets.js";

const PAGES = new Map(Object.entries({ overview, decisions, checks, scorecard, portfolio, strategies, control, say, replay }));
const DETAILS = new Map(Object.entries({ decisions: record, checks: record, scorecard: scored }));

const main = document.getElementById("page");
let shown = {};

async function load(isPoll) {
  const route = currentRoute();
  const page = (route.id && DETAILS.get(route.page)) || PAGES.get(route.page);
  const state = { hash: location.hash, place: `${route.page}/${route.id}`, page, context: { ...route } };
  try {
    state.context.caller = await get("/v1/whoami");
    const [{ accounts }, { controls }] = await Promise.all([get("/v1/accounts"), get("/v1/state")]);
    Object.assign(state.context, { accounts, controls });
    if (!page) throw new ApiError(404, "the console has no such page");
    const isSettled = isPoll && shown.data && shown.hash === state.hash && page.isSettled?.(shown.data);
    return { ...state, data: isSettled ? shown.data : await page.load(state.context), time: Date.now() };
  } catch (error) {
    if (!(error instanceof ApiError)) reportError(error);
    const isLost = error.status === 0 || error.status >= 500;
    // What was last seen stays up, under a banner that gives its age.
    if (isLost && shown.hash === state.hash) return { ...shown, error, isLost };
    return { ...state, error, isLost };
  }
}

function draw(state = shown, paused = false) {
  const isHeld = paused && state.data && shown.data && state.hash === shown.hash;
  drawShell(PAGES, state, isHeld && shown.time);
  if (isHeld) return;
  const hasMoved = state.place !== shown.place;
  const [from, isNewView] = [shown.context, state.hash !== shown.hash];
  if (from && isNewView) leave(from);
  shown = state;
  document.title = `${state.page?.title ?? "Not found"} · ordergate`;
  patch(main, h("div", { class: "stack", key: state.place }, content(state)));
  if (isNewView) arrive(state.context, from);
  if (!hasMoved) return;
  if (from) main.focus({ preventScroll: true });
  if (state.data) state.page.opened?.();
}

function content({ page, data, context, error }) {
  if (data) return page.view(data, context);
  if (error.status === 401) return signInForm();
  return panel({}, empty("This page cannot be shown", sentence(error.message)));
}

followTooltips();
keepLive(load, draw);
