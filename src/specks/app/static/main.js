// The page's entry. Each part wires itself to the state as it is imported.

import { $, alarm, plural } from "./dom.js";
import "./keys.js";
import "./list.js";
import "./models.js";
import { openingView } from "./navigation.js";
import "./report.js";
import { isSaving } from "./saving.js";
import "./specimen.js";
import { isLearning, state, update, watch } from "./state.js";
import { keepInSync } from "./sync.js";

const SAVING = { saved: "Saved", saving: "Saving…", refused: "Not saved" };

let isGreeted = false;

function greet() {
  const { folder, edits, ready, notices, is_results } = state.folder;
  $("#folder").textContent = folder;
  document.title = `${folder} · specks`;
  $("#saved").title = edits;
  if (!ready || isGreeted) return;
  isGreeted = true;
  if (state.tool === "box" && !state.undoable) update({ tool: is_results ? "select" : isLearning() ? "pick" : "box" });
  if (notices.length)
    alarm(notices[0] + (notices.length > 1 ? ` (And ${plural(notices.length - 1, "more warning")}.)` : ""));
}

watch(["folder"], greet);
watch(["saving"], () => {
  $("#saved").dataset.state = state.saving;
  $("#saved").textContent =
    SAVING[state.saving] ?? (isSaving() ? "Not saved: the server has stopped" : "The server has stopped");
});
$("#alarm button").addEventListener("click", () => ($("#alarm").hidden = true));

update({ view: openingView, saving: "saved" });
keepInSync();
