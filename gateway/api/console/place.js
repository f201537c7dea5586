// Where a view opens: at its top, at the top of a new page of results, or where the viewer left it.

import { href } from "./router.js";

const MOST_PLACES = 100;
const places = new Map();

history.scrollRestoration = "manual";

const keyOf = ({ page, params, id }) => href(page, params, id);
const rowLinks = () => [...document.querySelectorAll(".stream td:first-child a")];
const topOf = (element) => element.getBoundingClientRect().top;

/** Notes the row in view too, since new rows may have pushed it down by the time that the viewer is back. */
export function leave(route) {
  const row = scrollY > 0 ? rowLinks().find((it) => topOf(it) >= 0) : undefined;
  places.delete(keyOf(route));
  places.set(keyOf(route), { y: scrollY, row: row?.hash, top: row && topOf(row) });
  if (places.size > MOST_PLACES) places.delete(places.keys().next().value);
}

export function arrive(route, from) {
  const isBack = history.state?.seen || (from?.id && (route.id ? from.params.figure === route.id : from.page === route.page));
  const place = isBack && places.get(keyOf(route));
  history.replaceState({ seen: true }, "");
  if (place) {
    const row = rowLinks().find((it) => it.hash === place.row);
    scrollTo(0, row ? scrollY + topOf(row) - place.top : place.y);
  } else if (from?.page !== route.page || from.id !== route.id) {
    scrollTo(0, 0);
  } else if (from.params.before !== route.params.before) {
    const list = document.querySelector(".pager")?.closest(".panel");
    if (list && topOf(list) < 0) list.scrollIntoView();
  }
}
