// The mouse, pen and fingers on the stage.

import { byId, toast } from "./dom.js";
import { drawPaint, wetStrokes } from "./layers.js";
import { send } from "./outbox.js";
import { app, classOf, currentTool, onChange, update } from "./store.js";
import { inFrame, onStage, panBy, viewport, zoomBy } from "./viewport.js";

const MOST_POINTS = 10000; // a longer stroke is sent in pieces
const SHORTEST_STEP_PX = 0.5;
const PINCH_GRACE_MS = 300; // a second finger within this time means that the first was not painting
const WHEEL_RATE = 0.0015; // of zoom, for each pixel of scrolling
const TRACKPAD_PINCH_RATE = 0.01;
const LINE_PX = 33;

const stage = byId("stage");
const cursor = byId("cursor");
const pointers = new Map(); // where each one that is down lies on the stage
let painting = null; // { pointerId, isTouch, began, stroke or fill }
let hasSeenPen = false;
let hover = null;

function begin(event) {
  const tool = currentTool();
  if (tool !== "eraser" && !classOf(app.value)) return toast("Add a class to paint with.");
  painting = { pointerId: event.pointerId, isTouch: event.pointerType === "touch", began: event.timeStamp };
  const place = { frame: app.shown, value: tool === "eraser" ? null : app.value };
  if (tool === "fill") {
    painting.fill = { kind: "fill", ...place, point: inFrame(event), reach: app.reach };
  } else {
    painting.stroke = { kind: "stroke", ...place, points: [inFrame(event)], radius: app.size / 2 };
    wetStrokes.add(painting.stroke);
  }
  update({ showsPaint: true, wantsLeastSure: false });
}

function extend(event) {
  const { points } = painting.stroke;
  const between = event.getCoalescedEvents?.() ?? [];
  for (const [x, y] of [...between, event].map(inFrame)) {
    const [lastX, lastY] = points.at(-1);
    if (Math.hypot(x - lastX, y - lastY) >= SHORTEST_STEP_PX) points.push([x, y]);
  }
  drawPaint();
  if (points.length > MOST_POINTS) {
    commit();
    begin(event);
  }
}

async function commit() {
  const { stroke, fill } = painting;
  painting = null;
  const answer = await send(stroke ?? fill);
  if (!answer) wetStrokes.delete(stroke);
  else if (stroke) stroke.revision = answer.revision;
  update();
}

function abandon() {
  wetStrokes.delete(painting.stroke);
  painting = null;
  update();
}

/** The middle of the pointers that are down, and how far apart they are. */
function spread() {
  const [first, second = first] = pointers.values();
  const gap = Math.hypot(first[0] - second[0], first[1] - second[1]);
  return { x: (first[0] + second[0]) / 2, y: (first[1] + second[1]) / 2, gap };
}

function move(event) {
  const before = spread();
  pointers.set(event.pointerId, onStage(event));
  const after = spread();
  panBy(after.x - before.x, after.y - before.y);
  if (before.gap && after.gap) zoomBy(after.gap / before.gap, after.x, after.y);
}

function drawCursor() {
  const tool = currentTool();
  stage.dataset.tool = tool;
  cursor.hidden = !hover || !["brush", "eraser"].includes(tool);
  if (cursor.hidden) return;
  const side = `${app.size * viewport.scale}px`;
  Object.assign(cursor.style, { left: `${hover[0]}px`, top: `${hover[1]}px`, width: side, height: side });
  cursor.style.setProperty("--colour", (tool === "brush" && classOf(app.value)?.colour) || "white");
}

stage.addEventListener("pointerdown", (event) => {
  if (app.shown === null) return;
  const isTouch = event.pointerType === "touch";
  hasSeenPen ||= event.pointerType === "pen";
  if (painting && !painting.isTouch) return; // a palm, resting while the pen paints
  if (painting) {
    const wasMeant = isTouch && painting.stroke && event.timeStamp - painting.began > PINCH_GRACE_MS;
    (wasMeant ? commit : abandon)();
  }
  if (!isTouch) pointers.clear();
  stage.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, onStage(event));
  const onlyMoves = event.button !== 0 || currentTool() === "pan" || (isTouch && hasSeenPen);
  if (pointers.size === 1 && !onlyMoves && app.connection !== "refused") begin(event);
});

stage.addEventListener("pointermove", (event) => {
  if (!app.server) return;
  hover = event.pointerType === "touch" ? null : onStage(event);
  drawCursor();
  if (!pointers.has(event.pointerId)) return;
  if (!painting) return move(event);
  pointers.set(event.pointerId, onStage(event));
  if (painting.stroke) extend(event);
});

for (const [type, end] of Object.entries({ pointerup: commit, pointercancel: abandon })) {
  stage.addEventListener(type, (event) => {
    pointers.delete(event.pointerId);
    if (painting?.pointerId === event.pointerId) end();
  });
}

stage.addEventListener("pointerleave", () => {
  hover = null;
  cursor.hidden = true;
});

stage.addEventListener("contextmenu", (event) => event.preventDefault());

stage.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PX);
    zoomBy(Math.exp(-pixels * (event.ctrlKey ? TRACKPAD_PINCH_RATE : WHEEL_RATE)), ...onStage(event));
  },
  { passive: false },
);

onChange(drawCursor);
