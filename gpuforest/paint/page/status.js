// Whether the work is saved, and the banner for anything that stops that.

import { byId, counted, sentence, setStatus, setText } from "./dom.js";
import { discardFirst } from "./outbox.js";
import { app, onChange } from "./store.js";

function trouble() {
  const waiting = counted(app.unsent, "change");
  if (app.connection === "refused") {
    const rest = app.unsent ? ` If its port is the same, it saves the paint that is waiting here.` : "";
    return `The server was restarted. Open the new address that it printed.${rest}`;
  }
  if (app.connection === "lost") {
    const rest = app.unsent ? `${waiting} will be saved when it is back.` : "All your work so far is saved.";
    return `The connection to the server is lost. Trying again… ${rest}`;
  }
  if (app.savingProblem) return `Cannot save ${sentence(app.savingProblem)} Trying again…`;
  const { problem } = app.server.frames;
  return problem ? `No more frames will come: ${problem}.` : "";
}

function status() {
  if (app.connection !== "open") return ["bad", app.unsent ? "Offline, not saved" : "Offline"];
  if (app.savingProblem) return ["bad", "Not saved"];
  return app.unsent ? ["busy", "Saving…"] : ["good", "Saved"];
}

byId("discard").onclick = discardFirst;

onChange(() => {
  const { name } = app.server.project;
  const text = trouble();
  document.title = `${name} · gpuforest paint`;
  setText(byId("project"), name);
  setStatus(byId("saved"), ...status());
  setText(byId("banner-text"), text);
  byId("banner").hidden = !text;
  byId("discard").hidden = !(app.savingProblem && app.connection === "open");
});
