// The open image, with what stands around it: the scale bar, its notices, the selection and the Done button.

import { shareRegion, unshareRegion, vouchedFor } from "./actions.js";
import { $, joined, make, number, percent, plural, refill } from "./dom.js";
import { AREA_NAMES, paintMarks } from "./marks.js";
import { followPointer, gesture } from "./pointer.js";
import { centre } from "./shapes.js";
import { Stage, tilesOf } from "./stage.js";
import {
  classOf,
  GLANCE_MS,
  isEditable,
  isLearning,
  openPatch,
  selected,
  standing,
  state,
  update,
  watch,
} from "./state.js";
import { TOOLS } from "./tools.js";

const LONGEST_BAR = 130;
const OFFLINE = "The server does not answer, so nothing can be edited. If it was started again, open its new link.";
const SOURCES = { person: "by a person", model: "by the model", file: "from the label file" };

let opened = null; // the key of the image on the stage
let glance = null;

export const stage = new Stage($("#canvas"), paint, describe);

/** Whether the pixels have been on the screen, as they must be before anyone calls the image done. */
export const isSeen = () =>
  opened === state.key && stage.isShown && !stage.failure && !state.isArriving && !state.isChoosing;

function paint(context) {
  if (!opened) return;
  if (!state.marksHidden) paintMarks(context, stage, standing(), { ...gesture, ...stage.preview });
  $("#zoom span").textContent = `${stage.zoom < 0.1 ? (100 * stage.zoom).toFixed(1) : Math.round(100 * stage.zoom)}%`;
  showScale();
  if (stage.isShown && state.isArriving) glance ??= setTimeout(endGlance, GLANCE_MS);
}

function endGlance() {
  glance = null;
  update({ isArriving: false });
}

function showScale() {
  const pixelSize = state.picture.pixel_size;
  const most = (LONGEST_BAR / stage.zoom) * (pixelSize ?? 1);
  const power = 10 ** Math.floor(Math.log10(most));
  const length = [5, 2, 1].map((lead) => lead * power).find((one) => one <= most) ?? power;
  const [value, unit] = !pixelSize ? [length, "px"] : length >= 1000 ? [length / 1000, "mm"] : [length, "µm"];
  $("#scale span").textContent = `${+value.toPrecision(2)} ${unit}`;
  $("#scale i").style.width = `${(LONGEST_BAR * length) / most}px`;
}

function open() {
  const { picture } = state;
  const now = picture?.width && !picture.failure ? state.key : null;
  if (now === opened) return;
  stage.close();
  clearTimeout(glance);
  [opened, glance] = [now, null];
  askForTiles();
  if (opened && !picture.stacked) stage.fit(); // The slices of a stack keep the view, so that they can be paged through.
}

const askForTiles = () => opened && stage.open(tilesOf(state.picture, state.contrast));

function describe() {
  const { picture } = state;
  const [row, waiting] = [state.rows.get(state.key), vouchedFor().filter((item) => item.state === "proposed").length];
  $("#name").textContent = $("#name").title = row ? row.image + (row.frame ? `, frame ${row.frame}` : "") : "";
  const size = picture?.width && `${number(picture.width)} × ${number(picture.height)} px`;
  const pixel = picture?.pixel_size && `${+picture.pixel_size.toPrecision(4)} µm per pixel`;
  $("#facts").textContent = joined(" · ", size, pixel, picture?.split, picture?.done && "done");
  const [finish, done] = openPatch() ? ["finish the patch", "The patch is right"] : ["finish", "Done"];
  $("#done span").textContent = picture?.done ? "Next" : waiting ? `Accept ${number(waiting)} and ${finish}` : done;
  $("#reopen").hidden = !picture?.done;
  $("#empty").hidden = Boolean(picture?.done);
  $("#done").disabled = $("#empty").disabled = !isEditable() || !isSeen();
  $("#scale").hidden = !opened;
  $("#hint span").textContent = hint();
  $("#share-region").hidden = state.tool !== "region" || !standing().some((item) => item.kind === "region");
  $("#unshare-region").hidden = state.tool !== "region" || !picture?.shared_region?.length;
  const failure = state.saving === "offline" ? OFFLINE : (picture?.failure ?? stage.failure);
  const notices = [failure, ...(picture?.notices ?? [])];
  refill($("#notices"), notices, () => notices.map((text) => text && make("p.warning", {}, text)));
}

function hint() {
  const { folder, tool, label } = state;
  if (state.marksHidden) return "The marks are hidden, so nothing can be edited. Press H to show them.";
  const hasExample = folder?.classes.some((one) => one.labels);
  if (tool === "pick" && isLearning() && !hasExample) return "Others like it are then found in every image.";
  if (tool === "pick" && label !== null && !classOf(label)?.labels) return `Click an example of ${label}.`;
  return TOOLS[tool].hint;
}

function describeSelection() {
  const items = selected();
  const several = [plural(items.length, "object"), "Press W to give them the chosen class"];
  $("#selected").hidden = !items.length;
  $("#selected [data-command=accept]").hidden = items.every((item) => item.state === "accepted");
  [$("#selected b").textContent, $("#selected span").textContent] = items.length === 1 ? inWords(items[0]) : several;
}

/** @param {Schema["Annotation"]} item */
function inWords({ kind, label, box, size, reason, state: verdict, source, score }) {
  const pixelSize = state.picture.pixel_size;
  const [scale, unit] = !pixelSize ? [1, "px"] : pixelSize > 50 ? [pixelSize / 1000, "mm"] : [pixelSize, "µm"];
  const sides = (size ?? [box[2] - box[0], box[3] - box[1]]).map((side) => +(side * scale).toPrecision(3));
  const whose = verdict === "proposed" ? `proposed at ${percent(score)}` : SOURCES[source];
  const title = AREA_NAMES[kind] ?? (reason ? `${label}: ${reason}` : label);
  return [title, kind === "point" ? whose : `${sides.join(" × ")} ${unit} · ${whose}`];
}

/** Select an object and bring it into view. One that the model has left out is no mark, and is only pointed at. */
export function lookAt({ id, box }, closely) {
  const isMarked = standing().some((one) => one.id === id);
  update({ selection: new Set(isMarked ? [id] : []) });
  gesture.pointedAt = isMarked ? null : box;
  const [x0, y0, x1, y1] = stage.toScreen(box);
  const near = Math.min(4, Math.min(...stage.size) / 3 / Math.max(box[2] - box[0], box[3] - box[1]));
  if (closely) stage.look(centre(box), near);
  else if (x0 < 0 || y0 < 0 || x1 > stage.size[0] || y1 > stage.size[1]) stage.look(centre(box));
}

/** Walk through the objects, the least certain first. */
export function stepThrough(by) {
  const items = standing().sort((a, b) => (a.score ?? 2) - (b.score ?? 2));
  const at = items.findIndex((item) => state.selection.has(item.id));
  if (items.length) lookAt(items.at(at < 0 ? Math.min(by, 0) : (at + by) % items.length), false);
}

$("#share-region").addEventListener("click", shareRegion);
$("#unshare-region").addEventListener("click", unshareRegion);
followPointer(stage);
watch(["picture"], open);
watch(["selection"], () => (gesture.pointedAt = null));
watch(["contrast"], askForTiles);
watch(["saving"], () => stage.failure && state.saving === "saved" && askForTiles());
watch(["picture", "folder", "tool", "label", "saving", "isArriving", "isChoosing", "patch", "marksHidden"], describe);
watch(["picture", "selection"], describeSelection);
watch(["picture", "examined", "selection", "marksHidden", "namesShown", "folder", "patch", "isArriving"], stage.redraw);
