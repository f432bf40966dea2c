// The mouse or pen on the viewer's canvas: choosing, drawing, moving, resizing and panning.

import { centre, draw, holds, place, reshape, usualSize } from "./actions.js";
import { HANDLE, handles } from "./marks.js";
import { isEditable, selected, standing, state, update } from "./state.js";

const STILL = 4; // A press that moves fewer pixels than this is a click.
const REACH = 3;

export const gesture = { shift: null, draft: null, ghost: null, hovered: null, place: null };

let spaceHeld = false;

const grown = (box, by) => box.map((side, at) => side + (at < 2 ? -by : by));
const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
const isFar = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) >= STILL;
const between = ([ax, ay], [bx, by]) => [Math.min(ax, bx), Math.min(ay, by), Math.max(ax, bx), Math.max(ay, by)];
const choose = (ids) => update({ selection: new Set(ids) });

export function followPointer(stage) {
  const { canvas } = stage;
  canvas.addEventListener("pointerdown", (event) => press(stage, event));
  canvas.addEventListener("pointermove", (event) => event.buttons || hover(stage, event));
  canvas.addEventListener("pointerleave", () => {
    Object.assign(gesture, { ghost: null, hovered: null, place: null });
    stage.redraw();
  });
  for (const name of ["keydown", "keyup", "blur"]) {
    addEventListener(name, (event) => {
      if (event.code === "Space" || name === "blur") spaceHeld = name === "keydown";
    });
  }
}

/** The handle or else the smallest item under the pointer. Alt reaches through both, to draw on top of a box. */
function under(stage, event) {
  if (event.altKey || state.marksHidden) return {};
  const [at, chosen] = [stage.at(event), selected()];
  if (chosen.length === 1 && chosen[0].kind !== "point") {
    const box = stage.toScreen(chosen[0].box);
    // The handles of a small box must leave its middle to be grabbed.
    const reach = Math.min(HANDLE, (box[2] - box[0]) / 3, (box[3] - box[1]) / 3);
    const handle = handles(box).find(({ x, y }) => holds(grown([x, y, x, y], reach), at));
    if (handle) return { item: chosen[0], sides: handle.sides };
  }
  const point = stage.toImage(at);
  const hit = standing().filter((item) => holds(grown(item.box, (item.kind === "point" ? 2 : 1) * REACH / stage.zoom), point));
  return { item: hit.sort((a, b) => area(a) - area(b))[0] };
}

function cursor({ item, sides }) {
  if (spaceHeld) return "grab";
  if (!sides) return item ? "move" : state.tool === "select" ? "grab" : "crosshair";
  const [left, top, right, bottom] = sides;
  return !(top || bottom) ? "ew-resize" : !(left || right) ? "ns-resize" : left === top ? "nwse-resize" : "nesw-resize";
}

function hover(stage, event) {
  const target = under(stage, event);
  const [[x, y], [width, height]] = [stage.toImage(stage.at(event)), state.folder ? usualSize() : [0, 0]];
  const wouldPlace = state.tool === "box" && !target.item && !state.selection.size && state.label !== null && isEditable();
  const ghost = wouldPlace ? [x - width / 2, y - height / 2, x + width / 2, y + height / 2] : null;
  if (ghost || gesture.ghost || gesture.hovered !== target.item?.id) stage.redraw();
  Object.assign(gesture, { ghost, hovered: target.item?.id, place: [x, y] });
  stage.canvas.style.cursor = cursor(target);
}

function press(stage, event) {
  const [start, { item, sides }] = [stage.at(event), under(stage, event)];
  event.preventDefault();
  document.activeElement.blur();
  gesture.ghost = null;
  if (event.button !== 0 || spaceHeld || !isEditable() || state.marksHidden) return stage.dragToPan(event);
  if (event.shiftKey) return sweep(stage, event, "selection", (box) => extend(box, item));
  if (item) return pull(stage, event, item, sides ?? [1, 1, 1, 1]);
  if (state.tool === "select") return stage.dragToPan(event, (end) => end && !isFar(start, end) && choose([]));
  const [kind, hadSelection] = [state.tool === "box" ? "object" : "ignore", state.selection.size > 0];
  choose([]);
  sweep(stage, event, kind, (box) => {
    if (box) draw(box, kind);
    else if (kind === "object" && !hadSelection) place(stage.toImage(start));
  });
}

function extend(box, clicked) {
  const ids = new Set(state.selection);
  if (box) for (const item of standing()) holds(box, centre(item.box)) && ids.add(item.id);
  else if (clicked && !ids.delete(clicked.id)) ids.add(clicked.id);
  choose(ids);
}

/** Drag out a box. `ended` gets it, or null after a click. */
function sweep(stage, event, kind, ended) {
  const [start, from, key] = [stage.at(event), stage.toImage(stage.at(event)), state.key];
  stage.drag(event, (now) => {
    gesture.draft = isFar(start, now) ? { kind, box: between(from, stage.toImage(now)) } : null;
    stage.redraw();
  }, (end) => {
    gesture.draft = null;
    if (end && key === state.key) ended(isFar(start, end) ? between(from, stage.toImage(end)) : null);
    stage.redraw();
  });
}

/** Move some `sides` of the selection with the pointer: all four move it, and fewer resize it. */
function pull(stage, event, item, sides) {
  const [start, from] = [stage.at(event), stage.toImage(stage.at(event))];
  if (!state.selection.has(item.id)) choose([item.id]);
  stage.drag(event, (now) => {
    const to = stage.toImage(now);
    if (gesture.shift || isFar(start, now)) gesture.shift = sides.map((moves, at) => moves * (to[at % 2] - from[at % 2]));
    stage.redraw();
  }, (end) => {
    const { shift } = gesture;
    gesture.shift = null;
    if (end && shift) reshape(shift);
    else choose([item.id]);
    stage.redraw();
  });
}
