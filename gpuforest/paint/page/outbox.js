// Edits on their way to the server, in order. Paint is kept in the browser until the server has saved it.

import { ask, newId, pause, Refusal, refresh, tab } from "./api.js";
import { sentence, toast } from "./dom.js";
import { app, update } from "./store.js";

const CANNOT_SAVE = 507;
const KEPT_KINDS = ["stroke", "fill"];

const queue = [];
let isSending = false;
let lastTime = 0;

const keyPrefix = () => `unsent/${app.server.project.key}/`;

function enqueue(edit, key) {
  const answer = new Promise((resolve) => queue.push({ edit, key, resolve }));
  update({ unsent: queue.length });
  if (!isSending) sendAll();
  return answer;
}

/** Gives the server's answer once the edit is saved, or null if it was refused. */
export function send(fields) {
  const edit = { ...fields, id: newId(), tab };
  lastTime = Math.max(Date.now(), lastTime + 1);
  const key = `${keyPrefix()}${lastTime}/${edit.id}`;
  try {
    if (KEPT_KINDS.includes(edit.kind)) localStorage.setItem(key, JSON.stringify(edit));
  } catch {
    toast("The browser’s storage is full, so keep this tab open until it says Saved.");
  }
  return enqueue(edit, key);
}

/** Sends the paint that an earlier page could not. */
export function sendLeftovers() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(keyPrefix()));
  for (const key of keys.sort()) enqueue({ ...JSON.parse(localStorage.getItem(key)), tab }, key);
}

/** Gives up on the edit that cannot be saved. */
export function discardFirst() {
  if (queue.length) finish(queue[0], null);
}

function finish(item, answer) {
  if (queue[0] !== item) return;
  queue.shift();
  localStorage.removeItem(item.key);
  item.resolve(answer);
  update({ unsent: queue.length, answered: app.answered + 1, savingProblem: null });
}

async function sendAll() {
  isSending = true;
  while (queue.length && app.connection !== "refused") {
    const item = queue[0];
    try {
      const { body } = await ask("edit", {}, { method: "POST", body: JSON.stringify(item.edit) });
      await refresh(); // so that whoever waits for the answer sees its effect
      finish(item, body);
    } catch (error) {
      if (error instanceof Refusal && error.status !== CANNOT_SAVE) {
        toast(sentence(error.message));
        finish(item, null);
      } else {
        if (error instanceof Refusal && queue[0] === item) update({ savingProblem: error.message });
        await pause();
      }
    }
  }
  isSending = false;
}

addEventListener("beforeunload", (event) => {
  if (queue.length && app.connection !== "refused") event.preventDefault();
});
