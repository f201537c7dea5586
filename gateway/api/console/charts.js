// Charts over time. Only here does an amount become a float, and only for geometry.

import { frame, percent, slot, timeScale, valueScale } from "./axes.js";
import { h, svg } from "./dom.js";
import { count, minute, moment, second } from "./format.js";

const BAR_FILL = 0.74;
const MOST_SLOTS = 120;

export const legend = (kinds) => h("span", { class: "legend" }, kinds.map((kind) => h("span", { class: kind }, kind)));

/** `series` holds a `time` and a count for each of `kinds`, which stack from the bottom. `link` takes a bar's range. */
export function stackedBars({ label, series, kinds, step, link }) {
  const width = step * 1000;
  const starts = series.map((point) => Date.parse(point.time));
  const x = timeScale(starts[0], starts.at(-1) + width);
  const total = (point) => kinds.reduce((sum, kind) => sum + point[kind], 0);
  const y = valueScale(0, Math.max(...series.map(total)), 1);
  const clock = step < 60 ? second : minute;

  const bar = (point, index) => {
    const [start, end] = [starts[index], starts[index] + width];
    const [left, room] = [x.at(start), x.at(end) - x.at(start)];
    const across = { x: percent(left + (room * (1 - BAR_FILL)) / 2), width: percent(room * BAR_FILL) };
    let stacked = 0;
    const parts = kinds.map((kind) => {
      const [bottom, top] = [y.at(stacked), y.at((stacked += point[kind]))];
      return top < bottom && svg("rect", { class: kind, ...across, y: percent(top), height: percent(bottom - top) });
    });
    const lines = [`${moment(start, clock)} – ${clock(end)}`, ...kinds.map((kind) => `${count(point[kind])} ${kind}`)];
    const href = link({ since: new Date(start).toISOString(), until: new Date(end).toISOString() });
    return slot({ key: point.time, left, width: room, lines, href, isLast: index === series.length - 1 }, parts);
  };
  return frame({ label, x, y, slots: series.map(bar) });
}

/** Two or more `points`, each with a `time`, a decimal `value` and `lines` for its tooltip. The axes cover `extent`. */
export function lineChart({ label, points, extent = points, unit }) {
  const values = extent.map((point) => Number(point.value));
  const times = extent.map((point) => Date.parse(point.time));
  const x = timeScale(Math.min(...times), Math.max(...times) + 1);
  const y = valueScale(Math.min(...values), Math.max(...values), 0.01);
  const place = (point) => [x.at(Date.parse(point.time)), y.at(Number(point.value))];

  const line = points.map(place).join(" ");
  const drawing = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
    svg("polygon", { class: "area", points: `0,100 ${line} 100,100` }),
    svg("polyline", { class: "line", points: line }),
  );

  const stride = Math.ceil(points.length / MOST_SLOTS);
  const marked = points.filter((_, index) => (points.length - 1 - index) % stride === 0);
  const places = marked.map(place);
  const edges = [0, ...places.slice(1).map(([left], index) => (places[index][0] + left) / 2), 100];
  const slots = marked.map(({ time, lines }, index) => {
    const column = { left: edges[index], width: edges[index + 1] - edges[index], isLast: index === marked.length - 1 };
    const [cx, cy] = places[index].map(percent);
    return slot({ key: time, lines: [moment(time), ...lines], ...column }, svg("circle", { cx, cy, r: 4 }));
  });
  return frame({ label, x, y, drawing, slots, unit });
}

/** A share and its interval, on a track from 0 to `most`. */
export function marginBar({ pct, low, high }, most, tone, label) {
  const at = (value) => percent((100 * value) / most);
  return svg("svg", { class: `meter ${tone}`, role: "img", "aria-label": label, "data-tip": label },
    svg("rect", { class: "track", width: "100%", height: "100%", rx: 3 }),
    svg("rect", { class: "margin", x: at(low), width: at(high - low), height: "100%", rx: 3 }),
    svg("rect", { x: at(Math.min(pct, 0.98 * most)), width: 3, height: "100%" }),
  );
}
