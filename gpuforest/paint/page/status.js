// Whether the work is saved, and the banner for anything that stops that.

import { all, byId, counted, sentence, setStatus, setText } from "./dom.js";
import { discard } from "./outbox.js";
import { app, onChange } from "./store.js";

function trouble() {
  const { unsent, strays, savingProblem } = app;
  const waiting = counted(unsent.length, "change");
  if (app.connection === "refused") {
    const rest = unsent.length ? `, which saves the ${waiting} waiting here` : "";
    return `The server was restarted. Open the new address that it printed${rest}.`;
  }
  if (app.connection === "lost") {
    const rest = unsent.length ? ` ${waiting} will be saved when it is back.` : "";
    return `The connection to the server is lost. Trying again…${rest}`;
  }
  if (savingProblem?.isPassing) return `${waiting} will be saved soon. ${sentence(savingProblem.text)}`;
  if (savingProblem) return `Cannot save ${sentence(savingProblem.text)} Trying again…`;
  if (strays.length) {
    const kept = `This browser keeps ${counted(strays.length, "change")} that cannot be saved`;
    return `${kept}: ${strays[0].problem}. Run the command again with the source that you painted.`;
  }
  const { project, frames } = app.server;
  if (project.problem) return `Cannot find ${sentence(project.problem)}`;
  return frames.problem ? `No more frames will come: ${frames.problem}.` : "";
}

/** It is "Saved" only if all that the page shows is on the disk. */
function status() {
  const isEditing = app.isDrafting || app.isPainting;
  const isWaiting = app.unsent.length > 0;
  if (app.connection !== "open") return ["bad", isWaiting || isEditing ? "Offline, not saved" : "Offline"];
  if (app.savingProblem?.isPassing === false || app.server.project.problem) return ["bad", "Not saved"];
  if (isEditing) return ["busy", "Editing…"];
  if (isWaiting) return ["busy", "Saving…"];
  return app.strays.length ? ["bad", "Not all saved"] : ["good", "Saved"];
}

byId("discard").onclick = discard;

onChange(() => {
  const { name } = app.server.project;
  const text = trouble();
  document.title = `${name} · gpuforest paint`;
  setText(byId("project"), name);
  setStatus(byId("saved"), ...status());
  setText(byId("banner-text"), text);
  byId("banner").hidden = !text;
  const nStuck = app.savingProblem ? 1 : app.strays.length;
  byId("discard").hidden = !(nStuck && app.connection === "open");
  setText(byId("discard"), nStuck > 1 ? "Discard them" : "Discard that change");
  for (const part of all("#stage, #tools, aside")) part.inert = app.connection === "refused";
});
