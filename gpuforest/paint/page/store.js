// What the page knows and shows. Each part of the page draws itself from this whenever it changes.

/** Stands in the place of a frame's name for the camera's newest frame. */
export const LIVE = "";

export const app = {
  server: null, // the server's last state
  connection: "opening", // "open", "lost", or "refused" once the server has another token
  reconnections: 0,
  unsent: 0, // edits that the server has not yet saved
  answered: 0,
  savingProblem: null,
  names: [], // of all frames, in the strip's order
  onlyPainted: false,
  frame: null, // the one that is wanted
  shown: null, // the one whose picture is on the stage
  frameProblem: null,
  tool: "brush",
  isSpaceHeld: false,
  value: null, // of the chosen class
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

export const classOf = (value) => app.server.classes.find((each) => each.value === value);
export const classesOn = (name) => app.server.masks.get(name)?.classes ?? [];
export const paintedNames = () => app.names.filter((name) => classesOn(name).length);
export const currentTool = () => (app.isSpaceHeld || app.shown === LIVE ? "pan" : app.tool);
