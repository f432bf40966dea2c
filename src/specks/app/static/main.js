// The page's entry. Each part wires itself to the state as it is imported.

import { $, alarm, plural } from "./dom.js";
import "./guide.js";
import "./keys.js";
import "./list.js";
import "./models.js";
import { openingView } from "./navigation.js";
import "./player.js";
import "./report.js";
import { isSaving } from "./saving.js";
import "./specimen.js";
import { isLearning, state, update, watch } from "./state.js";
import { keepInSync } from "./sync.js";

const SAVING = { saved: "Saved", saving: "Saving…", refused: "Not saved" };

let isGreeted = false;

function greet() {
  const { folder, edits, notices, is_results } = state.folder;
  if (isGreeted) return;
  isGreeted = true;
  [$("#folder").textContent, document.title, $("#saved").title] = [folder, `${folder} · specks`, edits];
  update({ tool: is_results ? "select" : isLearning() ? "pick" : "box" });
  const more = notices.length > 1 ? ` (And ${plural(notices.length - 1, "more warning")}.)` : "";
  if (notices.length) alarm(notices[0] + more);
}

watch(["folder"], greet);
watch(["saving", "typed"], () => {
  const now = (state.saving !== "offline" && state.typed) || state.saving;
  $("#saved").dataset.state = now;
  $("#saved").textContent =
    SAVING[now] ?? (isSaving() ? "Not saved: the server has stopped" : "The server has stopped");
});
$("#alarm button").addEventListener("click", () => ($("#alarm").hidden = true));

update({ saving: "saved" });
watch(["key"], () => state.view ?? update({ view: openingView ?? (state.folder.is_results ? "check" : "viewer") }));
keepInSync();
