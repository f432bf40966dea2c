// The result of the open image's specimen, which follows each edit.

import { get, send } from "./api.js";
import { $, make, number, plural, refill } from "./dom.js";
import { changes, showQuantities } from "./quantities.js";
import { save } from "./saving.js";
import { state, update, watch, whichOf } from "./state.js";

const MANY_IMAGES = 2000; // With more, a result takes seconds, and waits until an assay is chosen.
const LONGEST_REST_MS = 3000;
const LAYOUTS = {
  fields: "separate fields",
  tiles: "overlapping tiles",
  focus: "planes of focus",
  time: "time points",
};

let [asking, lastAsked] = [false, null];

/** All that the result rests on. */
function questionNow() {
  const { version, report } = state.folder;
  return JSON.stringify([version, report?.id, state.rows.get(state.key).image, state.assay, changes]);
}

/** One question at a time, and then another if anything has changed meanwhile. */
async function ask() {
  const row = state.rows.get(state.key);
  // A result compares the images of every specimen, which the first page of a check must not wait for.
  if (!row || !state.view || (state.view === "check" && !state.hasQuestions)) return;
  if (state.assay === null) return update({ assay: state.rows.size > MANY_IMAGES ? "" : state.folder.assay });
  const [query, before, began] = [{ ...whichOf(row), assay: state.assay }, changes, performance.now()];
  const question = questionNow();
  if (question === lastAsked) return;
  if (state.result) update({ result: null });
  if (asking) return;
  [asking, lastAsked, $("#assay").value, $("#result").ariaBusy] = [true, question, state.assay, true];
  try {
    const result = await get("specimen", query);
    await showQuantities(result, query, before);
    show(result);
    showSetup(result, query);
    if (question === questionNow()) update({ result });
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
const withSigns = (text) => text.replace(/ u(?=[mL]\b)/g, " µ").replaceAll(" mm2", " mm²");
const textOf = (line) => withSigns(line.text);
const paragraphs = (texts) => texts.map((text) => make("p", {}, text));

/** @param {Schema["ResultLine"]} line */
export const range = ({ low, high }) => (low === null || high === null ? "" : `${number(low)} to ${number(high)}`);

/** One line for each class, the commonest first, with its result in each unit. @param {Schema["ResultLine"][]} lines */
export function byClass(lines) {
  const joined = (own) => ({ ...own[0], texts: own.slice(0, own[0].count ? undefined : 1).map(textOf) });
  return [...Map.groupBy(lines, (one) => one.label).values()].map(joined).sort((a, b) => b.count - a.count);
}

function line(one) {
  const texts = one.texts.map((text) => make(one.count ? "b" : "span", {}, text));
  return make("div.line", {}, count([one.label, one.count ?? 0]), ...texts);
}

/** @param {Schema["SetupFact"][]} facts */
export function factList(facts) {
  const source = (fact) => make("span.soft", {}, ` (${fact.source === "file" ? "from the file" : fact.source})`);
  const entry = (one) => [make("dt", {}, one.name), make("dd", {}, withSigns(one.value), source(one))];
  return make("dl.facts", {}, ...facts.flatMap(entry));
}

/** Name the setup, and offer the layouts: each of two readings as a button, and all in a list.
 *
 * @param {Schema["SpecimenResult"]} result
 */
function showSetup({ setup, readings, quantities }, query) {
  const previous = quantities[query.assay]?.layout ?? null;
  const choose = (value) => {
    save(() => send("PATCH", "quantities", { name: "layout", value, previous }, query));
    update({ layout: value });
  };
  const button = (kind) => make("button.primary", { onclick: () => choose(kind) }, `They are ${LAYOUTS[kind]}`);
  const option = ([kind, words]) => new Option(words, kind, false, kind === (previous ?? ""));
  $("#setup").hidden = !setup.length;
  $("#setup label").hidden = query.assay === "lesion";
  $("#layout").onchange = ({ target }) => choose(target.value || null);
  refill($("#setup > div"), setup, () => [factList(setup)]);
  refill($("#layout"), [previous, query], () => Object.entries({ "": "as specks finds them", ...LAYOUTS }).map(option));
  refill($("#readings"), [readings, previous, query], () => readings.map(button));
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
    ...byClass(result.lines).map(line),
    notes.length && make("details", { open }, make("summary", {}, "How it was worked out"), ...notes),
  ]);
}

$("#assay").addEventListener("change", ({ target }) => {
  sessionStorage.assay = target.value;
  update({ assay: target.value });
});
watch(["folder", "key", "assay", "saving", "view", "hasQuestions"], ask);
