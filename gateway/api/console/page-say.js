// Plain-language instructions: what was understood, whose each value is, and a confirmation of exactly that.

import { accountTabs, chosenAccount, noAccounts } from "./accounts.js";
import { ask } from "./actions.js";
import { h } from "./dom.js";
import { href } from "./router.js";
import { chatOf, forget, isBusy, save, say } from "./say-chat.js";
import { badge, code, empty, field, heading, link, muted, panel, table, time } from "./widgets.js";

export const title = "Say";

const CONFIRM = "confirm";
const LONGEST_MESSAGE = 2000;
const UNANSWERED = { sending: "Waiting for the reply. A pause does not wait.", waiting: "Will be sent next.", unsent: "Not sent." };
// Replies that hold more than the read-back, and so are not folded away with it.
const ANSWERS_STAY = ["replay", "backtest", "improve", "data", "help", "advice"];
const FIELD_COLUMNS = [
  ["Term", (it) => it.term, "tight optional"],
  ["Field", (it) => it.name.replaceAll("_", " "), "tight"],
  ["Value", (it) => String(it.value ?? ""), "name"],
  ["Whose", (it) => badge(it.provenance), "tight"],
  ["Your words", (it) => it.words, "grow optional"],
];
const EXAMPLES = {
  cash: ["sell half my GLD and put 10% into SPY, 2% stop", "cap positions at 20%, max 3 trades a day"],
  margin: ["short 10 SPY, 2% stop", "cover half my SPY"],
  perpetual: ["short 1 ETH at 5x, 2% stop", "close my ETH"],
};

export const load = () => ({});

export const isSettled = () => true;

export function view(_, { accounts, params, caller }) {
  const { name: account, kind } = chosenAccount({ accounts, params }) ?? {};
  if (!account) return [heading(title), noAccounts()];
  const chat = chatOf(caller, account);
  return [
    heading("Say what to do", accountTabs(accounts, account)),
    panel({}, form(chat)),
    chat.turns.map((turn) => turnPanel(chat, turn)),
    !chat.turns.length && panel({},
      empty("Nothing happens until you confirm", "Try ", code(EXAMPLES[kind][0]), " or ", code(EXAMPLES[kind][1]), ".")),
  ];
}

function form(chat) {
  const keep = (typed) => {
    chat.typed = typed;
    save(chat);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const { text } = event.target.elements;
    if (say(chat, text.value)) keep((text.value = ""));
  };
  const input = { name: "text", required: true, autocomplete: "off", autofocus: true, maxlength: LONGEST_MESSAGE };
  return h("form", { class: "stack", key: chat.key, onsubmit },
    field("Instruction", h("input", { ...input, value: chat.typed, oninput: (event) => keep(event.target.value) })),
    h("div", { class: "row end" }, h("button", { class: "primary" }, "Send")),
    chat.outbox.toReversed().map((message) => unanswered(chat, message)),
  );
}

function unanswered(chat, message) {
  const { number, text, draft, state, error } = message;
  const sendAgain = () => say(chat, text, null, draft) && forget(chat, message);
  // Only the newest failure is announced, and only until a later message has its reply.
  const isNews = error && number === chat.count;
  return h("div", { class: "row", key: number, role: "group", "aria-label": text },
    h("strong", { class: "note" }, text),
    error ? h("span", { class: "loss", role: isNews && "alert" }, error) : muted(UNANSWERED[state]),
    state === "unsent" && h("button", { type: "button", onclick: sendAgain }, error ? "Send again" : "Send now"),
    state !== "sending" && h("button", { type: "button", onclick: () => forget(chat, message) }, "Remove"),
  );
}

/** Only the newest turn asks anything. Once a message has gone out after it, "nothing has happened" may be untrue. */
function turnPanel(chat, turn) {
  const { number, text, reply, closing, fields, question, draft, decisionId } = turn;
  const isLatest = turn === chat.turns[0];
  const isOpen = isLatest && !turn.isOvertaken;
  const said = isOpen && chat.answered !== number ? reply : reply.slice(0, reply.length - closing.length).trimEnd();
  const body = [h("p", { class: "note reply", role: isLatest && "status" }, said), table(FIELD_COLUMNS, fields)];
  const isPast = !isLatest && (draft || question) && !ANSWERS_STAY.includes(turn.intent);
  return h("article", { class: "panel stack", key: number },
    h("strong", { class: "note" }, text),
    isPast ? h("details", null, h("summary", null, pastTitle(turn)), h("div", { class: "stack" }, body)) : body,
    decisionId && h("p", null, link(href("decisions", {}, decisionId), "Open the decision")),
    isOpen && question && h("div", { class: "row options" }, question.options.map((it) => answer(chat, turn, it, it))),
    isOpen && draft && h("div", { class: "row" },
      answer(chat, turn, CONFIRM, "Confirm", "primary"), answer(chat, turn, "discard", "Discard"),
      muted("Until ", time(draft.expires_at))),
  );
}

function pastTitle({ question, isOvertaken }) {
  if (isOvertaken) return "Set aside for the pause. Say it again if you still want it.";
  return question ? "The question that was asked" : "The draft as it was read back";
}

function answer(chat, { reply, clicked }, words, label, kind) {
  const onclick = (event) => {
    if (event.detail > 1 || isBusy(chat)) return;
    const box = event.currentTarget.getBoundingClientRect().toJSON();
    const sendIt = () => void say(chat, words, box);
    // This reply put Confirm where the last button was, so the click may have been meant for that one.
    if (words === CONFIRM && isInside(event, clicked)) {
      ask({ title: "Confirm this draft", verb: label, details: h("p", { class: "note reply" }, reply) }, sendIt);
    } else sendIt();
  };
  return h("button", { class: kind, "aria-disabled": isBusy(chat) && "true", onclick }, label);
}

const isInside = ({ clientX: x, clientY: y }, box) => box && box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
