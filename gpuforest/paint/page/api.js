// Requests to the server, and the loop that listens for its news.

import { app, update } from "./store.js";

const RETRY_MS = 1000;
const NEWS_PATIENCE_MS = 15000; // the server answers within 4 s even with no news
const PATIENCE_MS = 120000;
const FORBIDDEN = 403;

const token = new URLSearchParams(location.search).get("token");

export const newId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");
export const pause = (ms = RETRY_MS) => new Promise((resolve) => setTimeout(resolve, ms));

/** Whose history this is. It is stored only during a reload, since a duplicated tab would take a copy. */
export const tab = sessionStorage.getItem("tab") ?? newId();
sessionStorage.removeItem("tab");
addEventListener("pagehide", () => sessionStorage.setItem("tab", tab));

export const CANNOT_SAVE = 507;

/** The server was reached, and would not do what was asked. Any other error means that it was not reached. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Gives the response's `headers`, and its `body` as the method named by `as` reads it. */
export async function ask(what, query = {}, { as = "json", patience = PATIENCE_MS, ...options } = {}) {
  const address = `api/${what}?${new URLSearchParams({ token, ...query })}`;
  let response;
  try {
    response = await fetch(address, { signal: AbortSignal.timeout(patience), ...options });
    if (response.ok) return { headers: response.headers, body: await response[as]() };
  } catch (error) {
    if (app.connection !== "refused") update({ connection: "lost" });
    throw error;
  }
  if (response.status === FORBIDDEN) {
    update({ connection: "refused" });
    throw new Error("the token is out of date");
  }
  const answer = await response.json().catch(() => ({ problem: `the server answered ${response.status}` }));
  throw new Refusal(response.status, answer.problem);
}

/** Fetches the server's state. With `seen`, the server first waits for a change since that revision. */
export async function refresh(seen = "") {
  const { body: server } = await ask("state", { tab, seen }, { patience: NEWS_PATIENCE_MS });
  if (app.connection !== "open") update({ connection: "open", reconnections: app.reconnections + 1 });
  if (server.revision < app.server?.revision) return;
  update({ server: { ...server, masks: new Map(Object.entries(server.masks)) } });
}

export async function listen() {
  while (app.connection !== "refused") {
    // A browser allows a server only six connections, so a hidden tab gives its own up.
    if (document.hidden && app.server) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    await refresh(app.connection === "open" ? app.server.revision : "").catch(() => pause());
  }
}
