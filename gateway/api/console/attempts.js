// What the repair loop did before a decision: each call to a model, and what came of it.

import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { rawText } from "./raw.js";
import { brief } from "./verdicts.js";
import { badge, code, facts, muted, panel } from "./widgets.js";

export function attempts(loop) {
  if (!loop) return null;
  return panel({ title: "Repair loop", aside: loop.reason },
    facts([
      ["State", badge(loop.state)],
      ["Attempts", count(loop.attempts)],
      ["Calls", count(loop.calls)],
      ["HTTP requests", count(loop.http_requests)],
      ["Tokens", tokens(loop)],
      ["Took", seconds(loop)],
    ]),
    h("div", { class: "stack" }, loop.steps.map(step)),
  );
}

const tokens = ({ tokens: { prompt, completion } }) => `${count(prompt)} in, ${count(completion)} out`;

const seconds = (it) => `${it.seconds.toFixed(2)} s`;

function step(it, index) {
  const text = it.text || it.raw;
  return h("article", { class: "order", key: index },
    h("p", null, h("strong", null, `${index + 1}. ${it.step} `), badge(it.result),
      muted(` ${it.model} · ${seconds(it)} · ${plural(it.http_requests, "request")} · ${tokens(it)}`)),
    it.reason && h("p", null, it.code && [code(it.code), " "], it.reason),
    it.errors?.map((error) => h("p", { class: "loss" }, error)),
    it.verdicts?.map(brief),
    text && h("details", null, h("summary", null, "What the model wrote"), rawText(text, [])),
  );
}
