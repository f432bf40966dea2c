// The result of the open image's specimen, which follows each edit, and that specimen's quantities.

import { get, send } from "./api.js";
import { $, alarm, make, number, plural, refill, tell } from "./dom.js";
import { state, update, watch, whichOf } from "./state.js";
import { sync } from "./sync.js";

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
};
const MANY_IMAGES = 2000; // With more, a result takes seconds, and waits until an assay is chosen.
const STATUSES = { incomplete: "Incomplete: not every image is counted.", doubtful: "Doubtful: see below." };
const [PAUSE_MS, LONGEST_REST_MS] = [400, 3000];

const form = $("#quantities");
let quantities = null; // the names that each assay takes
let [asking, lastAsked, shownFor] = [false, null, null];
let owner = null; // the specimen that the form shows: {name, which, quantities}
let [typed, timer, stored] = [null, null, Promise.resolve()];

function layOut() {
  const names = (owner && quantities?.[state.assay]) ?? [];
  $("#assay").value = state.assay ?? "";
  $("#measures").hidden = !names.length;
  refill(form, [names, owner?.name], () =>
    names.map((name) => {
      const chambers = Object.entries(state.folder.chambers).map(([key, words]) => new Option(words, key));
      const control =
        name === "chamber"
          ? make("select", {}, new Option("", ""), ...chambers)
          : make("input", { type: "number", min: 0, step: "any" });
      return make(
        "label",
        {},
        TITLES[name] ?? name,
        Object.assign(control, { name, value: owner.quantities[name] ?? "" }),
      );
    }),
  );
  if (form.contains(document.activeElement) || typed) return;
  for (const control of form.elements) control.value = owner.quantities[control.name] ?? "";
}

/** Send what was typed, for the specimen that it was typed under. */
export function storeQuantities() {
  const given = typed;
  clearTimeout(timer);
  if (!given) return stored;
  const store = async () => {
    const fault = await send("PUT", "quantities", given.quantities, given.which).then(
      () => null,
      (error) => error.message,
    );
    tell($("#quantities-fault"), fault);
    if (typed === given) typed = null;
    await sync();
  };
  return (stored = stored.then(store));
}

/** One question at a time, and then another if anything has changed meanwhile. */
async function ask() {
  const row = state.rows.get(state.key);
  if (asking || !row || !state.folder.ready) return;
  if (state.assay === null) return update({ assay: state.rows.size > MANY_IMAGES ? "" : "count" });
  const { version } = state.folder;
  const began = performance.now();
  const question = JSON.stringify([state.folder.version, state.folder.report?.id, row.image, state.assay]);
  if (question === lastAsked) return;
  [asking, lastAsked] = [true, question];
  $("#result").ariaBusy = true;
  try {
    // The counts come at once, while a result may first need a search for overlapping fields.
    const isOther = row.image !== owner?.which.image;
    if (isOther) await storeQuantities().then(() => tell($("#quantities-fault"), null));
    for (const assay of isOther && state.assay ? ["", state.assay] : [state.assay]) {
      const result = await get("specimen", { ...whichOf(row), assay });
      const isSame = result.name === owner?.name;
      [owner, form.inert] = [{ ...result, which: whichOf(row) }, false];
      if (isSame && assay !== state.assay && JSON.stringify([state.folder.version, state.assay]) === shownFor) break;
      if (assay === state.assay || !isSame) show(result);
      if (assay) quantities ??= await get("assays");
      if (assay === state.assay) shownFor = JSON.stringify([version, assay]);
      layOut();
    }
  } catch (error) {
    refill($("#result"), error.message, () => [make("p.warning", {}, error.message)]);
  }
  $("#result").ariaBusy = false;
  // A large folder's result must not keep the server busy.
  await new Promise((resume) => setTimeout(resume, Math.min(2 * (performance.now() - began), LONGEST_REST_MS)));
  asking = false;
  ask();
}

function show(result) {
  layOut();
  $("#count-all").hidden = !result.uncounted;
  $("#specimen-name").textContent = result.name;
  $("#copy-quantities").hidden = !(
    result.others_without &&
    form.elements.length &&
    Object.keys(result.quantities).length
  );
  $("#copy-quantities").textContent = `Copy to ${plural(result.others_without, "specimen")} with none`;
  const waiting = result.proposals ? `\n${plural(result.proposals, "proposal")} unchecked` : "";
  $("#specimen-facts").textContent = `${number(result.finished)} of ${plural(result.images, "image")} done${waiting}`;
  const count = ([name, value]) => make("p.count", {}, make("span", {}, name), make("b", {}, number(value)));
  const line = ([label, own]) =>
    make("div.line", {}, count([label, own[0].count ?? 0]), ...own.map(({ text }) => make("b", {}, text)));
  const notes = [result.working, ...result.notes].filter(Boolean);
  const open = $("#result details")?.open;
  refill($("#result"), result, () => [
    result.uncounted && make("p.soft", {}, "Marked and proposed so far:"),
    result.missing && make("p.warning", {}, result.missing),
    STATUSES[result.status] && make("p.warning", {}, STATUSES[result.status]),
    ...(result.lines.length
      ? [...Map.groupBy(result.lines, (one) => one.label)].map(line)
      : result.uncounted
        ? Object.entries(result.counts).map(count)
        : []),
    ...result.cautions.map((text) => make("p.soft", {}, text)),
    notes.length &&
      make(
        "details",
        { open },
        make("summary", {}, "How it was worked out"),
        ...notes.map((text) => make("p", {}, text)),
      ),
  ]);
}

$("#assay").addEventListener("change", ({ target }) => update({ assay: (sessionStorage.assay = target.value) }));
form.addEventListener("input", () => {
  const entries = Object.entries({ ...owner.quantities, ...Object.fromEntries(new FormData(form)) });
  typed = { which: owner.which, quantities: Object.fromEntries(entries.filter(([, value]) => value !== "")) };
  clearTimeout(timer);
  timer = setTimeout(storeQuantities, PAUSE_MS);
});
form.addEventListener("change", storeQuantities);
form.addEventListener("submit", (event) => event.preventDefault());
$("#copy-quantities").addEventListener("click", () =>
  storeQuantities()
    .then(() => send("POST", "quantities/copy", undefined, owner.which))
    .then(sync, alarm),
);
watch(["assay"], () => {
  $("#measures").open = state.assay !== "count";
  layOut();
});
// Until it is known whose image this is, nothing can be typed under the wrong specimen.
watch(["key"], () => (form.inert = state.rows.get(state.key)?.image !== owner?.which.image));
watch(["folder", "key", "assay"], ask);
