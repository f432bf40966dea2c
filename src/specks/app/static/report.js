// The report of the whole folder, made by `specks report` and shown in place.

import { address, send } from "./api.js";
import { $, percent, tell } from "./dom.js";
import { storeQuantities } from "./quantities.js";
import { allSaved, isSaving } from "./saving.js";
import { state, update, watch } from "./state.js";
import { sync } from "./sync.js";

let [making, shown, fault, opensAt] = [false, null, null, ""];

/** Every tab shows the latest report, and asks for its page and its table by the same id. */
function render() {
  const { report, reporting } = state.folder ?? {};
  const isStale = report && (report.outdated || report.assay !== (state.assay || "count"));
  const age = report?.assay ? "There have been changes since this report." : "This report is from an earlier review.";
  const isRunning = reporting?.phase === "running";
  const isMaking = making || isRunning;
  const progress = isRunning && reporting.fraction ? ` ${reporting.task}, ${percent(reporting.fraction)}` : "";
  tell($("#report-fault"), fault);
  $("#make-report").disabled = $("#count-all").disabled = isMaking || isSaving();
  $("#report-state").textContent = isMaking ? `Making the report…${progress}` : isStale ? age : "";
  for (const element of ["#report iframe", "#report-page", "#report-table"]) $(element).hidden = !report;
  $("#report .blank").hidden = Boolean(report) || isMaking;
  if (!report || report.id === shown || state.view !== "report") return;
  shown = report.id;
  $("#report iframe").src = $("#report-page").href = address("report", { id: shown }) + opensAt;
  $("#report-table").href = address("report/table", { id: shown });
}

/** Make the report, and open it at the `place` that a fragment of its address names. */
export async function makeReport(place = "") {
  [making, fault, opensAt] = [true, null, place];
  update({ view: "report" });
  storeQuantities();
  await allSaved();
  await send("POST", "report", undefined, { assay: state.assay || "count" }).catch((error) => (fault = error.message));
  await sync();
  making = false;
  render();
}

for (const button of ["#make-report", "#count-all"]) $(button).addEventListener("click", () => makeReport());
// A report fails for a reason that a change of assay or of a quantity may have mended.
watch(["assay", "saving"], () => (fault = null));
watch(["folder", "assay", "saving", "view"], render);
