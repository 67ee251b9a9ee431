// The full model: training it, and the commands that use it.

import { all, byId, counted, sentence, setText } from "./dom.js";
import { send } from "./outbox.js";
import { app, onChange, update } from "./store.js";

const COPIED_MS = 1500;

const dialog = byId("train-dialog");
let isAsking = false;
let lastStage = "none";

const dateOf = (seconds) =>
  new Date(1000 * seconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

function currentStatus() {
  const status = isAsking ? { stage: "training" } : app.server.fullModel;
  return status.stage === "training" && app.connection !== "open" ? { stage: "cut off" } : status;
}

/** The dialog's title and text. */
function account({ stage, problem, frames, seconds, savedAt }) {
  switch (stage) {
    case "training":
      return ["Training the full model…", "It learns from every painted frame. You can paint meanwhile."];
    case "failed":
      return ["The model was not saved", sentence(problem)];
    case "done": {
      const made = frames
        ? `It learnt from ${counted(frames, "frame")} in ${seconds.toFixed(1)} s, and is saved in the project.`
        : `It was saved on ${dateOf(savedAt)}. Train it again to teach it what you have painted since.`;
      return ["Your model is ready", made];
    }
    default:
      return ["The server has stopped answering", "If it was stopped, run the command and train again."];
  }
}

function draw() {
  const status = currentStatus();
  const { stage } = status;
  const [title, text] = account(status);
  setText(byId("train-title"), title);
  setText(byId("train-text"), text);
  setText(byId("label-command"), status.label ?? "");
  setText(byId("train-command"), status.train ?? "");
  setText(byId("train"), stage === "training" ? "Training…" : "Train full model");
  byId("train").disabled = !(app.connection === "open" && app.server.model.exists);
  byId("train-progress").hidden = stage !== "training";
  byId("commands").hidden = stage !== "done";
  byId("saved-model").hidden = stage !== "done";
  const hasEnded = lastStage === "training" && ["done", "failed"].includes(stage);
  // A dialog would take the rest of a name that is being typed, or of a stroke.
  const isBusy = app.isPainting || document.querySelector("dialog[open], [type=text]:focus");
  if (hasEnded && !isBusy) dialog.showModal();
  lastStage = stage;
}

byId("train").onclick = async () => {
  isAsking = true;
  draw();
  dialog.showModal();
  const answer = await send({ kind: "train" }).answer;
  isAsking = false;
  if (!answer) {
    lastStage = "none";
    dialog.close();
  }
  update();
};

byId("saved-model").onclick = () => dialog.showModal();

for (const [code, button] of all(".command").map((command) => command.children)) {
  button.onclick = async () => {
    getSelection().selectAllChildren(code);
    // A page that is reached over the network has no clipboard, and leaves the command selected.
    await navigator.clipboard?.writeText(code.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
    setTimeout(() => setText(button, "Copy"), COPIED_MS);
  };
}

onChange(draw);
