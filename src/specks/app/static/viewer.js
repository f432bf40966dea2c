// The open image, with what stands around it: the scale bar, its notices, the selection and the Done button.

import { centre } from "./actions.js";
import { $, make, number, plural, refill } from "./dom.js";
import { paintMarks } from "./marks.js";
import { followPointer, gesture } from "./pointer.js";
import { Stage } from "./stage.js";
import { isEditable, keyOf, selected, standing, state, update, watch } from "./state.js";
import { Tiles } from "./tiles.js";

const LONGEST_BAR = 130;
const HINTS = {
  select: "Drag to pan. Shift and drag selects several.",
  box: "Click to place a box, or drag to draw one.",
  ignore: "Drag over what should be neither object nor background.",
};
const SOURCES = { person: "by a person", model: "by the model", file: "from the label file" };

let tiles = null;
let opened = null;

export const stage = new Stage($("#canvas"), paint);

/** Whether the pixels are on the screen, as they must be before anyone calls the image done. */
export const isSeen = () => opened === state.key && Boolean(tiles?.isShown) && !tiles.failure;

function paint(context) {
  if (!tiles || !state.picture) return;
  // The tones of 16-bit files are settled only once all headers are read, so the tiles are asked for again then.
  tiles.paint(context, stage, { ...state.contrast, ready: state.picture.ready });
  if (!state.marksHidden) paintMarks(context, stage, standing(), gesture);
  $("#zoom span").textContent = `${stage.zoom < 0.1 ? (100 * stage.zoom).toFixed(1) : Math.round(100 * stage.zoom)}%`;
  showScale();
  if (tiles.isShown) stage.canvas.dataset.shown = state.picture.image;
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
  const now = picture?.width && !picture.failure ? keyOf(picture) : null;
  if (now === opened) return;
  tiles?.close();
  [opened, tiles] = [now, now && new Tiles(picture, () => (stage.redraw(), describe()))];
  if (!tiles) return;
  stage.open([picture.width, picture.height]);
  if (!picture.stacked) stage.fit();
}

function describe() {
  const { picture, folder } = state;
  const [row, waiting] = [state.rows.get(state.key), standing().filter((item) => item.state === "proposed").length];
  $("#name").textContent = $("#name").title = row ? row.image + (row.frame ? `, frame ${row.frame}` : "") : "";
  const size = picture?.width && `${number(picture.width)} × ${number(picture.height)} px`;
  const pixel = picture?.pixel_size && `${+picture.pixel_size.toPrecision(4)} µm a pixel`;
  $("#facts").textContent = [size, pixel, picture?.split, picture?.done && "done"].filter(Boolean).join(" · ");
  $("#done span").textContent = picture?.done ? "Next" : waiting ? `Accept ${number(waiting)} and finish` : "Done";
  $("#reopen").hidden = !picture?.done;
  $("#empty").hidden = Boolean(picture?.done);
  $("#done").disabled = $("#empty").disabled = !isEditable() || !isSeen();
  $("#scale").hidden = !tiles;
  const lacksClass = state.tool === "box" && state.label === null && folder?.ready;
  $("#hint").textContent = lacksClass ? "Add a class on the right, to begin." : HINTS[state.tool];
  const failure = folder?.failure ?? picture?.failure ?? tiles?.failure;
  const notices = [failure, folder?.ready === false && "Reading the folder's labels…", ...(picture?.notices ?? [])];
  refill($("#notices"), notices, () => notices.map((text) => text && make("p.warning", {}, text)));
}

function describeSelection() {
  const items = selected();
  $("#selected").hidden = !items.length;
  $("#selected [data-command=accept]").hidden = items.every((item) => item.state === "accepted");
  const [title, detail] = items.length === 1 ? inWords(items[0]) : [plural(items.length, "object"), "Choose a class to change them"];
  [$("#selected b").textContent, $("#selected span").textContent] = [title, detail];
}

function inWords({ kind, label, box, state: verdict, source, score }) {
  const pixelSize = state.picture.pixel_size;
  const [scale, unit] = !pixelSize ? [1, "px"] : pixelSize > 50 ? [pixelSize / 1000, "mm"] : [pixelSize, "µm"];
  const size = kind !== "point" && `${[box[2] - box[0], box[3] - box[1]].map((side) => +(side * scale).toPrecision(3)).join(" × ")} ${unit}`;
  const whose = verdict === "proposed" ? `proposed at ${Math.round(100 * score)}%` : SOURCES[source];
  return [kind === "ignore" ? "Ignore region" : label, [size, whose].filter(Boolean).join(" · ")];
}

export function lookAt(id, closely) {
  const item = standing().find((one) => one.id === id);
  if (!item) return;
  update({ selection: new Set([id]) });
  const [x0, y0, x1, y1] = stage.toScreen(item.box);
  const near = Math.min(4, Math.min(...stage.size) / 3 / Math.max(item.box[2] - item.box[0], item.box[3] - item.box[1]));
  if (closely) stage.look(centre(item.box), near);
  else if (x0 < 0 || y0 < 0 || x1 > stage.size[0] || y1 > stage.size[1]) stage.look(centre(item.box));
}

/** Walk through the objects, the least certain first. */
export function stepThrough(by) {
  const items = standing().sort((a, b) => (a.score ?? 2) - (b.score ?? 2));
  const at = items.findIndex((item) => state.selection.has(item.id));
  lookAt(items.at(at < 0 ? Math.min(by, 0) : (at + by) % items.length)?.id, false);
}

followPointer(stage);
watch(["picture"], open);
watch(["picture", "folder", "tool", "label"], describe);
watch(["picture", "selection"], describeSelection);
watch(["picture", "selection", "contrast", "marksHidden", "namesShown", "folder"], () => stage.redraw());
