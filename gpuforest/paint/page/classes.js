// The list of classes: choosing, adding, renaming, recolouring and removing them.

import { byId, counted, fromTemplate, setPressed, setText } from "./dom.js";
import { send } from "./outbox.js";
import { app, classesOn, classOf, onChange, paintedNames, update } from "./store.js";

const KEYED_CLASSES = 9;

const list = byId("classes");
const rows = new Map(); // by the class's value

export function choose(value) {
  update({ value, tool: app.tool === "fill" ? "fill" : "brush" });
  rows.get(value)?.row.scrollIntoView({ block: "nearest" });
}

function beginRenaming(value) {
  const { chooser, field } = rows.get(value);
  chooser.hidden = true;
  Object.assign(field, { hidden: false, value: classOf(value).name });
  field.focus();
  field.select();
}

function endRenaming(value, isKept) {
  const { chooser, field } = rows.get(value) ?? {};
  if (!field || field.hidden) return;
  field.hidden = true;
  chooser.hidden = false;
  if (isKept && field.value !== classOf(value)?.name)
    send({ kind: "change class", value, name: field.value });
}

function askToRemove(value) {
  const remove = () => send({ kind: "remove class", value });
  const nFrames = paintedNames().filter((name) => classesOn(name).includes(value)).length;
  if (!nFrames) return remove();
  setText(byId("remove-title"), `Remove “${classOf(value).name}”?`);
  setText(byId("remove-text"), `Its paint is erased from ${counted(nFrames, "frame")}. Undo brings it back.`);
  byId("confirm-remove").onclick = remove;
  byId("remove-dialog").showModal();
}

function newRow(value) {
  const row = fromTemplate("class-row");
  const [swatch, chooser, field, renamer, remover] = row.children;
  chooser.onclick = () => choose(value);
  chooser.ondblclick = () => beginRenaming(value);
  renamer.onclick = () => beginRenaming(value);
  remover.onclick = () => askToRemove(value);
  field.onblur = () => endRenaming(value, true);
  field.onkeydown = (event) => {
    if (["Enter", "Escape"].includes(event.key) && !event.isComposing)
      endRenaming(value, event.key === "Enter");
  };
  swatch.onchange = async () => {
    await send({ kind: "change class", value, colour: swatch.value });
    swatch.value = classOf(value)?.colour;
  };
  rows.set(value, { row, swatch, chooser, field, renamer, remover });
  return rows.get(value);
}

function drawRow({ name, value, colour }, position) {
  const { row, swatch, chooser, renamer, remover } = rows.get(value) ?? newRow(value);
  if (list.children[position] !== row) list.insertBefore(row, list.children[position] ?? null);
  if (row.style.getPropertyValue("--colour") !== colour) swatch.value = colour; // not while it is being picked
  row.style.setProperty("--colour", colour);
  row.classList.toggle("chosen", value === app.value);
  setPressed(chooser, value === app.value);
  setText(chooser.querySelector(".name"), name);
  setText(chooser.querySelector("kbd"), position < KEYED_CLASSES ? String(position + 1) : "");
  chooser.title = `${name} (${value} in the masks)`;
  chooser.setAttribute("aria-label", name);
  swatch.setAttribute("aria-label", `Colour of ${name}`);
  renamer.setAttribute("aria-label", `Rename ${name}`);
  remover.setAttribute("aria-label", `Remove ${name}`);
}

function drawClasses() {
  const { classes } = app.server;
  if (!classOf(app.value) && classes.length) update({ value: classes[0].value });
  for (const [value, { row }] of rows) {
    if (classOf(value)) continue;
    rows.delete(value);
    row.remove();
  }
  classes.forEach(drawRow);
}

byId("add-class").onclick = async () => {
  const answer = await send({ kind: "add class" });
  if (!classOf(answer?.value)) return;
  drawClasses();
  choose(answer.value);
  beginRenaming(answer.value);
};

onChange(drawClasses);
