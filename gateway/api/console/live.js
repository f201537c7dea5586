// Keeps the page up to date: one load at a time, and never a change under the viewer's hands.

const POLL_MS = 2000;
const POINTER_REST_MS = 1200;

let load, draw, timer;
let turn = 0;
let pointerMoved = -Infinity;
let isTouch = false;

/** `loader` fetches a state and never throws. `drawer(state, paused)` shows it; with no state, the last one. */
export function keepLive(loader, drawer) {
  [load, draw] = [loader, drawer];
  addEventListener("hashchange", refresh);
  addEventListener("pointermove", (event) => {
    if (event.target.closest?.("tbody, .question")) pointerMoved = performance.now();
  });
  addEventListener("pointerover", (event) => (isTouch = event.pointerType === "touch"));
  document.addEventListener("visibilitychange", () => document.hidden || update(true));
  refresh();
}

/** Loads and shows the page now, as after a click. */
export const refresh = () => update(false);

/** Shows the same data again, for a page whose own state has changed. */
export const redraw = () => draw();

async function update(isPoll) {
  const mine = ++turn;
  clearTimeout(timer);
  try {
    if (isPoll && document.hidden) return;
    const state = await load(isPoll);
    if (mine === turn) draw(state, isPoll && isInUse());
  } finally {
    if (mine === turn) timer = setTimeout(() => update(true), POLL_MS);
  }
}

/** Whether text is selected, or the viewer is aiming at a row or a button that an update could move. */
function isInUse() {
  const selection = getSelection();
  return (
    (!selection.isCollapsed && document.getElementById("page").contains(selection.anchorNode)) ||
    document.querySelector(".stream :focus-visible") !== null ||
    performance.now() - pointerMoved < POINTER_REST_MS ||
    isAtButton()
  );
}

/** However long the pointer has rested there. A finger rests nowhere, though what it tapped keeps `:hover`. */
const isAtButton = () => !isTouch && document.querySelector("#page :is(td, .row):has(button):hover") !== null;
