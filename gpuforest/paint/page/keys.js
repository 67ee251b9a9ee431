// The keyboard. Most keys press a button, and so do nothing while that is disabled.

import { choose } from "./classes.js";
import { app, classes, update } from "./store.js";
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
  }),
);

let isTabbing = false; // so that the focus is where the user put it, and not where a click or a dialog left it

/** On a layout with no Latin letters, a key stands for the one in its place on a US keyboard. */
function keyOf({ key, code }) {
  const isOtherScript = /^[\p{L}\p{M}]+$/u.test(key) && !/\p{Script=Latin}/u.test(key);
  const place = { BracketLeft: "[", BracketRight: "]" }[code] ?? code.replace(/^(Key|Digit)/, "");
  return (isOtherScript || (code.startsWith("Digit") && /\p{L}/u.test(key)) ? place : key).toLowerCase();
}

function actionFor(event) {
  const key = keyOf(event);
  if ((event.ctrlKey || event.metaKey) && !event.altKey) {
    if (key === "z") return press(event.shiftKey ? "#redo" : "#undo");
    return key === "y" ? press("#redo") : undefined;
  }
  // With Alt a key is the browser's, but for the brackets, which some layouts type with it.
  if (event.altKey && !["[", "]"].includes(key)) return undefined;
  if (key === " ") return isTabbing && event.target.matches("button") ? undefined : () => {};
  if (key.startsWith("arrow") && event.target.matches("input")) return undefined;
  const chosen = /^[1-9]$/.test(key) && classes()[key - 1];
  return chosen ? () => choose(chosen.key) : ACTIONS.get(key);
}

addEventListener("keydown", (event) => {
  isTabbing ||= event.key === "Tab";
  if (!app.server || app.connection === "refused") return;
  if (event.target.matches("[type=text]") || document.querySelector("dialog[open]")) return;
  if (event.key === " ") update({ isSpaceHeld: true });
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  if (!app.isPainting) action();
});

addEventListener("keyup", (event) => {
  if (event.key === " ") update({ isSpaceHeld: false });
});

addEventListener("pointerdown", () => {
  isTabbing = false;
});

addEventListener("blur", () => update({ isSpaceHeld: false }));

// A slider that was dragged would otherwise keep the arrows for itself, and a button would keep Enter.
addEventListener("click", (event) => {
  if (event.detail) event.target.closest("button, [type=range]")?.blur();
});
