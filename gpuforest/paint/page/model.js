// The model's status and score, what to do next, and the training of the full model.

import { all, byId, counted, fromTemplate, sentence, setStatus, setText, toast } from "./dom.js";
import { send } from "./outbox.js";
import { app, classesOn, classOf, LIVE, onChange, paintedNames, update } from "./store.js";
import { goTo } from "./strip.js";

const COPIED_MS = 1500;

let isAskingToTrain = false;
let drawnScore;

/** Rounded down, so that only a perfect score shows as 100%. */
const percent = (share) => `${(Math.floor(1000 * share) / 10).toFixed(1)}%`;

function statusOf(model) {
  if (model.problem) return ["bad", "Cannot train"];
  const canLearn = app.server.classes.filter((each) => each.pixels).length > 1;
  if (!canLearn) return ["idle", "Paint two classes"];
  return model.isCurrent ? ["good", "Up to date"] : ["busy", "Learning…"];
}

function scoreRow({ name: value, iou }) {
  const row = fromTemplate("score-row");
  const { name, colour } = classOf(Number(value));
  row.querySelector(".name").textContent = name;
  row.querySelector(".figure").textContent = percent(iou);
  Object.assign(row.querySelector("i").style, { width: `${100 * iou}%`, background: colour });
  return row;
}

function noteOn({ problem, score, framesToScore, exists }) {
  if (problem) return sentence(problem);
  if (score) {
    const frames = counted(score.frames, "frame");
    return `Your paint on ${frames}, each labelled by a model that never saw it. Unpainted pixels are not scored.`;
  }
  if (!exists) return "It learns from every stroke, and labels the rest of the frame.";
  if (framesToScore <= 0) return "Working out a score…";
  return `Paint ${counted(framesToScore, "more frame")} for a score. Frames with an accepted prediction do not count.`;
}

function drawScore() {
  const { model, classes } = app.server;
  const { score } = model;
  byId("score").hidden = !score;
  byId("score").classList.toggle("stale", !model.isSettled);
  setText(byId("score-note"), noteOn(model));
  const wanted = JSON.stringify([score, classes]);
  if (!score || wanted === drawnScore) return;
  drawnScore = wanted;
  setText(byId("mean-iou"), percent(score.mean_iou));
  const scored = score.classes.filter((each) => each.iou !== null && classOf(Number(each.name)));
  byId("class-scores").replaceChildren(...scored.map(scoreRow));
}

function drawActions() {
  const { model } = app.server;
  const isOpen = app.connection === "open";
  const canUseModel = isOpen && model.exists;
  const isOnFrame = app.shown === app.frame && ![null, LIVE].includes(app.shown);
  if (app.wantsLeastSure && model.isSettled && !app.unsent) {
    update({ wantsLeastSure: false });
    if (model.leastSure === null) toast("There is no other frame to offer.");
    else goTo(model.leastSure);
  }
  setText(byId("least-sure-text"), app.wantsLeastSure ? "Looking…" : "Go to the least sure frame");
  byId("least-sure").disabled = !canUseModel || paintedNames().length === app.names.length;
  byId("accept").disabled = !canUseModel || !isOnFrame;
  byId("clear").disabled = !isOpen || !isOnFrame || !classesOn(app.shown).length;
  byId("train").disabled = !canUseModel;
}

function drawTraining() {
  const status = isAskingToTrain ? { stage: "training" } : app.server.fullModel;
  const texts = {
    training: () => [
      "Training the full model…",
      "It learns from every painted frame. You can paint meanwhile.",
    ],
    failed: () => ["The model was not saved", sentence(status.problem)],
    done: () => [
      "Your model is ready",
      `It learnt from ${counted(status.frames, "frame")} in ${status.seconds.toFixed(1)} s, and is saved in the project.`,
    ],
  };
  const [title, text] = texts[status.stage]?.() ?? ["", ""];
  setText(byId("train-title"), title);
  setText(byId("train-text"), text);
  setText(byId("label-command"), status.label ?? "");
  setText(byId("train-command"), status.train ?? "");
  setText(byId("train"), status.stage === "training" ? "Training…" : "Train full model");
  byId("train-progress").hidden = status.stage !== "training";
  byId("commands").hidden = status.stage !== "done";
}

byId("least-sure").onclick = () => update({ wantsLeastSure: true });
byId("accept").onclick = () => send({ kind: "accept", frame: app.shown });
byId("clear").onclick = () => send({ kind: "clear", frame: app.shown });

byId("train").onclick = async () => {
  const dialog = byId("train-dialog");
  isAskingToTrain = true;
  drawTraining();
  dialog.showModal();
  const answer = await send({ kind: "train" });
  isAskingToTrain = false;
  if (!answer) dialog.close();
  update();
};

for (const [code, button] of all(".command").map((command) => command.children)) {
  button.onclick = async () => {
    getSelection().selectAllChildren(code);
    // A page that is reached over the network has no clipboard, and leaves the command selected.
    await navigator.clipboard?.writeText(code.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
    setTimeout(() => setText(button, "Copy"), COPIED_MS);
  };
}

let lastStage = "none";

onChange(() => {
  setStatus(byId("model-status"), ...statusOf(app.server.model));
  drawScore();
  drawActions();
  drawTraining();
  const { stage } = app.server.fullModel;
  if (lastStage === "training" && stage !== "training" && !document.querySelector("dialog[open]")) {
    byId("train-dialog").showModal();
  }
  lastStage = stage;
});
