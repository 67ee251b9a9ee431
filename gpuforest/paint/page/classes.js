// The list of classes: choosing, adding, renaming, recolouring and removing them.

import { byId, counted, fromTemplate, setPressed, setText, toast } from "./dom.js";
import { send, sendDraft, setDraft } from "./outbox.js";
import { app, classes, classesOn, classOf, onChange, paintedNames, update } from "./store.js";

const KEYED_CLASSES = 9;

const list = byId("classes");
const rows = new Map(); // by the class's key

export function choose(key) {
  update({ chosen: key, tool: app.tool === "fill" ? "fill" : "brush" });
  rows.get(key)?.row.scrollIntoView({ block: "nearest" });
}

const isNameTaken = (name) => classes().some((each) => each.name === name);

function beginRenaming(key) {
  const { chooser, field } = rows.get(key);
  if (!field.hidden) return;
  chooser.hidden = true;
  Object.assign(field, { hidden: false, value: classOf(key).name });
  field.focus();
  field.select();
}

function endRenaming(key, isKept) {
  const { chooser, field } = rows.get(key) ?? {};
  if (!field || field.hidden) return;
  field.hidden = true;
  chooser.hidden = false;
  const name = field.value.trim();
  const isRefused = name !== classOf(key)?.name && isNameTaken(name);
  if (isKept && isRefused) toast(`There is already a class named “${name}”.`);
  if (isKept && !isRefused) sendDraft();
  else setDraft(null);
}

function askToRemove(key) {
  const { name, value } = classOf(key);
  const remove = () => send({ kind: "remove class", value: key });
  const painted = paintedNames().filter((frame) => classesOn(frame).includes(value));
  const waiting = app.unsent.filter((edit) => edit.frame && edit.value === key).map((edit) => edit.frame);
  const nFrames = new Set([...painted, ...waiting]).size;
  if (!nFrames) return remove();
  setText(byId("remove-title"), `Remove “${name}”?`);
  setText(byId("remove-text"), `Its paint is erased from ${counted(nFrames, "frame")}. Undo brings it back.`);
  byId("confirm-remove").onclick = remove;
  byId("remove-dialog").showModal();
}

function newRow(key) {
  const row = fromTemplate("class-row");
  const [swatch, chooser, field, renamer, remover] = row.children;
  const draftOf = (change) => ({ kind: "change class", value: key, ...change });
  chooser.onclick = () => choose(key);
  renamer.onclick = () => beginRenaming(key);
  // A first click may bring this button, or the next row's, under the pointer.
  remover.onclick = (event) => event.detail > 1 || askToRemove(key);
  row.ondblclick = (event) => event.target === swatch || beginRenaming(key);
  field.oninput = () => {
    const name = field.value.trim();
    setDraft(name && name !== classOf(key).name ? draftOf({ name }) : null);
  };
  field.onblur = () => endRenaming(key, true);
  field.onkeydown = (event) => {
    if (["Enter", "Escape"].includes(event.key) && !event.isComposing)
      endRenaming(key, event.key === "Enter");
  };
  swatch.oninput = () => setDraft(draftOf({ colour: swatch.value }));
  swatch.onchange = sendDraft;
  swatch.onblur = sendDraft;
  rows.set(key, { row, swatch, chooser, field, renamer, remover });
  return rows.get(key);
}

function drawRow({ key, name, value, colour }, position) {
  const { row, swatch, chooser, renamer, remover } = rows.get(key) ?? newRow(key);
  if (list.children[position] !== row) list.insertBefore(row, list.children[position] ?? null);
  if (!app.isDrafting) swatch.value = colour;
  row.style.setProperty("--colour", colour);
  row.classList.toggle("chosen", key === app.chosen);
  setPressed(chooser, key === app.chosen);
  setText(chooser.querySelector(".name"), name);
  setText(chooser.querySelector("kbd"), position < KEYED_CLASSES ? String(position + 1) : "");
  chooser.title = value === undefined ? name : `${name} (${value} in the masks)`;
  chooser.setAttribute("aria-label", name);
  swatch.setAttribute("aria-label", `Colour of ${name}`);
  renamer.setAttribute("aria-label", `Rename ${name}`);
  remover.setAttribute("aria-label", `Remove ${name}`);
}

function drawClasses() {
  const shown = classes();
  const keys = shown.map((each) => each.key);
  if (keys.length && !keys.includes(app.chosen)) update({ chosen: keys[0] });
  for (const [key, { row }] of rows) {
    if (keys.includes(key)) continue;
    rows.delete(key);
    row.remove();
  }
  shown.forEach(drawRow);
}

// The row is there at once, so that what is typed next is its name and no shortcut.
byId("add-class").onclick = () => {
  const others = classes();
  let number = others.length + 1;
  while (isNameTaken(`class ${number}`)) number += 1;
  const { spareColours } = app.server;
  const colour = spareColours.find((spare) => others.every((each) => each.colour !== spare));
  const { edit } = send({ kind: "add class", name: `class ${number}`, colour: colour ?? spareColours[0] });
  drawClasses();
  choose(edit.id);
  beginRenaming(edit.id);
};

onChange(drawClasses);
