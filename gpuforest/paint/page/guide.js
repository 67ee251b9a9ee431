// The hint below the stage, which says what to do next.

import { byId, setText } from "./dom.js";
import { app, classes, classOf, LIVE, onChange, paintedNames, update } from "./store.js";

const N_STEPS = 4;

/** The step's number, its heading and the rest. */
function hint() {
  const { model, fullModel } = app.server;
  const shown = classes();
  const bare = shown.filter((each) => !each.pixels);
  const nPainted = shown.length - bare.length;
  if (app.frame === LIVE && !model.exists) {
    return [
      1,
      "Capture a frame.",
      "Point the camera at a typical scene. Come back here for more, and to see the model run.",
    ];
  }
  if (shown.length < 2) {
    return [
      1,
      "Add two classes or more.",
      "Make one for each kind of thing to tell apart, the background too.",
    ];
  }
  if (nPainted === 0) {
    const { name } = classOf(app.chosen) ?? shown[0];
    return [
      1,
      `Drag across the picture to paint some “${name}”.`,
      "One stroke is enough. Rename or add classes in the list.",
    ];
  }
  if (nPainted === 1) {
    return [
      2,
      `Now choose “${bare[0].name}” in the list, and paint some of that.`,
      "The model then labels the whole frame.",
    ];
  }
  if (!model.exists && !model.problem) {
    return [
      2,
      "The model is learning.",
      "The first time after installing, it also compiles, which takes about a minute.",
    ];
  }
  if (bare.length && paintedNames().length === 1) {
    return [
      2,
      `Paint some “${bare[0].name}” too.`,
      "The model knows only the classes that you have painted.",
    ];
  }
  if (fullModel.stage === "done") {
    return [4, "Your model is saved.", "Paint more and train it again whenever you like."];
  }
  if (paintedNames().length < Math.min(3, app.names.length)) {
    return [
      3,
      "Paint where the model is wrong.",
      "When this frame looks right, go to the least sure frame and do the same.",
    ];
  }
  return [
    4,
    "Go on until new frames come out right.",
    "Then train the full model, to use it on a camera or a recording.",
  ];
}

byId("close-guide").onclick = () => update({ showsGuide: false });

onChange(() => {
  const [step, title, text] = hint();
  byId("guide").hidden = !app.showsGuide;
  setText(byId("guide-step"), `${step} of ${N_STEPS}`);
  setText(byId("guide-title"), title);
  setText(byId("guide-text"), text);
});
