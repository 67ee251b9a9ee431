// Starts the page. Each of these modules attaches itself to its own part of it.

import "./gestures.js";
import "./guide.js";
import "./keys.js";
import "./model.js";
import "./status.js";
import { listen } from "./api.js";
import { all, byId } from "./dom.js";
import { sendLeftovers } from "./outbox.js";
import { onChange } from "./store.js";

let hasBegun = false;

onChange(() => {
  if (hasBegun) return;
  hasBegun = true;
  sendLeftovers();
});

byId("help").onclick = () => byId("help-dialog").showModal();
for (const button of all("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}

listen();
