// Crops of the whole folder's objects, by class and the most useful first, to be settled many at a time.

import { address, get } from "./api.js";
import { onBrush, stepFrom } from "./crops.js";
import { $, $$, alarm, coloured, make, number, percent, refill, svg, tell } from "./dom.js";
import { change, changed, perform } from "./history.js";
import { show } from "./navigation.js";
import { isSaving } from "./saving.js";
import { classOf, keyOf, state, update, watch, whichOf } from "./state.js";
import { lookAt, stage } from "./viewer.js";

const PAGE = 120;
const NOTHING = {
  unchecked: "Nothing is waiting here. Proposals appear once you have clicked an example, or there is a model.",
  given: "No label from a label file is left to check.",
  accepted: "Nothing has been accepted or drawn yet.",
  rejected: "Nothing has been rejected.",
};

const grid = $("#crops");
/** @type {{shelf: any, label?: string, offset: number}} */
const wanted = { shelf: "unchecked", label: undefined, offset: 0 }; // no label yet is the first class; null is all
const picked = new Set();
let wantedSlot = null;
let isAnswered = false; // since the crops were last ranked
let [crops, counts, cursor, figures, asked, loadedVersion] = [[], {}, -1, new Map(), 0, null];

const idOf = (crop) => `${crop.id}:${keyOf(crop)}`;

async function load() {
  const [turn, { version, classes }] = [++asked, state.folder];
  if (wanted.label) wanted.label = classes.find((one) => one.slot === wantedSlot)?.name; // It may have been renamed.
  const answer = await get("gallery", { ...wanted, limit: wanted.label === undefined ? 0 : PAGE }).catch(alarm);
  if (!answer || turn !== asked || isSaving()) return;
  if (wanted.label === undefined)
    return want({ label: Object.keys(answer.counts).find((name) => answer.counts[name]) ?? null });
  if (wanted.offset && !answer.crops.length) return want({ offset: wanted.offset - PAGE });
  [crops, counts, loadedVersion] = [answer.crops, answer.counts, version];
  render();
}

function want(changes) {
  Object.assign(wanted, { offset: 0 }, changes);
  wantedSlot = classOf(wanted.label)?.slot;
  picked.clear();
  cursor = -1;
  $("#gallery .sheet").scrollTop = 0;
  load();
}

/** Open the gallery on the proposals of every class. */
export function showProposals() {
  update({ view: "gallery" });
  want({ shelf: "unchecked", label: null });
}

export function turnPage(by) {
  if (!$(by > 0 ? "#later" : "#earlier").disabled) want({ offset: wanted.offset + by * PAGE });
}

/** Crops never move under a person who is picking them, nor while a model is still adding to them. */
function keepUp() {
  const { running, done } = state.folder?.proposing ?? {};
  const isSettled = !picked.size && !isSaving() && (!running || !crops.length || (isAnswered && done >= PAGE));
  if (isSettled) isAnswered = false;
  if (state.view === "gallery" && state.folder && isSettled && loadedVersion !== state.folder.version) load();
}

function figure(crop) {
  const { x, y, side, turn, label, certainty, counted } = crop;
  const image = make("img", { alt: "", loading: "lazy", src: address("crop", { ...whichOf(crop), x, y, side, turn }) });
  const shapes = svg("svg", { viewBox: "0 0 1 1" }, ...crop.shapes.map((points) => svg("polygon", { points })));
  const name = make("span.grow", {}, counted ? label : `${label}?`);
  const caption = make("figcaption", {}, name, certainty !== null && make("b", {}, percent(certainty)));
  const made = make(counted ? "figure" : "figure.faint", { role: "option" }, image, shapes, caption);
  made.title = `${label} in ${crop.image}${counted ? "" : ". Not counted unless you accept it."}`;
  return coloured(made, classOf(label)?.colour);
}

function choice(label, count) {
  const swatch = coloured(make("i.swatch"), classOf(label)?.colour ?? "#c9d1d9");
  const parts = [swatch, make("span.grow", {}, label ?? "All classes"), make("span.soft", {}, number(count))];
  return make("button", { ariaPressed: label === wanted.label, onclick: () => want({ label }) }, ...parts);
}

