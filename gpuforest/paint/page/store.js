// What the page knows and shows. Each part of the page draws itself from this whenever it changes.

/** Stands in the place of a frame's name for the camera's newest frame. */
export const LIVE = "";

export const app = {
  server: null, // the server's last state
  connection: "opening", // "open", "lost", or "refused" once the server has another token
  reconnections: 0,
  unsent: [], // edits that the server has not yet saved
  strays: [], // those that it cannot, since their frames are of another source
  isDrafting: false, // a name is being typed, or a colour picked
  isPainting: false,
  answered: 0,
  savingProblem: null,
  names: [], // of all frames, in the strip's order
  onlyPainted: false,
  frame: null, // the one that is wanted
  shown: null, // the one whose picture is on the stage
  shownDigest: null,
  frameProblem: null,
  tool: "brush",
  isSpaceHeld: false,
  chosen: null, // the key of the class to paint with
  size: 16, // the brush's width in the frame's pixels
  reach: 0.5,
  view: "depth",
  shownView: "depth",
  views: ["depth", "height"],
  overlay: "prediction", // "doubt", or null
  showsPaint: true,
  opacity: 0.35,
  wantsLeastSure: false,
  showsGuide: true,
};

const renderers = [];
let isScheduled = false;

export function update(changes = {}) {
  Object.assign(app, changes);
  if (isScheduled) return;
  isScheduled = true;
  queueMicrotask(() => {
    isScheduled = false;
    if (app.server) for (const render of renderers) render();
  });
}

/** `render` is called after each change, once the server has first been heard from. */
export function onChange(render) {
  renderers.push(render);
}

/** Calls `load` whenever `inputs()` changes, one call at a time, so that only the newest wish waits. */
export function follow(inputs, load) {
  let loaded;
  let isBusy = false;
  onChange(async () => {
    const wanted = JSON.stringify([app.reconnections, inputs()]);
    if (isBusy || wanted === loaded) return;
    isBusy = true;
    loaded = wanted;
    try {
      await load();
    } finally {
      isBusy = false;
      update();
    }
  });
}

/** The server's, as the unsent edits will leave them. One that the page added has that edit's id as its key. */
export function classes() {
  const byKey = new Map(app.server.classes.map((each) => [each.key, each]));
  for (const { kind, id, value: key, name, colour } of app.unsent) {
    const old = byKey.get(key);
    if (kind === "add class" && !byKey.has(id)) byKey.set(id, { key: id, name, colour, pixels: 0 });
    if (kind === "remove class") byKey.delete(key);
    if (kind === "change class" && old) {
      byKey.set(key, { ...old, name: name ?? old.name, colour: colour ?? old.colour });
    }
  }
  return [...byKey.values()];
}

/** By its key, or by its value in the masks. */
export const classOf = (key) => classes().find((each) => each.key === key || each.value === key);
/** The frame that the stage is about: the wanted one only once its picture, or its problem, has come. */
export const stagedFrame = () =>
  app.frameProblem?.frame === app.frame ? app.frame : (app.shown ?? app.frame);
/** How an edit says which frame it is of. */
export const shownFrame = () => ({ frame: app.shown, digest: app.shownDigest });
export const classesOn = (name) => app.server.masks.get(name)?.classes ?? [];
export const paintedNames = () => app.names.filter((name) => classesOn(name).length);
export const currentTool = () => (app.isSpaceHeld || app.shown === LIVE ? "pan" : app.tool);
