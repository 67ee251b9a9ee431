// The mouse, pen and fingers on the stage.

import { byId, toast } from "./dom.js";
import { drawPaint, setStrokeInHand, showUntilLoaded } from "./layers.js";
import { send } from "./outbox.js";
import { app, classOf, currentTool, onChange, shownFrame, update } from "./store.js";
import { goTo } from "./strip.js";
import { inFrame, onStage, panBy, viewport, zoomBy } from "./viewport.js";

const MOST_POINTS = 10000; // a longer stroke is sent in pieces
const SHORTEST_STEP_PX = 0.5;
// A second finger means that the first was not painting, unless that has been down this long and come this far.
const PINCH_GRACE_MS = 300;
const PINCH_GRACE_PX = 40;
const WHEEL_RATE = 0.0015; // of zoom, for each pixel of scrolling
const TRACKPAD_PINCH_RATE = 0.01;
const LINE_PX = 33;

const stage = byId("stage");
const cursor = byId("cursor");
const pointers = new Map(); // where each one that is down lies on the stage
let painting = null; // { pointerId, isTouch, began, edit }
let hasSeenPen = false;
let hover = null;

function setPainting(now) {
  painting = now;
  setStrokeInHand(now?.edit.kind === "stroke" ? now.edit : null);
  update({ isPainting: now !== null });
}

function begin(event) {
  const tool = currentTool();
  if (tool !== "eraser" && !classOf(app.chosen)) return toast("Add a class to paint with.");
  const shape =
    tool === "fill"
      ? { kind: "fill", point: inFrame(event), reach: app.reach }
      : { kind: "stroke", points: [inFrame(event)], radius: app.size / 2 };
  const edit = { ...shape, ...shownFrame(), value: tool === "eraser" ? null : app.chosen };
  const { pointerId, pointerType, timeStamp } = event;
  setPainting({ pointerId, isTouch: pointerType === "touch", began: timeStamp, edit });
  goTo(app.shown); // a frame that is still on its way must not take this one's place under the brush
  update({ showsPaint: true });
}

function extend(event) {
  const { points } = painting.edit;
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
  const { edit, answer } = send(painting.edit);
  setPainting(null);
  const saved = await answer;
  if (saved) showUntilLoaded(edit, saved.revision);
}

const abandon = () => setPainting(null);

function wasMeant({ edit: { points = [] }, began }, now) {
  const isFar = ([x, y]) => Math.hypot(x - points[0][0], y - points[0][1]) * viewport.scale > PINCH_GRACE_PX;
  return now - began > PINCH_GRACE_MS && points.some(isFar);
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
  cursor.style.setProperty("--colour", (tool === "brush" && classOf(app.chosen)?.colour) || "white");
}

stage.addEventListener("pointerdown", (event) => {
  document.activeElement?.blur(); // a finger leaves the focus where it is, with a name half entered
  if (app.shown === null) return;
  const isTouch = event.pointerType === "touch";
  hasSeenPen ||= event.pointerType === "pen";
  if (painting && !painting.isTouch) return; // a palm, resting while the pen paints
  if (painting) (isTouch && wasMeant(painting, event.timeStamp) ? commit : abandon)();
  if (!isTouch) pointers.clear();
  stage.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, onStage(event));
  const onlyMoves = event.button !== 0 || currentTool() === "pan" || (isTouch && hasSeenPen);
  if (pointers.size === 1 && !onlyMoves) begin(event);
});

stage.addEventListener("pointermove", (event) => {
  if (!app.server) return;
  hover = event.pointerType === "touch" ? null : onStage(event);
  drawCursor();
  if (!pointers.has(event.pointerId)) return;
  if (!painting) return move(event);
  pointers.set(event.pointerId, onStage(event));
  if (painting.edit.points) extend(event);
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
