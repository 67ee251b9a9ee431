// The strip of frames. Only the tiles in sight exist, so it can be thousands long.

import { ask, Refusal } from "./api.js";
import { byId, counted, fromTemplate, setPressed, setText, toast } from "./dom.js";
import { send } from "./outbox.js";
import {
  app,
  classesOn,
  classOf,
  follow,
  LIVE,
  onChange,
  paintedNames,
  stagedFrame,
  update,
} from "./store.js";

const TILE_PX = 104; // from one tile to the next
const SPARE_TILES = 2; // on each side of those in sight
const MOST_LOADING = 2; // thumbnails at a time, which leaves connections for painting
const KEPT_THUMBNAILS = 500;
const MOST_DOTS = 6;
const LONGEST_LABEL = 12;

const strip = byId("strip");
const tiles = new Map(); // by the frame's name
const thumbnails = new Map(); // by name: an address, or null while it is loading or if there is none
let nLoading = 0;
let scrolledTo = null;

const labelOf = (name) => (name === LIVE ? "Camera" : name);

function listed() {
  const names = app.onlyPainted ? paintedNames() : app.names;
  return app.server.frames.isLive ? [LIVE, ...names] : names;
}

export function goTo(frame) {
  if (app.connection !== "open" && frame !== app.shown) {
    return toast("Other frames cannot be shown until the server is back.");
  }
  history.replaceState(null, "", `#${new URLSearchParams({ frame })}`); // for a reload
  update({ frame, frameProblem: frame === app.frame ? app.frameProblem : null, wantsLeastSure: false });
}

function step(direction) {
  const names = listed();
  const next = names[Math.max(names.indexOf(app.frame) + direction, 0)];
  if (next !== undefined) goTo(next);
}

async function loadThumbnail(frame) {
  thumbnails.set(frame, null);
  nLoading += 1;
  try {
    const { body } = await ask("thumbnail", { frame }, { as: "blob" });
    thumbnails.set(frame, URL.createObjectURL(body));
  } catch (error) {
    if (!(error instanceof Refusal)) thumbnails.delete(frame);
  }
  if (thumbnails.size > KEPT_THUMBNAILS) {
    const [[oldest, address]] = thumbnails;
    URL.revokeObjectURL(address);
    thumbnails.delete(oldest);
  }
  nLoading -= 1;
  drawTiles();
}

function newTile(name) {
  const tile = fromTemplate("tile");
  const label = labelOf(name);
  tile.title = label;
  tile.querySelector(".name").textContent =
    label.length > LONGEST_LABEL ? `…${label.slice(1 - LONGEST_LABEL)}` : label;
  tile.onclick = () => goTo(name);
  tiles.set(name, tile);
  return byId("tiles").appendChild(tile);
}

function dotOf(colour) {
  const dot = document.createElement("i");
  dot.style.background = colour;
  return dot;
}

function drawTile(name, position) {
  const tile = tiles.get(name) ?? newTile(name);
  const colours = classesOn(name).map((value) => classOf(value)?.colour);
  tile.style.left = `${position * TILE_PX}px`;
  tile.classList.toggle("painted", colours.length > 0);
  tile.setAttribute("aria-current", name === stagedFrame());
  tile.setAttribute("aria-label", labelOf(name) + (colours.length ? ", painted" : ""));
  if (tile.dataset.colours !== colours.join()) {
    tile.dataset.colours = colours.join();
    tile.querySelector(".dots").replaceChildren(...colours.slice(0, MOST_DOTS).map(dotOf));
  }
  if (name === LIVE) tile.dataset.badge = "Live";
  else if (name === app.server.model.leastSure) tile.dataset.badge = "Least sure";
  else delete tile.dataset.badge;
  const image = tile.querySelector("img");
  if (image.hidden && thumbnails.get(name))
    Object.assign(image, { src: thumbnails.get(name), hidden: false });
  const mayLoad = app.connection === "open" && (app.shown !== null || app.frameProblem);
  if (!thumbnails.has(name) && nLoading < MOST_LOADING && mayLoad) loadThumbnail(name);
}

function drawTiles() {
  if (!app.server) return;
  const names = listed();
  byId("tiles").style.width = `${names.length * TILE_PX}px`;
  const position = names.indexOf(app.frame);
  const wish = JSON.stringify([app.frame, app.onlyPainted]);
  if (position >= 0 && wish !== scrolledTo) {
    scrolledTo = wish;
    const offset = position * TILE_PX - strip.scrollLeft;
    if (offset < 0 || offset + TILE_PX > strip.clientWidth)
      strip.scrollLeft += offset - (strip.clientWidth - TILE_PX) / 2;
  }
  const first = Math.max(Math.floor(strip.scrollLeft / TILE_PX) - SPARE_TILES, 0);
  const inSight = names.slice(
    first,
    Math.ceil((strip.scrollLeft + strip.clientWidth) / TILE_PX) + SPARE_TILES,
  );
  for (const [name, tile] of tiles) {
    if (inSight.includes(name)) continue;
    tile.remove();
    tiles.delete(name);
  }
  for (const [i, name] of inSight.entries()) drawTile(name, first + i);
}

/** The frame that the address names, once a recording has been read as far as that; or else the first. */
function chooseFirstFrame() {
  const { isLive, isReading } = app.server.frames;
  const named = new URLSearchParams(location.hash.slice(1)).get("frame");
  if (app.names.includes(named)) goTo(named);
  else if (isLive) goTo(LIVE);
  else if (app.names.length && !(named && isReading)) goTo(paintedNames()[0] ?? app.names[0]);
}

follow(
  () => [app.server.frames.count, app.server.frames.isReading],
  async () => {
    const answer = await ask("frames").catch(() => null);
    if (!answer) return;
    update({ names: answer.body });
    if (app.frame === null) chooseFirstFrame();
  },
);

byId("previous").onclick = () => step(-1);
byId("following").onclick = () => step(1);
byId("all-frames").onclick = () => update({ onlyPainted: false });
byId("painted-frames").onclick = () => update({ onlyPainted: true });
byId("capture").onclick = async () => {
  const answer = await send({ kind: "capture" }).answer;
  if (answer) goTo(answer.frame);
};
strip.addEventListener("scroll", drawTiles);
strip.addEventListener("wheel", (event) => strip.scrollBy(event.deltaY, 0), { passive: true });
new ResizeObserver(drawTiles).observe(strip);

onChange(() => {
  const { expected } = app.server.frames;
  const position = app.names.indexOf(stagedFrame());
  setText(byId("frame-name"), labelOf(stagedFrame()) ?? "");
  setText(
    byId("frame-place"),
    position < 0 ? "" : `${(position + 1).toLocaleString("en")} of ${counted(app.names.length, "frame")}`,
  );
  setText(byId("reading"), expected ? `Reading the recording, for ${counted(expected, "frame")}…` : "");
  setText(byId("painted-frames"), `Painted (${paintedNames().length})`);
  setPressed(byId("all-frames"), !app.onlyPainted);
  setPressed(byId("painted-frames"), app.onlyPainted);
  byId("capture").hidden = app.frame !== LIVE;
  byId("capture").disabled = app.frame !== LIVE || app.connection !== "open";
  drawTiles();
});
