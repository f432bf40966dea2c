// Crops of the whole folder's objects, by class and the least certain first, to be settled many at a time.

import { address, get } from "./api.js";
import { $, $$, alarm, clamp, coloured, make, number, refill, svg, tell } from "./dom.js";
import { perform, step } from "./history.js";
import { show } from "./navigation.js";
import { isSaving } from "./saving.js";
import { classOf, keyOf, state, update, watch, whichOf } from "./state.js";
import { lookAt } from "./viewer.js";

const PAGE = 120;
const NOTHING = {
  unchecked: "Nothing is waiting here. Proposals appear once you have clicked an example, or there is a model.",
  given: "No label from a label file is left to check.",
  accepted: "Nothing has been accepted or drawn yet.",
  rejected: "Nothing has been rejected.",
};

const grid = $("#crops");
const wanted = { shelf: "unchecked", label: undefined, offset: 0 }; // no label yet is the first class; null is all
const picked = new Set();
let isAnswered = false; // since the crops were last ranked
let [crops, counts, cursor, figures, asked, loadedVersion] = [[], {}, -1, new Map(), 0, null];

const idOf = (crop) => `${crop.id}:${keyOf(crop)}`;

async function load() {
  const [turn, { version }] = [++asked, state.folder];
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
  picked.clear();
  cursor = -1;
  $(".sheet").scrollTop = 0;
  load();
}

export function turnPage(by) {
  if (!$(by > 0 ? "#later" : "#earlier").disabled) want({ offset: wanted.offset + by * PAGE });
}

/** Crops never move under a person who is picking them, nor while a model is still adding to them. */
function keepUp() {
  const { running, done } = state.folder?.proposing ?? {};
  const isSettled = !picked.size && !isSaving() && (!running || !crops.length || (isAnswered && done >= PAGE));
  if (isSettled) isAnswered = false;
  if (state.view === "gallery" && state.folder?.ready && isSettled && loadedVersion !== state.folder.version) load();
}

function figure(crop) {
  const { x, y, side, turn, label, certainty } = crop;
  const image = make("img", { alt: "", loading: "lazy", src: address("crop", { ...whichOf(crop), x, y, side, turn }) });
  const shapes = svg(
    "svg",
    { viewBox: "0 0 1 1" },
    ...crop.shapes.map((points) => svg("polygon", { points: points.join(" ") })),
  );
  const caption = make(
    "figcaption",
    {},
    make("span.grow", {}, crop.counted ? label : `${label}?`),
    certainty !== null && make("b", {}, `${Math.round(100 * certainty)}%`),
  );
  return coloured(
    make(
      crop.counted ? "figure" : "figure.faint",
      {
        role: "option",
        title: `${label} in ${crop.image}${crop.counted ? "" : ". Not counted unless you accept it."}`,
      },
      image,
      shapes,
      caption,
    ),
    classOf(label)?.colour,
  );
}

function render() {
  const looks = crops.map((crop) =>
    JSON.stringify([idOf(crop), crop.label, crop.box, crop.shapes, crop.counted, crop.certainty?.toFixed(2)]),
  );
  figures = new Map(looks.map((look, at) => [look, figures.get(look) ?? figure(crops[at])]));
  refill(grid, looks, () => [...figures.values()]);
  const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const total = wanted.label === null ? all : (counts[wanted.label] ?? 0);
  const choice = (label, name, count) =>
    make(
      "button",
      { ariaPressed: label === wanted.label, onclick: () => want({ label }) },
      coloured(make("i.swatch"), classOf(label)?.colour ?? "#c9d1d9"),
      make("span.grow", { title: name }, name),
      make("span.soft", {}, number(count)),
    );
  refill($("#gallery-classes"), [counts, wanted.label], () => [
    choice(null, "All classes", all),
    ...state.folder.classes.map(({ name }) => choice(name, name, counts[name] ?? 0)),
  ]);
  const names = state.folder.classes.map((one) => one.name);
  refill($("#reclassify"), names, () => [
    new Option("Change class", ""),
    ...names.map((name) => new Option(name, name)),
  ]);
  for (const button of $$("#shelves button")) button.ariaPressed = button.value === wanted.shelf;
  tell($("#no-crops"), !total && (all ? "There is none of this class here." : NOTHING[wanted.shelf]));
  $("#page").textContent = crops.length
    ? `${number(wanted.offset + 1)} to ${number(wanted.offset + crops.length)} of ${number(total)}`
    : "";
  [$("#earlier").disabled, $("#later").disabled] = [!wanted.offset, wanted.offset + PAGE >= total];
  showPicked();
}

function showPicked() {
  [...grid.children].forEach((element, at) => {
    element.ariaSelected = picked.has(idOf(crops[at]));
    element.classList.toggle("cursor", at === cursor);
  });
  $("#picked").textContent = picked.size
    ? `${number(picked.size)} selected`
    : crops.length
      ? `Least certain first${crops.some((crop) => !crop.counted) ? ". ? is not counted" : ""}`
      : "";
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
  perform(
    [...Map.groupBy(chosen, keyOf).values()].map((own) =>
      step(
        own[0],
        own.map((crop) => [crop, { ...crop, ...changes }]),
      ),
    ),
  );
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
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  cursor = clamp(cursor < 0 ? 0 : cursor + across + down * columns, 0, crops.length - 1);
  grid.children[cursor]?.scrollIntoView({ block: "nearest" });
  showPicked();
}

export async function openAtCursor() {
  const crop = crops[cursor];
  if (!crop) return;
  update({ view: "viewer" });
  await show(keyOf(crop));
  lookAt(crop.id, true);
}

const indexAt = (event) => [...grid.children].indexOf(event.target.closest("figure"));
let brush = true;

grid.addEventListener("pointerdown", (event) => {
  const at = indexAt(event);
  if (at < 0 || event.button !== 0) return;
  const from = event.shiftKey && cursor >= 0 ? cursor : at;
  [brush, cursor] = [event.shiftKey || !picked.has(idOf(crops[at])), at];
  pick(from, at, brush);
});
grid.addEventListener(
  "pointerover",
  (event) => event.buttons === 1 && indexAt(event) >= 0 && pick(indexAt(event), indexAt(event), brush),
);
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
