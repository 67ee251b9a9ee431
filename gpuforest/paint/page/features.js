// What the model sees: a choice among the families of features that the frames allow.

import { byId, fromTemplate, setPressed, toast } from "./dom.js";
import { send } from "./outbox.js";
import { app, onChange } from "./store.js";

const ABOUT = {
  depth: ["Depth", "How far each pixel is, beside those around it"],
  shape: ["Shape", "Which way surfaces face, and how high they are"],
  colour: ["Colour", "Colour and texture. The model then needs colour wherever it is used"],
  infrared: ["Infrared", "The model then needs infrared wherever it is used"],
  dinov2: ["DINOv2", "What a pretrained network sees in the colour. It needs fewer strokes, and is slower"],
};

const buttons = new Map(); // by family

function chosen() {
  const waiting = app.unsent.findLast((edit) => edit.kind === "choose features");
  return waiting?.features ?? app.server.features.chosen;
}

function toggle(family) {
  const now = chosen();
  const features = now.includes(family) ? now.filter((each) => each !== family) : [...now, family];
  const obstacle = features.length ? app.server.features.obstacles[family] : "the model must see something";
  if (obstacle) toast(`That cannot be changed: ${obstacle}.`);
  else send({ kind: "choose features", features });
}

function newButton(family) {
  const [textContent, title] = ABOUT[family] ?? [family, ""];
  const button = Object.assign(fromTemplate("family"), { title, onclick: () => toggle(family) });
  button.append(textContent);
  button.setAttribute("aria-label", `The model sees ${textContent}`);
  buttons.set(family, button);
  return byId("features").appendChild(button);
}

onChange(() => {
  for (const [family, obstacle] of Object.entries(app.server.features.obstacles)) {
    const button = buttons.get(family) ?? newButton(family);
    setPressed(button, chosen().includes(family));
    button.classList.toggle("unavailable", obstacle !== null);
  }
});
