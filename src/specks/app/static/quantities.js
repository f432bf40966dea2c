// The quantities of the open image's specimen. Each is saved by itself, and one that is not saved is marked.

import { get, send } from "./api.js";
import { $, $$, alarm, make, plural, refill, tell } from "./dom.js";
import { save } from "./saving.js";
import { state, update, watch } from "./state.js";

const TITLES = {
  chamber: "Chamber",
  factor: "or factor",
  coverage: "Share imaged",
  faeces_g: "Mass, g",
  suspension_ml: "Made up to, mL",
  depth_mm: "Depth, mm",
  field_number: "Field number",
  concentration: "Concentration",
  dilution: "Dilution",
  volume_ul: "µL per image",
  frame_rate: "Frames a second",
};
const PAUSE_MS = 400;

const form = $("#quantities");
const waiting = new Map(); // for each control that has been typed in, what sends its value
let assays = null; // the names that each takes
let shown = null; // the image and the assay that the form was last filled for
let timer = null;

/** Rises with each key and each answer, so that a result that was asked for earlier does not overwrite the form. */
export let changes = 0;

/** Send what was typed. */
export function storeQuantities() {
  for (const store of waiting.values()) store();
  waiting.clear();
  announce();
}

function isCurrent(query) {
  return state.rows.get(state.key)?.image === query?.image && state.assay === query?.assay;
}

function announce() {
  const faults = $$(":is(input, select)", form).map((control) => control.fault);
  tell($("#quantities-fault"), faults.filter(Boolean).join(" "));
  update({ typed: faults.some(Boolean) ? "refused" : waiting.size ? "saving" : null });
}

function judge(control, fault) {
  Object.assign(control, { fault, ariaInvalid: Boolean(fault) });
  if (fault && !control.isConnected) alarm(fault, true);
  changes++;
  announce();
}

function store(control, query) {
  if (control.validity.badInput) return judge(control, `“${TITLES[control.name]}” must be a number.`);
  const value = control.value === "" ? null : control.type === "number" ? control.valueAsNumber : control.value;
  const post = async () => {
    await send("PATCH", "quantities", { name: control.name, value, previous: control.stored }, query);
    control.stored = value;
    judge(control, null);
  };
  save(post, (error) => judge(control, error.message));
}

function field(name) {
  const options = Object.entries({ "": "", ...state.folder.chambers }).map(([key, words]) => new Option(words, key));
  const number = { name, type: "number", min: 0, step: "any" };
  const control = name === "chamber" ? make("select", { name }, ...options) : make("input", number);
  return make("label", {}, TITLES[name] ?? name, control);
}

/** Fill the form. The values are left alone if it has been typed in since `changes` was `before`.
 *
 * @param {Schema["SpecimenResult"]} result
 */
export async function showQuantities(result, query, before) {
  assays ??= await get("assays");
  const [names, own] = [assays[query.assay] ?? [], result.quantities[query.assay] ?? {}];
  [shown, form.inert] = [query, !isCurrent(query)];
  refill(form, [result.name, query.assay], () => names.map(field));
  for (const control of form.elements) {
    const isBusy = before !== changes || waiting.has(control) || ["saving", "offline"].includes(state.saving);
    if ((isBusy && control.stored !== undefined) || control.stored === (own[control.name] ?? null)) continue;
    control.stored = own[control.name] ?? null;
    if (!control.fault) control.value = control.stored ?? "";
  }
  const others = Object.keys(own).length && result.others_without[query.assay];
  tell($("#copy-quantities"), others && `Copy to ${plural(others, "specimen")} with none`);
  $("#measures").hidden = !names.length;
  announce();
}

form.addEventListener("input", ({ target }) => {
  const query = shown;
  waiting.set(target, () => store(target, query));
  judge(target, null);
  clearTimeout(timer);
  timer = setTimeout(storeQuantities, PAUSE_MS);
});
form.addEventListener("change", storeQuantities);
$("#copy-quantities").addEventListener("click", () => {
  const query = shown;
  save(() => send("POST", "quantities/copy", undefined, query));
});
// Until it is known whose image this is, nothing can be typed under the wrong specimen or assay.
watch(["key", "assay"], () => {
  form.inert = !isCurrent(shown);
});
watch(["assay"], () => ($("#measures").open = state.assay !== "count"));
