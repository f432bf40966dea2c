// The result of the open image's specimen, which follows each edit.

import { get } from "./api.js";
import { $, make, number, plural, refill } from "./dom.js";
import { changes, showQuantities } from "./quantities.js";
import { state, update, watch, whichOf } from "./state.js";

const MANY_IMAGES = 2000; // With more, a result takes seconds, and waits until an assay is chosen.
const LONGEST_REST_MS = 3000;

let [asking, lastAsked] = [false, null];

/** One question at a time, and then another if anything has changed meanwhile. */
async function ask() {
  const row = state.rows.get(state.key);
  if (asking || !row) return;
  if (state.assay === null) return update({ assay: state.rows.size > MANY_IMAGES ? "" : "count" });
  const [query, before, began] = [{ ...whichOf(row), assay: state.assay }, changes, performance.now()];
  const question = JSON.stringify([state.folder.version, state.folder.report?.id, row.image, state.assay, changes]);
  if (question === lastAsked) return;
  [asking, lastAsked, $("#assay").value, $("#result").ariaBusy] = [true, question, state.assay, true];
  try {
    const result = await get("specimen", query);
    await showQuantities(result, query, before);
    show(result);
  } catch (error) {
    refill($("#result"), error.message, () => [make("p.warning", {}, error.message)]);
  }
  $("#result").ariaBusy = false;
  // A large folder's result must not keep the server busy.
  await new Promise((resume) => setTimeout(resume, Math.min(2 * (performance.now() - began), LONGEST_REST_MS)));
  asking = false;
  ask();
}

const count = ([name, value]) => make("p.count", {}, make("span", {}, name), make("b", {}, number(value)));
const paragraphs = (texts) => texts.map((text) => make("p", {}, text));

function line([label, own]) {
  return make("div.line", {}, count([label, own[0].count ?? 0]), ...own.map(({ text }) => make("b", {}, text)));
}

/** Name a result's status in an element, with the reasons for it. */
export function showStatus(element, status, reasons) {
  Object.assign(element, { hidden: !status, className: `status ${status}` });
  refill(element, [status, reasons], () => [make("b", {}, `Status: ${status}`), ...paragraphs(reasons)]);
}

/** @param {Schema["SpecimenResult"]} result */
function show(result) {
  const { status, cautions, missing, uncounted } = result;
  const waiting = result.proposals ? `, ${plural(result.proposals, "proposal")}` : "";
  $("#count-all").hidden = !uncounted;
  $("#specimen-name").textContent = result.name;
  $("#specimen-facts").textContent = `${number(result.finished)} of ${plural(result.images, "image")} done${waiting}`;
  showStatus($("#status"), status, cautions);
  const notes = paragraphs([result.working, ...result.notes].filter(Boolean));
  const open = $("#result details")?.open;
  refill($("#result"), result, () => [
    missing && make("p.warning", {}, missing),
    uncounted && make("p.soft", {}, "Marked and proposed so far:"),
    ...(uncounted ? Object.entries(result.counts).map(count) : []),
    ...[...Map.groupBy(result.lines, (one) => one.label)].map(line),
    notes.length && make("details", { open }, make("summary", {}, "How it was worked out"), ...notes),
  ]);
}

$("#assay").addEventListener("change", ({ target }) => {
  sessionStorage.assay = target.value;
  update({ assay: target.value });
});
watch(["folder", "key", "assay", "saving"], ask);
