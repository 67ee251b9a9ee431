// The tools, their options, and what is shown on the stage.

import { all, byId, setPressed, setText } from "./dom.js";
import { send } from "./outbox.js";
import { app, onChange, update } from "./store.js";
import { goTo } from "./strip.js";
import { fit, zoomBy } from "./viewport.js";

const ZOOM_STEP = 1.4;
const SIZE_STEP = 1.25;
const REACH_WORDS = {
  surface: ["Flat", "Curved", "How far the fill follows a surface that bends"],
  patch: ["Same", "Similar", "How far the fill follows a shade that changes"],
};

export function stepSize(direction) {
  const { min, max } = byId("size");
  const size = direction > 0 ? Math.ceil(app.size * SIZE_STEP) : Math.floor(app.size / SIZE_STEP);
  update({ size: Math.min(Math.max(size, Number(min)), Number(max)) });
}

export function nextView() {
  update({ view: app.views[(app.views.indexOf(app.shownView) + 1) % app.views.length] });
}

for (const button of all("button[data-tool]")) {
  button.onclick = () => update({ tool: button.dataset.tool });
}
for (const button of all("[data-view]")) {
  button.onclick = () => update({ view: button.dataset.view });
}
for (const button of all("[data-overlay]")) {
  const { overlay } = button.dataset;
  button.onclick = () => update({ overlay: app.overlay === overlay ? null : overlay });
}
for (const name of ["size", "reach", "opacity"]) {
  byId(name).oninput = (event) => update({ [name]: event.target.valueAsNumber });
}
for (const kind of ["undo", "redo"]) {
  byId(kind).onclick = async () => {
    const answer = await send({ kind }).answer;
    if (answer?.frame) goTo(answer.frame); // so that no change goes unseen
  };
}
byId("show-paint").onclick = () => update({ showsPaint: !app.showsPaint });
byId("zoom-in").onclick = () => zoomBy(ZOOM_STEP);
byId("zoom-out").onclick = () => zoomBy(1 / ZOOM_STEP);
byId("zoom-fit").onclick = fit;

onChange(() => {
  for (const button of all("button[data-tool]")) setPressed(button, button.dataset.tool === app.tool);
  for (const button of all("[data-overlay]")) setPressed(button, button.dataset.overlay === app.overlay);
  for (const button of all("[data-view]")) {
    button.hidden = !app.views.includes(button.dataset.view);
    setPressed(button, button.dataset.view === app.shownView);
  }
  setPressed(byId("show-paint"), app.showsPaint);
  for (const name of ["size", "reach", "opacity"]) byId(name).value = app[name];
  setText(byId("size-text"), `${app.size} px`);
  byId("size-option").hidden = app.tool === "fill";
  byId("reach-option").hidden = app.tool !== "fill";
  const [least, most, title] = REACH_WORDS[app.views.includes("depth") ? "surface" : "patch"];
  setText(byId("least-reach"), least);
  setText(byId("most-reach"), most);
  byId("reach-option").title = title;
  // An edit that is still on its way may be what there is to undo or redo.
  const isOpen = app.connection === "open";
  byId("undo").disabled = !(isOpen && (app.server.canUndo || app.unsent.length));
  byId("redo").disabled = !(isOpen && (app.server.canRedo || app.unsent.length));
});
