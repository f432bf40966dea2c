// The result of the open image's specimen, which follows each edit, and the quantities that it needs.

import { get } from "./api.js";
import { $, make, number, plural, refill } from "./dom.js";
import { state, update, watch, whichOf } from "./state.js";

const QUANTITIES = {
  faecal: { chamber: "Chamber", factor: "or factor", faeces_g: "Faeces, g", suspension_ml: "Made up to, mL", depth_mm: "Depth, mm" },
  urine: { field_number: "Field number", depth_mm: "Depth, mm", concentration: "Concentration" },
};

const IN_WORDS = { pixel_size_um: "the pixel size (press M)", faeces_g: "the mass of faeces", suspension_ml: "the volume", depth_mm: "the depth" };
const STATUSES = {
  incomplete: "Incomplete: not every image is counted.",
  doubtful: "Doubtful: see below.",
};

const form = $("#quantities");
let [asking, lastAsked] = [false, null];

function layOut() {
  const { assay = "" } = state.assay;
  $("#assay").value = assay;
  refill(form, assay, () => Object.entries(QUANTITIES[assay] ?? {}).map(([name, title]) => {
    const chambers = Object.entries(state.folder.chambers).map(([key, words]) => new Option(words, key));
    const control = name === "chamber" ? make("select", {}, new Option("", ""), ...chambers) : make("input", { type: "number", min: 0, step: "any" });
    return make("label", {}, title, Object.assign(control, { name, value: state.assay[name] ?? "" }));
  }));
}

/** The assays name a missing quantity by its column and its option, and this page has neither. */
export function forThePage(message) {
  const named = (_, name) => IN_WORDS[name] ?? `the ${name.replace("_", " ")}`;
  const text = message.replace(/^Specimen .*?: /, "").replace(/(?:\b(?:an?|the) )?(\w+) \([^()]*--[\w-]+\)/g, named).replace(/ \(--[^()]*\)/g, "");
  return text[0].toUpperCase() + text.slice(1);
}

function choose(assay) {
  sessionStorage.assay = JSON.stringify(assay);
  update({ assay });
}

/** One question at a time, and then another if anything has changed meanwhile. */
async function ask() {
  const row = state.rows.get(state.key);
  if (asking || !row || !state.folder.ready) return;
  const question = JSON.stringify([state.folder.version, row.image.split("/").slice(0, -1), state.assay]);
  if (question === lastAsked) return;
  [asking, lastAsked] = [true, question];
  $("#result").ariaBusy = true;
  try {
    show(await get("specimen", { ...whichOf(row), ...state.assay }));
  } catch (error) {
    refill($("#result"), error.message, () => [make("p.warning", {}, error.message)]);
  }
  asking = $("#result").ariaBusy = false;
  ask();
}

function show(result) {
  $("#specimen-name").textContent = result.name;
  const waiting = result.proposals ? `\n${plural(result.proposals, "proposal")} unchecked` : "";
  $("#specimen-facts").textContent = `${number(result.finished)} of ${plural(result.images, "image")} done${waiting}`;
  const count = ([name, value]) => make("p.count", {}, make("span", {}, name), make("b", {}, number(value)));
  const line = ([label, own]) => make("div.line", {}, count([label, own[0].count ?? 0]), ...own.map(({ text }) => make("b", {}, text)));
  const notes = [result.working, ...result.notes].filter(Boolean);
  const open = $("#result details")?.open;
  refill($("#result"), result, () => [
    result.missing && make("p.warning", {}, forThePage(result.missing)),
    STATUSES[result.status] && make("p.warning", {}, STATUSES[result.status]),
    ...(result.lines.length ? [...Map.groupBy(result.lines, (one) => one.label)].map(line) : Object.entries(result.counts).map(count)),
    ...result.cautions.map((text) => make("p.soft", {}, forThePage(text))),
    notes.length && make("details", { open }, make("summary", {}, "How it was worked out"), ...notes.map((text) => make("p", {}, text))),
  ]);
}

state.assay = JSON.parse(sessionStorage.assay ?? "{}");
$("#assay").addEventListener("change", ({ target }) => choose({ assay: target.value }));
form.addEventListener("input", () => choose({ assay: state.assay.assay, ...Object.fromEntries(new FormData(form)) }));
form.addEventListener("submit", (event) => event.preventDefault());
watch(["folder", "assay"], layOut);
watch(["folder", "key", "assay"], ask);
