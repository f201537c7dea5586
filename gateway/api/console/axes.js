// The frame of a chart. Positions are percentages, so a chart fits any width and its text is never stretched.

import { h, svg } from "./dom.js";
import { count, day, minute, second } from "./format.js";

const DAY = 86_400;
const TIME_STEPS = [1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, DAY, 2 * DAY, 5 * DAY];
const MOST_TIME_TICKS = 8;
const MOVES = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" };

export const percent = (value) => `${value.toFixed(3)}%`;

/** Round ticks that cover `low` to `high`, at least `finest` apart, and `at(value)` from the top. */
export function valueScale(low, high, finest) {
  const rough = Math.max((high - low) / 5, finest);
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
  const first = Math.floor(low / step);
  const steps = Math.max(1, Math.ceil(high / step) - first);
  const ticks = Array.from({ length: steps + 1 }, (_, index) => (first + index) * step);
  return { ticks, at: (value) => 100 - (100 * (value - ticks[0])) / (steps * step) };
}

/** Ticks at round local times, and `at(milliseconds)` from the left. */
export function timeScale(start, end) {
  const rough = (end - start) / 1000 / MOST_TIME_TICKS;
  const seconds = TIME_STEPS.find((it) => it >= rough) ?? Math.ceil(rough / DAY) * DAY;
  const [step, zone] = [seconds * 1000, new Date(end).getTimezoneOffset() * 60_000];
  const ticks = [];
  for (let tick = Math.ceil((start - zone) / step) * step + zone; tick <= end; tick += step) ticks.push(tick);
  const label = (tick) => (seconds < 60 ? second : (tick - zone) % (DAY * 1000) ? minute : day)(tick);
  return { ticks, label, at: (time) => (100 * (time - start)) / (end - start) };
}

/** `slots` are the marks that take the pointer and the focus. Tab reaches the last, and the arrow keys the rest. */
export function frame({ label, x, y, drawing, slots, unit = "" }) {
  const level = (tick) => percent(y.at(tick));
  const labelOf = (tick) => count(tick) + unit;
  const longest = y.ticks.map(labelOf).reduce((a, b) => (b.length > a.length ? b : a));
  return h("figure", { class: "chart" },
    h("span", { "aria-hidden": "true" }, longest),
    h("div", null, svg("svg", { role: "group", "aria-label": label },
      svg("g", { class: "axes", "aria-hidden": "true" },
        y.ticks.map((tick) => [
          svg("line", { x2: "100%", y1: level(tick), y2: level(tick) }),
          svg("text", { class: "y", x: -8, y: level(tick) }, labelOf(tick)),
        ]),
        x.ticks.map((tick) => svg("text", { class: "x", x: percent(x.at(tick)), y: "100%", dy: 18 }, x.label(tick))),
      ),
      svg("g", { "aria-hidden": "true" }, drawing),
      svg("g", { onkeydown: moveFocus }, slots),
    )),
  );
}

/** One column of a chart, whose `lines` are both its tooltip and its text alternative. */
export function slot({ key, left, width, lines, href, isLast }, ...marks) {
  const props = { key, href, class: "slot", tabindex: isLast ? 0 : -1, role: !href && "img" };
  return svg(href ? "a" : "g", { ...props, "data-tip": lines.join("\n"), "aria-label": lines.join(", ") },
    svg("rect", { class: "target", x: percent(left), width: percent(width), height: "100%" }),
    marks,
  );
}

function moveFocus(event) {
  if (!(event.key in MOVES) || event.altKey) return;
  event.preventDefault();
  event.target[MOVES[event.key]]?.focus();
}
