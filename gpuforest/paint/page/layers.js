// The stage's three canvases: the picture, the model's answer, and the paint.

import { ask, CANNOT_SAVE, Refusal } from "./api.js";
import { drawClasses, drawDoubt } from "./colouring.js";
import { byId, sentence } from "./dom.js";
import { app, classes, classOf, follow, LIVE, onChange, update } from "./store.js";
import { setFrameSize } from "./viewport.js";

const LIVE_PERIOD_MS = 150;
const PAINT_BOOST = 0.3; // of opacity, by which paint stands out from the prediction

const [picture, overlay, paint] = ["picture", "overlay", "paint"].map((id) => byId(id).getContext("2d"));
const stage = byId("stage");

let mask = null; // these two are what `loadPlanes` gives
let prediction = null;
let paintImage = null;
let liveTicks = 0;
let strokeInHand = null;
let savedStrokes = []; // each with a revision, which the page draws itself until a mask comes that has them

export function setStrokeInHand(stroke) {
  strokeInHand = stroke;
}

export function showUntilLoaded(edit, revision) {
  savedStrokes.push({ ...edit, revision });
  update();
}

async function loadPlanes(what, frame) {
  const { headers, body } = await ask(what, { frame }, { as: "arrayBuffer" });
  const [revision, width, height] = ["Revision", "Width", "Height"].map((key) =>
    Number(headers.get(`X-${key}`)),
  );
  const values = new Uint8Array(body, 0, width * height);
  return { frame, revision, width, height, values, doubt: new Uint8Array(body, width * height) };
}

/** Loads something of the wanted frame. A lost connection is told elsewhere, and is followed by a new try. */
function followFrame(inputs, load) {
  follow(
    () => [app.frame, app.frame === LIVE ? liveTicks : 0, inputs()],
    async () => {
      const frame = app.frame;
      if (frame === null) return;
      await load(frame).catch((error) => {
        if (!(error instanceof Refusal) || error.status === CANNOT_SAVE) return; // the banner tells of those
        update({ frameProblem: { frame, text: sentence(error.message) } });
      });
    },
  );
}

const ifWanted = (planes) => (planes.frame === app.frame ? planes : null);

followFrame(
  () => app.view,
  async (frame) => {
    const { headers, body } = await ask("picture", { frame, view: app.view }, { as: "blob" });
    const bitmap = await createImageBitmap(body);
    if (frame !== app.frame && app.frame === app.shown) return; // the user has stayed after all
    const { width, height } = bitmap;
    for (const { canvas } of [picture, overlay, paint]) {
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    }
    picture.drawImage(bitmap, 0, 0);
    bitmap.close();
    setFrameSize(width, height);
    update({ shown: frame, shownDigest: Number(headers.get("X-Digest")) });
    update({ shownView: headers.get("X-View"), views: headers.get("X-Views").split(",") });
  },
);

followFrame(
  () => [app.server.masks.get(app.frame)?.revision, app.answered],
  async (frame) => {
    if (frame !== LIVE) mask = ifWanted(await loadPlanes("mask", frame)) ?? mask;
  },
);

followFrame(
  () => [app.server.model.exists, app.server.model.revision],
  async (frame) => {
    prediction = app.server.model.exists ? await loadPlanes("prediction", frame) : null;
  },
);

setInterval(() => {
  if (app.frame !== LIVE || document.hidden || app.connection !== "open") return;
  liveTicks += 1;
  update();
}, LIVE_PERIOD_MS);

const ifShown = (planes) => (planes?.frame === app.shown && planes.width ? planes : null);
const paintOpacity = () => Math.min(app.opacity + PAINT_BOOST, 1);

function put(context, image) {
  if (image) context.putImageData(image, 0, 0);
  else context.clearRect(0, 0, context.canvas.width, context.canvas.height);
}

function drawStroke({ points, radius, value }) {
  paint.beginPath();
  paint.moveTo(...points[0]);
  for (const [x, y] of points) paint.lineTo(x + 0.01, y); // a line of no length would not be drawn
  Object.assign(paint, { lineWidth: 2 * radius, lineCap: "round", lineJoin: "round" });
  paint.strokeStyle = classOf(value)?.colour ?? "black";
  paint.globalCompositeOperation = value === null ? "destination-out" : "source-over";
  paint.globalAlpha = value === null ? 1 : paintOpacity();
  paint.stroke();
}

export function drawPaint() {
  put(paint, paintImage);
  savedStrokes = savedStrokes.filter(({ revision }) => !(revision <= mask?.revision));
  for (const edit of [...savedStrokes, ...app.unsent, strokeInHand]) {
    const isOfClass = edit?.value === null || classOf(edit?.value ?? null);
    if (edit?.points && edit.frame === app.shown && isOfClass) drawStroke(edit);
  }
}

/** Calls `draw` only when one of the inputs is another than last time. */
function whenChanged(draw) {
  let last = [];
  return (...inputs) => {
    if (inputs.some((input, i) => input !== last[i])) draw(...inputs);
    last = inputs;
  };
}

const colourPaint = whenChanged((planes) => {
  paintImage = planes && drawClasses(planes, classes(), paintOpacity(), true);
});

const drawOverlay = whenChanged((planes, painted, kind) => {
  if (!planes || !kind) put(overlay, null);
  else if (kind === "doubt") put(overlay, drawDoubt(planes));
  else put(overlay, drawClasses(planes, classes(), app.opacity, false, painted?.values));
});

onChange(() => {
  const look = JSON.stringify([app.opacity, classes().map((each) => [each.value, each.colour])]);
  const painted = app.showsPaint ? ifShown(mask) : null;
  colourPaint(painted, look);
  drawPaint();
  drawOverlay(ifShown(prediction), painted, app.overlay, look);
  byId("sheet").hidden = app.shown === null;
  byId("doubt-legend").hidden = !(app.overlay === "doubt" && ifShown(prediction));
  const problem = app.frameProblem?.frame === app.frame ? app.frameProblem.text : "";
  Object.assign(byId("frame-problem"), { hidden: !problem, textContent: problem });
  stage.dataset.frame = app.shown ?? "none";
  stage.dataset.mask = ifShown(mask)?.revision ?? "none";
  stage.dataset.prediction = ifShown(prediction)?.revision ?? "none";
});
