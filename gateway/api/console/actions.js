// Names what a button is about to do, sends it once, and says how it went.

import { h, patch } from "./dom.js";
import { sentence } from "./format.js";
import { refresh } from "./live.js";
import { field } from "./widgets.js";

const TOAST_MS = 8000;
let toastTimer;

/**
 * Asks before it runs `work`, which may return the words that report its result. No update reaches the dialog, so `work`
 * acts on what it names. A failure leaves it open, with what was typed.
 */
export function ask({ title, effect, verb, tone = "", details }, work) {
  const problem = h("p", { class: "loss", role: "alert" });
  // The dialog may open under the second half of a double click.
  const once = (event) => {
    if (event.detail > 1) event.preventDefault();
  };
  const confirm = h("button", { class: `primary ${tone}`, onclick: once }, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      const words = await work();
      if (words) toast(words);
      dialog.close();
    } catch (error) {
      patch(problem, failure(error));
    }
    confirm.disabled = false;
    refresh();
  };
  // Back comes first and takes the focus, so a key that is held down confirms nothing.
  const dialog = h("dialog", { class: "panel", "aria-label": title, onclose: () => dialog.remove() },
    h("form", { class: "stack", onsubmit },
      h("h1", null, title), effect && h("p", { class: "muted" }, effect), details, problem,
      h("div", { class: "row end" }, h("button", { type: "button", onclick: () => dialog.close() }, "Back"), confirm),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector("input, button").focus();
}

/** As `ask`, with a reason, which `work` is given. */
export function askWhy(about, work) {
  const reason = h("input", { required: true, maxlength: 200, pattern: ".*\\S.*", autocomplete: "off" });
  ask({ ...about, details: [about.details, field("Reason", reason)] }, () => work(reason.value.trim()));
}

export function failure(error) {
  return sentence(error.message) + (error.status === 0 ? " It may have taken effect: look before you try again." : "");
}

function toast(words) {
  const place = document.getElementById("toast");
  patch(place, h("p", null, words));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(place), TOAST_MS);
}