function render() {
  const looks = crops.map((one) =>
    JSON.stringify([idOf(one), one.label, one.shapes, one.counted, one.certainty?.toFixed(2)]),
  );
  figures = new Map(looks.map((look, at) => [look, figures.get(look) ?? figure(crops[at])]));
  refill(grid, looks, () => [...figures.values()]);
  const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const total = wanted.label === null ? all : (counts[wanted.label] ?? 0);
  const names = state.folder.classes.map((one) => one.name);
  const choices = () => [choice(null, all), ...names.map((name) => choice(name, counts[name] ?? 0))];
  refill($("#gallery-classes"), [counts, wanted.label], choices);
  refill($("#reclassify"), names, () => [new Option("Change class", ""), ...names.map((one) => new Option(one, one))]);
  for (const button of $$("#shelves button")) button.ariaPressed = button.value === wanted.shelf;
  tell($("#no-crops"), !total && (all ? "There is none of this class here." : NOTHING[wanted.shelf]));
  const [first, last] = [wanted.offset + 1, wanted.offset + crops.length];
  tell($("#page"), crops.length && `${number(first)} to ${number(last)} of ${number(total)}`);
  [$("#earlier").disabled, $("#later").disabled] = [!wanted.offset, wanted.offset + PAGE >= total];
  showPicked();
}

function showPicked() {
  [...grid.children].forEach((element, at) => {
    element.ariaSelected = picked.has(idOf(crops[at]));
    element.classList.toggle("cursor", at === cursor);
  });
  const order = `Most useful first${crops.some((crop) => !crop.counted) ? ". ? is not counted" : ""}`;
  $("#picked").textContent = picked.size ? `${number(picked.size)} selected` : crops.length ? order : "";
  for (const control of $$("#reclassify, [data-command$=Crops]")) control.disabled = !picked.size;
}

function pick(from, to, isPicked) {
  for (const crop of crops.slice(Math.min(from, to), Math.max(from, to) + 1))
    picked[isPicked ? "add" : "delete"](idOf(crop));
  showPicked();
}

function settle(changes) {
  const chosen = crops.filter((crop) => picked.has(idOf(crop)));
  if (!chosen.length || state.saving === "offline") return;
  const settled = chosen.map((crop) => changed(crop, changes));
  perform([...Map.groupBy(settled, (crop) => keyOf(crop)).values()].map((own) => change(own[0], own)));
  crops = crops.filter((crop) => !picked.has(idOf(crop)));
  cursor = Math.min(cursor, crops.length - 1);
  picked.clear();
  isAnswered = true;
  render();
}

export const acceptCrops = () => settle({ state: "accepted" });
export const rejectCrops = () => settle({ state: "rejected" });
export const reclassifyCrops = (label) => settle({ label, state: "accepted" });
export const pickAll = () => pick(0, crops.length, true);
export const pickNone = () => pick(0, crops.length, false);
export const pickAtCursor = () => cursor >= 0 && pick(cursor, cursor, !picked.has(idOf(crops[cursor])));

export function moveCursor(across, down) {
  cursor = stepFrom(grid, cursor, across, down);
  showPicked();
}

/** Show an object in its image. */
export async function showPlace(object) {
  update({ view: "viewer" });
  await Promise.all([show(keyOf(object)), stage.laidOut()]);
  lookAt(object, true);
}

export const openAtCursor = () => crops[cursor] && showPlace(crops[cursor]);

let brush = true; // whether a drag selects, or takes out of the selection

onBrush(grid, (at, press) => {
  const from = press?.shiftKey && cursor >= 0 ? cursor : at;
  if (press) [brush, cursor] = [press.shiftKey || !picked.has(idOf(crops[at])), at];
  pick(from, at, brush);
});
grid.addEventListener("dblclick", openAtCursor);
$("#shelves").addEventListener("click", ({ target }) => target.value && want({ shelf: target.value }));
$("#reclassify").addEventListener("change", ({ target }) => {
  reclassifyCrops(target.value);
  target.value = "";
});

watch(["view"], () => {
  picked.clear();
  loadedVersion = null;
  keepUp();
});
watch(["saving"], () => state.view === "gallery" && ["saved", "refused"].includes(state.saving) && load());
watch(["folder"], keepUp);
