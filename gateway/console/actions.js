// Sends what a button asks for, once, and says how it went.

import { h, patch } from "./dom.js";
import { sentence } from "./format.js";
import { refresh } from "./live.js";
import { field } from "./widgets.js";

const TOAST_MS = 8000;
let toastTimer;

/** A click handler. `work` returns the words that report its result. */
export function action(work) {
  return async ({ currentTarget: button, detail: clicks }) => {
    // The second half of a double click could land on whatever has moved under the pointer.
    if (clicks > 1 || button.ariaDisabled) return;
    button.ariaDisabled = "true";
    try {
      toast(await work());
    } catch (error) {
      toast(failure(error), "rejected");
    }
    await refresh();
    button.ariaDisabled = null;
  };
}

/** Asks for a reason, then runs `work(reason)`. A failure leaves the dialog open, with what was typed. */
export function askWhy({ title, effect, verb, tone, fields }, work) {
  const problem = h("p", { class: "loss", role: "alert" });
  const reason = h("input", { required: true, maxlength: 200, pattern: ".*\\S.*", autocomplete: "off" });
  const confirm = h("button", { class: `primary ${tone}` }, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      toast(await work(reason.value.trim()));
      dialog.close();
      refresh();
    } catch (error) {
      patch(problem, failure(error));
    }
    confirm.disabled = false;
  };
  const dialog = h("dialog", { class: "panel", "aria-label": title, onclose: () => dialog.remove() },
    h("form", { class: "stack", onsubmit },
      h("h1", null, title), h("p", { class: "muted" }, effect), fields, field("Reason", reason), problem,
      h("div", { class: "row end" }, h("button", { type: "button", onclick: () => dialog.close() }, "Back"), confirm),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export function failure(error) {
  return sentence(error.message) + (error.status === 0 ? " It may have taken effect: look before you try again." : "");
}

function toast(words, tone = "") {
  const place = document.getElementById("toast");
  patch(place, h("p", { class: tone }, words));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(place), TOAST_MS);
}
