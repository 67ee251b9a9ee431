// Where the frame lies on the stage: its zoom, and how far it has been panned.

import { byId } from "./dom.js";
import { update } from "./store.js";

const MARGIN_PX = 12;
const MOST_SCALE = 40;
const SHARP_SCALE = 3; // from here on, pixels are drawn as squares
const KEPT_IN_SIGHT_PX = 60;

const stage = byId("stage");
const sheet = byId("sheet");
const frame = { width: 1, height: 1 };
let isFitted = true;

export const viewport = { scale: 1, x: 0, y: 0 };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function fittingScale() {
  const across = (stage.clientWidth - 2 * MARGIN_PX) / frame.width;
  const down = (stage.clientHeight - 2 * MARGIN_PX) / frame.height;
  return Math.max(Math.min(across, down), 0.01);
}

function place(scale, x, y) {
  viewport.scale = scale;
  viewport.x = clamp(x, KEPT_IN_SIGHT_PX - frame.width * scale, stage.clientWidth - KEPT_IN_SIGHT_PX);
  viewport.y = clamp(y, KEPT_IN_SIGHT_PX - frame.height * scale, stage.clientHeight - KEPT_IN_SIGHT_PX);
  sheet.style.transform = `translate(${viewport.x}px, ${viewport.y}px) scale(${scale})`;
  sheet.classList.toggle("magnified", scale >= SHARP_SCALE);
  byId("zoom-fit").textContent = `${Math.round(100 * scale)}%`;
  update();
}

export function fit() {
  const scale = fittingScale();
  isFitted = true;
  place(
    scale,
    (stage.clientWidth - frame.width * scale) / 2,
    (stage.clientHeight - frame.height * scale) / 2,
  );
}

/** A frame of the same size as the last keeps the zoom. */
export function setFrameSize(width, height) {
  if (width === frame.width && height === frame.height) return;
  Object.assign(frame, { width, height });
  sheet.style.width = `${width}px`;
  sheet.style.height = `${height}px`;
  fit();
}

export function panBy(across, down) {
  isFitted = false;
  place(viewport.scale, viewport.x + across, viewport.y + down);
}

/** The point (x, y) of the stage stays where it is. */
export function zoomBy(factor, x = stage.clientWidth / 2, y = stage.clientHeight / 2) {
  const scale = clamp(viewport.scale * factor, Math.min(fittingScale() / 2, 1), MOST_SCALE);
  const ratio = scale / viewport.scale;
  isFitted = false;
  place(scale, x - (x - viewport.x) * ratio, y - (y - viewport.y) * ratio);
}

export function onStage(event) {
  const box = stage.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

/** In the frame's pixels, to a tenth. */
export function inFrame(event) {
  const [x, y] = onStage(event);
  return [x - viewport.x, y - viewport.y].map((offset) => Math.round((10 * offset) / viewport.scale) / 10);
}

new ResizeObserver(() => (isFitted ? fit() : panBy(0, 0))).observe(stage);
