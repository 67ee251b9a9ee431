// The model's status and score, and what to do next.

import { byId, counted, fromTemplate, sentence, setStatus, setText, toast } from "./dom.js";
import { send } from "./outbox.js";
import {
  app,
  classes,
  classesOn,
  classOf,
  LIVE,
  onChange,
  paintedNames,
  shownFrame,
  update,
} from "./store.js";
import { goTo } from "./strip.js";

const MOST_LONE_SHARE = 0.25;

let drawnScore;

/** Rounded down, so that only a perfect score shows as 100%. */
const percent = (share) => `${(Math.floor(1000 * share) / 10).toFixed(1)}%`;

function statusOf(model) {
  if (model.problem) return ["bad", "Cannot train"];
  const canLearn = app.server.classes.filter((each) => each.pixels).length > 1;
  if (!canLearn) return ["idle", "Paint two classes"];
  return model.isCurrent ? ["good", "Up to date"] : ["busy", "Learning…"];
}

function scoreRow({ name: value, iou }, lone) {
  const row = fromTemplate("score-row");
  const { name, colour } = classOf(Number(value));
  row.querySelector(".name").textContent = name;
  row.querySelector(".figure").textContent = lone.includes(Number(value)) ? "–" : percent(iou);
  Object.assign(row.querySelector("i").style, { width: `${100 * iou}%`, background: colour });
  return row;
}

/** A class on one frame alone cannot be learnt while that is held out. Many such would make the mean false. */
const isTelling = (score) => score && score.lone.length <= MOST_LONE_SHARE * score.classes.length;

function noteOn({ problem, score, framesToScore, exists, isSettled }) {
  if (problem) return sentence(problem);
  const lone = (score?.lone ?? []).filter(classOf).map((value) => `“${classOf(value).name}”`);
  if (lone.length) {
    const advice = `Paint ${new Intl.ListFormat("en").format(lone)} in another scene`;
    return isTelling(score) ? `${advice}. Until then each counts as 0.` : `${advice}, for a score.`;
  }
  if (score) {
    const frames = counted(score.frames, "whole frame");
    return `An estimate from ${frames} held out. It misses mistakes that you have not painted over.`;
  }
  if (!exists) return "It learns from every stroke, and labels the rest of the frame.";
  if (framesToScore > 0)
    return `Paint ${counted(framesToScore, "more frame")} for a score. Accepted labels do not count.`;
  return isSettled ? "Paint two classes in three different scenes for a score." : "Working out a score…";
}

function drawScore() {
  const { model } = app.server;
  const { score } = model;
  byId("score").hidden = !isTelling(score);
  byId("score").classList.toggle("stale", !model.isSettled);
  setText(byId("score-note"), noteOn(model));
  const wanted = JSON.stringify([score, classes()]);
  if (!score || wanted === drawnScore) return;
  drawnScore = wanted;
  setText(byId("mean-iou"), percent(score.mean_iou));
  const scored = score.classes.filter((each) => each.iou !== null && classOf(Number(each.name)));
  byId("class-scores").replaceChildren(...scored.map((each) => scoreRow(each, score.lone)));
}

function drawActions() {
  const { model } = app.server;
  const isOpen = app.connection === "open";
  const canUseModel = isOpen && model.exists;
  const isOnFrame = app.shown === app.frame && ![null, LIVE].includes(app.shown);
  if (app.wantsLeastSure && model.isSurveyed && !app.unsent.length) {
    update({ wantsLeastSure: false });
    if (model.leastSure === null) toast("There is no other frame to offer.");
    else goTo(model.leastSure);
  }
  setText(byId("least-sure-text"), app.wantsLeastSure ? "Looking…" : "Go to the least sure frame");
  byId("least-sure").disabled = !canUseModel || paintedNames().length === app.names.length;
  byId("accept").disabled = !canUseModel || !isOnFrame;
  byId("clear").disabled = !isOpen || !isOnFrame || !classesOn(app.shown).length;
}

byId("least-sure").onclick = () => update({ wantsLeastSure: true });
byId("accept").onclick = () => send({ kind: "accept", ...shownFrame() });
byId("clear").onclick = () => send({ kind: "clear", ...shownFrame() });

onChange(() => {
  setStatus(byId("model-status"), ...statusOf(app.server.model));
  drawScore();
  drawActions();
});
