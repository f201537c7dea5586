// A response exactly as it arrived, with each action marked in the colour of its verdict.

import { h } from "./dom.js";
import { splitAtUnseen } from "./unseen.js";

/** `faults` are the spans that a refusal is about. A verdict has its own. */
export function rawText(raw, verdicts, faults = []) {
  // Spans count code points, and a JavaScript string is indexed by UTF-16 units.
  const points = Array.from(raw);
  const text = (start, end) => withUnseenMarked(points.slice(start, end).join(""));
  const atFault = (spans = []) => spans.map((span) => ({ span }));
  const value = ({ name, span }) => h("b", name ? { title: name } : { class: "fault", title: "At fault" }, text(...span));
  const action = ({ index, status, standing = status, span, fields, faults }) =>
    h("mark", { class: standing, id: `action-${index}`, "data-number": index, tabindex: -1 },
      weave(span, [...atFault(faults), ...fields], text, value));
  const refused = ({ span }) => h("mark", { class: "refused fault" }, text(...span));
  return h("pre", { class: "raw", tabindex: 0 },
    faults.length ? weave([0, points.length], atFault(faults), text, refused) : weave([0, points.length], verdicts, text, action));
}

export const showAction = (index) => document.getElementById(`action-${index}`)?.focus();

/** The text from `start` to `end`, with `mark(part)` in place of each part's span. One that overlaps is passed over. */
function weave([start, end], parts, text, mark) {
  const woven = [];
  for (const part of parts.filter((it) => it.span).sort((a, b) => a.span[0] - b.span[0])) {
    if (part.span[0] < start || part.span[1] > end) continue;
    woven.push(text(start, part.span[0]), mark(part));
    start = part.span[1];
  }
  return [woven, text(start, end)];
}

function withUnseenMarked(text) {
  return splitAtUnseen(text).map((piece, index) => (index % 2 ? h("span", { class: "unseen" }, piece) : piece));
}
