// The report of the whole folder, made by `specks report` and shown in place.

import { address, send } from "./api.js";
import { $, alarm } from "./dom.js";
import { isSaving } from "./saving.js";
import { forThePage } from "./specimen.js";
import { state, watch } from "./state.js";

let [making, madeOf] = [false, null];

const basis = () => JSON.stringify([state.folder?.version, state.assay]);

function render() {
  const isStale = madeOf && madeOf !== basis();
  $("#make-report").disabled = making || !state.assay.assay || isSaving();
  $("#report-state").textContent = making ? "Making the report…" : isStale ? "There have been changes since this report was made." : "";
  for (const element of ["#report iframe", "#report-page", "#report-table"]) $(element).hidden = !madeOf;
  $("#report .blank").hidden = Boolean(madeOf);
}

$("#make-report").addEventListener("click", async () => {
  const of = basis();
  making = true;
  render();
  try {
    await send("POST", "report", undefined, state.assay);
    $("#report iframe").src = $("#report-page").href = address("report");
    $("#report-table").href = address("report/table");
    madeOf = of;
  } catch (error) {
    alarm(forThePage(error.message));
  }
  making = false;
  render();
});

watch(["folder", "assay", "saving"], render);
