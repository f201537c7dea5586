// One account's conversation: what was said, what waits to be sent, and its copy in the tab's storage.

import { failure } from "./actions.js";
import { path, send } from "./api.js";
import { redraw } from "./live.js";

const STORED = "ordergate.say";
const MOST_TURNS = 30;
const MOST_WAITING = 20;
const NO_DRAFT = "none";
// A model may be asked, and a replay may run.
const PATIENCE_MS = 120_000;
// This only decides what may not wait. The gateway says what the words mean.
const PAUSE = /^\W*(please\W+)?(pause|halt|freeze|kill switch|stop (all|everything|trading))\b/i;
const RELOADED = "The page was reloaded before the reply came. It may have taken effect: look before you try again.";

const chats = new Map();

/**
 * `turns` have their reply, and stand newest first. `outbox` holds the rest, oldest first, each `waiting`, `sending` or
 * `unsent`. `answered` is the number of the last turn that a message has gone out after.
 */
export function chatOf(caller, account) {
  const key = JSON.stringify([STORED, caller.role, caller.name, account]);
  if (!chats.has(key)) chats.set(key, restored(key) ?? { key, account, turns: [], outbox: [], count: 0, typed: "" });
  return chats.get(key);
}

/** Nothing is sent by a reload. */
function restored(key) {
  const chat = JSON.parse(sessionStorage.getItem(key));
  for (const message of chat?.outbox ?? []) {
    if (message.state === "sending") message.error = RELOADED;
    message.state = "unsent";
  }
  return chat;
}

export function save(chat) {
  try {
    sessionStorage.setItem(chat.key, JSON.stringify(chat));
  } catch {
    // The storage is full, and an older copy would pass for the latest.
    sessionStorage.removeItem(chat.key);
  }
}

export const isBusy = (chat) => chat.outbox.some((it) => it.state === "sending" && !it.isOvertaken);

/**
 * False if too many wait already. A message names the draft that was on the screen when it was typed, or none, so a yes
 * that waited its turn confirms no other.
 */
export function say(chat, text, clicked, draft = chat.turns[0]?.draft?.id ?? NO_DRAFT) {
  if (PAUSE.test(text) && isBusy(chat)) overtake(chat);
  else if (chat.outbox.filter((it) => it.state === "waiting").length >= MOST_WAITING) return false;
  chat.outbox = [...chat.outbox, { number: ++chat.count, text, clicked, draft, state: "waiting" }].slice(-2 * MOST_WAITING);
  sendNext(chat);
  return true;
}

export function forget(chat, message) {
  chat.outbox = chat.outbox.filter((it) => it !== message);
  changed(chat);
}

/** A pause starts a conversation of its own, so that the slow message can neither delay it nor replace its draft. */
function overtake(chat) {
  holdBack(chat);
  for (const message of chat.outbox) message.isOvertaken = true;
  chat.conversation = undefined;
}

/** What waits was typed in the belief that the message before it would be carried out. */
function holdBack(chat) {
  for (const message of chat.outbox) if (message.state === "waiting") message.state = "unsent";
}

async function sendNext(chat) {
  const message = !isBusy(chat) && chat.outbox.find((it) => it.state === "waiting");
  if (!message) return changed(chat);
  const { number, text, clicked, draft } = message;
  message.state = "sending";
  chat.answered = chat.turns[0]?.number;
  changed(chat);
  try {
    const body = { conversation: chat.conversation, text, draft };
    // Of the decision, only its id is shown.
    const { decision, ...reply } = await send("POST", path`/v1/accounts/${chat.account}/messages`, body, PATIENCE_MS);
    const turn = { ...reply, decisionId: decision?.id, number, text, clicked, isOvertaken: message.isOvertaken };
    chat.turns = [turn, ...chat.turns].sort((a, b) => b.number - a.number).slice(0, MOST_TURNS);
    chat.outbox = chat.outbox.filter((it) => it !== message);
    if (!message.isOvertaken) chat.conversation = reply.conversation;
  } catch (error) {
    Object.assign(message, { state: "unsent", error: failure(error) });
    if (!message.isOvertaken) holdBack(chat);
  }
  sendNext(chat);
}

function changed(chat) {
  save(chat);
  redraw();
}
