// Small helpers for the page's elements. Users' text only ever goes into `textContent` or an attribute.

export const byId = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) =>
  `${text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1))}.`;

/** Leaves text that is already right alone, which keeps a selection and spares a screen reader. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setPressed(button, isPressed) {
  button.setAttribute("aria-pressed", isPressed);
}

export function setStatus(element, status, text) {
  element.dataset.status = status;
  setText(element, text);
}

const TOAST_MS = 5000;
let toastTimer;

export function toast(text) {
  const element = byId("toast");
  element.textContent = text;
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => {
    element.hidden = true;
  }, TOAST_MS);
}
