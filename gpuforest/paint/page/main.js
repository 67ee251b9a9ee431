// Starts the page. Each of these modules attaches itself to its own part of it.

import "./features.js";
import "./gestures.js";
import "./guide.js";
import "./keys.js";
import "./model.js";
import "./status.js";
import "./training.js";
import { listen } from "./api.js";
import { all, byId } from "./dom.js";

byId("help").onclick = () => byId("help-dialog").showModal();
for (const button of all("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}

listen();
