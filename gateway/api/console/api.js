// The gateway's HTTP API. The token lasts as long as the tab, and travels only in the Authorization header.

const TOKEN = "ordergate.token";
const PATIENCE_MS = 10_000;

/** An RFC 9457 problem. The status is 0 when the gateway did not answer. */
export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (secret) => sessionStorage.setItem(TOKEN, secret),
  // With it goes all that the tab kept for this person, such as Say's conversations.
  forget: () => sessionStorage.clear(),
};

/** A template tag that escapes each value as one segment of a path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** `?a=1`, without the parameters that are empty. */
export function queryString(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const get = (route, params = {}) => send("GET", route + queryString(params));

export async function send(method, route, body, patience = PATIENCE_MS) {
  const response = await request(method, route, body && JSON.stringify(body), AbortSignal.timeout(patience));
  return response.json().catch(unanswered);
}

/** Posts text as it was typed. A 422 is an answer too: the text was refused. */
export async function submit(route, text) {
  const response = await request("POST", route, text, AbortSignal.timeout(PATIENCE_MS), 422);
  return response.json().catch(unanswered);
}

/** For a part of a page that the caller's role may not reach: null instead of a 403. */
export function ifAllowed(reply) {
  return reply.catch((error) => (error.status === 403 ? null : Promise.reject(error)));
}

/** Posts JSON text, and yields the lines of an NDJSON reply, a batch at a time. */
export async function* stream(route, json, signal) {
  const response = await request("POST", route, json, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(unanswered);
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    yield lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}

async function request(method, route, body, signal, alsoAnswers) {
  // The browser resolves these, which would turn /v1/bots/../state into a halt of all trading.
  const dots = route.split("?")[0].split("/").find((it) => it === "." || it === "..");
  if (dots) throw new ApiError(404, `nothing can be called "${dots}"`);
  const headers = {};
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  if (body) headers["Content-Type"] = "application/json";
  // Relative to the page, so that a proxy can serve the gateway under a prefix.
  const response = await fetch(`.${route}`, { method, headers, body, signal }).catch(unanswered);
  if (response.ok || response.status === alsoAnswers) return response;
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `the gateway answered ${response.status}`);
}

function unanswered() {
  throw new ApiError(0, "the gateway did not answer");
}
