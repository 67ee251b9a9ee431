// Edits on their way to the server, in order. Each is kept in the browser until the server has saved it.

import { ask, CANNOT_SAVE, newId, pause, Refusal, refresh, tab } from "./api.js";
import { sentence, toast } from "./dom.js";
import { app, onChange, update } from "./store.js";

const NO_SUCH_FRAME = 404;
const NOT_YET = 503;
const SOON_MS = 200;
const OF_THE_MOMENT = ["capture", "train"]; // which are not wanted once the server has been away

const queue = []; // of { edit, key, resolve }
let strays = []; // likewise, with a problem: edits of frames that this run's source lacks
let draft = null;
let isSending = false;
let lastTime = 0;

const keyPrefix = () => `unsent/${app.server.project.key}/`;

function publish(changes = {}) {
  update({ unsent: queue.map(({ edit }) => edit), strays, isDrafting: draft !== null, ...changes });
}

function keep(fields) {
  const edit = { ...fields, id: newId(), tab };
  lastTime = Math.max(Date.now(), lastTime + 1);
  const key = `${keyPrefix()}${lastTime}/${app.server.run}/${edit.id}`;
  try {
    if (!OF_THE_MOMENT.includes(edit.kind)) localStorage.setItem(key, JSON.stringify(edit));
  } catch {
    toast("The browser’s storage is full, so keep this tab open until it says Saved.");
  }
  return { edit, key };
}

function enqueue(item) {
  const answer = new Promise((resolve) => queue.push({ ...item, resolve }));
  publish();
  if (!isSending) sendAll();
  return { edit: item.edit, answer };
}

/** Gives the `edit`, and a promise of the server's `answer` once it is saved, or of null if it is not. */
export function send(fields) {
  sendDraft();
  return enqueue(keep(fields));
}

/** Keeps an edit that the user is still making, such as a name, in place of the last. Null gives it up. */
export function setDraft(fields) {
  if (draft) localStorage.removeItem(draft.key);
  draft = fields && keep(fields);
  publish();
}

export function sendDraft() {
  const item = draft;
  draft = null;
  if (item) enqueue(item);
}

/** Gives up on the edit that cannot be saved, or else on those whose frames are missing. */
export function discard() {
  if (app.savingProblem) return finish(queue[0], null);
  for (const { key } of strays) localStorage.removeItem(key);
  strays = [];
  publish();
}

function finish(item, answer, problem = null) {
  if (queue[0] !== item) return;
  queue.shift();
  if (problem) strays = [...strays, { ...item, problem }];
  else localStorage.removeItem(item.key);
  item.resolve(answer);
  publish({ answered: app.answered + 1, savingProblem: null });
}

async function attempt(item) {
  try {
    const { body } = await ask("edit", {}, { method: "POST", body: JSON.stringify(item.edit) });
    await refresh(); // so that whoever waits for the answer sees its effect
    if (body.note) toast(sentence(body.note));
    finish(item, body);
  } catch (error) {
    if (!(error instanceof Refusal)) {
      await (OF_THE_MOMENT.includes(item.edit.kind) ? finish(item, null) : pause());
    } else if ([NOT_YET, CANNOT_SAVE].includes(error.status)) {
      const isPassing = error.status === NOT_YET;
      if (queue[0] === item) update({ savingProblem: { text: error.message, isPassing } });
      await (isPassing ? pause(SOON_MS) : pause());
    } else if (error.status === NO_SUCH_FRAME) {
      finish(item, null, error.message);
    } else {
      toast(sentence(error.message));
      finish(item, null);
    }
  }
}

async function sendAll() {
  isSending = true;
  while (queue.length && app.connection !== "refused") await attempt(queue[0]);
  isSending = false;
}

/** Takes on the edits in the browser's storage that `isWanted`, by their keys. */
function adopt(isWanted) {
  const known = new Set([...queue, ...strays].map(({ key }) => key));
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(keyPrefix()) && !known.has(key));
  for (const key of keys.filter(isWanted).sort()) {
    const edit = JSON.parse(localStorage.getItem(key));
    if (edit) enqueue({ edit, key });
  }
}

let hasBegun = false;

onChange(() => {
  if (!hasBegun) adopt(() => true);
  hasBegun = true;
});

// A tab of the last run may be painted in before it learns that it has been left behind.
addEventListener("storage", () => {
  if (hasBegun && app.connection === "open") adopt((key) => !key.includes(`/${app.server.run}/`));
});

addEventListener("beforeunload", (event) => {
  if (queue.length && app.connection !== "refused") event.preventDefault();
});
