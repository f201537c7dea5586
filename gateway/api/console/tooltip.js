// One tooltip, for whichever element with `data-tip` has the pointer or the focus.

import { h, patch } from "./dom.js";

const GAP = 10;
const tooltip = document.getElementById("tooltip");

export function followTooltips() {
  for (const type of ["pointerover", "focusin"]) addEventListener(type, (event) => show(event.target));
  for (const type of ["focusout", "hashchange", "scroll"]) addEventListener(type, () => show(null));
  addEventListener("keydown", (event) => event.key === "Escape" && show(null));
}

function show(element) {
  const target = element?.closest?.("[data-tip]");
  tooltip.hidden = !target;
  if (!target) return;
  const [heading, ...lines] = target.dataset.tip.split("\n");
  patch(tooltip, h("strong", null, heading), lines.map((line) => h("div", null, line)));
  const { left, right, top } = target.getBoundingClientRect();
  const fitsRight = right + GAP + tooltip.offsetWidth < innerWidth - GAP;
  tooltip.style.left = `${Math.max(GAP, fitsRight ? right + GAP : left - GAP - tooltip.offsetWidth)}px`;
  tooltip.style.top = `${Math.max(GAP, top)}px`;
}
