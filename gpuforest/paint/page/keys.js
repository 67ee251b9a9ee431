// The keyboard. Most keys press a button, and so do nothing while that is disabled.

import { choose } from "./classes.js";
import { app, update } from "./store.js";
import { nextView, stepSize } from "./toolbar.js";

const press = (selector) => () => document.querySelector(selector).click();

const ACTIONS = new Map(
  Object.entries({
    b: press("button[data-tool=brush]"),
    e: press("button[data-tool=eraser]"),
    f: press("button[data-tool=fill]"),
    h: press("button[data-tool=pan]"),
    "[": () => stepSize(-1),
    "]": () => stepSize(1),
    arrowleft: press("#previous"),
    arrowright: press("#following"),
    n: press("#least-sure"),
    a: press("#accept"),
    c: press("#capture"),
    v: nextView,
    p: press("[data-overlay=prediction]"),
    d: press("[data-overlay=doubt]"),
    m: press("#show-paint"),
    "+": press("#zoom-in"),
    "=": press("#zoom-in"),
    "-": press("#zoom-out"),
    0: press("#zoom-fit"),
    "?": press("#help"),
    " ": () => update({ isSpaceHeld: true }),
  }),
);

function actionFor(event) {
  const key = event.key.toLowerCase();
  if ((event.ctrlKey || event.metaKey) && !event.altKey) {
    if (key === "z") return press(event.shiftKey ? "#redo" : "#undo");
    return key === "y" ? press("#redo") : undefined;
  }
  const isForControl =
    (key === " " && event.target.matches("button")) ||
    (key.startsWith("arrow") && (event.altKey || event.target.matches("input")));
  if (isForControl) return undefined;
  const chosen = /^[1-9]$/.test(key) && app.server.classes[key - 1];
  return chosen ? () => choose(chosen.value) : ACTIONS.get(key);
}

addEventListener("keydown", (event) => {
  if (!app.server || event.target.matches("[type=text]") || document.querySelector("dialog[open]")) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});

addEventListener("keyup", (event) => {
  if (event.key === " ") update({ isSpaceHeld: false });
});

addEventListener("blur", () => update({ isSpaceHeld: false }));

// A control that was clicked would otherwise keep the space bar and the arrows for itself.
addEventListener("click", (event) => {
  if (event.detail) event.target.closest("button, [type=range]")?.blur();
});
