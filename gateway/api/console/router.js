// The URL holds all that a view depends on, as `#/page/id?range=1h&bot=name`, so any view can be shared.

import { queryString } from "./api.js";

export function currentRoute() {
  const [, page, id, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/);
  return { page: page || "overview", id: decoded(id), params: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(page, params = {}, id = "") {
  return `#/${page}${id && `/${encodeURIComponent(id)}`}${queryString(params)}`;
}

/** The present view with some parameters changed, from its first page of results. The figure that opened it no longer holds. */
export function hrefWith(changes) {
  const { page, id, params } = currentRoute();
  return href(page, { ...params, before: null, newer: null, total: null, ...changes }, id);
}

export function pick(params, names) {
  return Object.fromEntries(names.filter((name) => params[name]).map((name) => [name, params[name]]));
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
