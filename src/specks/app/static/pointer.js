// The mouse, a pen or a finger on the image: choosing, drawing, moving, resizing and panning.

import { draw, limited, reject, reshape, usualBox } from "./actions.js";
import { blur } from "./dom.js";
import { HANDLE, handles } from "./marks.js";
import { area, bounds, centre, encloses, grown, holds } from "./shapes.js";
import { STILL } from "./stage.js";
import { isEditable, selected, standing, state, update } from "./state.js";
import { TOOLS } from "./tools.js";

const REACH = 3;
const AREAS = ["ignore", "region", "part"];

/** The box that a click would place, the id of the mark under the pointer, and where the pointer is in the image. */
export const gesture = { ghost: null, hovered: null, place: null, pointedAt: null };

let spaceHeld = false;

const shiftOf = (line) => [line.at(-2) - line[0], line.at(-1) - line[1]];
const boxOf = (line) => bounds([...line.slice(0, 2), ...line.slice(-2)]);
const choose = (ids) => update({ selection: new Set(ids) });

export function followPointer(stage) {
  const { surface } = stage;
  surface.addEventListener("pointerdown", (event) => press(stage, event));
  surface.addEventListener("pointermove", (event) => event.buttons || hover(stage, event));
  surface.addEventListener("pointerleave", () => {
    Object.assign(gesture, { ghost: null, hovered: null, place: null });
    stage.redraw();
  });
  addEventListener("keydown", ({ code }) => (spaceHeld ||= code === "Space"));
  addEventListener("keyup", ({ code }) => (spaceHeld &&= code !== "Space"));
  addEventListener("blur", () => (spaceHeld = false));
}

/** The `item` that a click here would choose, and the `sides` of the selection that a drag would move.
 *
 * Of marks that lie on each other it is the selected one, or else the smallest.
 * Objects often touch, so with a drawing tool a drag moves only what is selected already. Alt reaches through all.
 */
function under(stage, event) {
  if (event.altKey || state.marksHidden) return {};
  const [at, chosen, tool] = [stage.at(event), selected(), TOOLS[state.tool]];
  if (chosen.length === 1 && chosen[0].kind !== "point" && !tool.traced) {
    const box = stage.toScreen(chosen[0].box);
    // The handles of a small box must leave its middle to be grabbed.
    const reach = Math.min(HANDLE, (box[2] - box[0]) / 3, (box[3] - box[1]) / 3);
    const handle = handles(box).find(({ x, y }) => holds(grown([x, y, x, y], reach), at));
    if (handle) return { item: chosen[0], sides: handle.sides };
  }
  const isHit = (item) => {
    const { kind, box } = item;
    if (kind === "object" && tool.takes && !state.selection.has(item.id)) return encloses(item, stage.toImage(at));
    const near = (pixels) => holds(grown(stage.toScreen(box), pixels), at);
    if (kind === "point") return near(2 * REACH);
    // An area is picked by its edge, as objects are drawn inside it.
    const byEdge = AREAS.includes(kind) && kind !== tool.kind && !(kind === "ignore" && state.tool === "select");
    return byEdge ? near(REACH) && !near(-REACH) : near(state.tool === "select" ? REACH : 0);
  };
  const hits = standing()
    .filter(isHit)
    .sort((a, b) => area(a.box) - area(b.box));
  const item = hits.find(({ id }) => state.selection.has(id)) ?? hits[0];
  const moves = item && (state.tool === "select" || (state.selection.has(item.id) && !tool.traced));
  return { item, sides: moves ? [1, 1, 1, 1] : null };
}

function cursor(sides) {
  if (spaceHeld) return "grab";
  if (!sides) return state.tool === "select" ? "grab" : "crosshair";
  if (sides.every(Boolean)) return "move";
  const [left, top, right, bottom] = sides;
  return !(top || bottom) ? "ew-resize" : !(left || right) ? "ns-resize" : left === top ? "nwse-resize" : "nesw-resize";
}

function hover(stage, event) {
  const target = under(stage, event);
  const place = stage.toImage(stage.at(event));
  const ghost = state.tool === "box" && !target.item && !state.selection.size && isEditable() ? usualBox(place) : null;
  if (ghost || gesture.ghost || gesture.hovered !== target.item?.id) stage.redraw();
  Object.assign(gesture, { ghost, hovered: target.item?.id, place });
  stage.surface.style.cursor = cursor(target.sides);
}

function press(stage, event) {
  if (!event.isPrimary) return;
  const [start, { item, sides }] = [stage.toImage(stage.at(event)), under(stage, event)];
  const pan = (clicked = () => {}) => stage.drag(event, (line) => line || clicked());
  /** `ended` gets the box that was dragged out. */
  const sweep = (kind, ended, clicked) => {
    const isLong = (line) => Math.hypot(...shiftOf(line)) * stage.zoom >= STILL;
    const end = (line) => (line ? isLong(line) && ended(boxOf(line)) : clicked());
    stage.drag(event, end, (line) => ({ kind, box: boxOf(line) }));
  };
  blur();
  gesture.ghost = null;
  if (event.button === 2 && item?.kind === "object") return pan(() => reject([item]));
  if (event.button !== 0 || spaceHeld || !isEditable()) return pan();
  if (event.shiftKey) return sweep("selection", extend, () => item && toggle(item));
  if (sides) return pull(stage, event, item, sides);
  if (state.tool === "select") return pan(() => choose([]));
  const [{ kind, traced, clicked, takes }, hadSelection] = [TOOLS[state.tool], state.selection.size > 0];
  const click = () => {
    const selects = item ? !takes?.(item) : hadSelection;
    choose(selects && item ? [item.id] : []);
    if (!selects) clicked?.(start, item);
  };
  const drawBox = (box) => {
    choose([]);
    draw(box, kind);
  };
  const endTrace = (line) => (line ? traced(line) : click());
  if (traced) stage.drag(event, endTrace, (line) => ({ line }));
  else sweep(kind, drawBox, click);
}

function extend(box) {
  const inside = standing().filter((item) => holds(box, centre(item.box)));
  choose([...state.selection, ...inside.map((item) => item.id)]);
}

function toggle({ id }) {
  choose(state.selection.has(id) ? [...state.selection].filter((one) => one !== id) : [...state.selection, id]);
}

/** Move some `sides` of the selection with the pointer: all four move it, and fewer resize it. */
function pull(stage, event, item, sides) {
  const shifted = (line) => {
    const shift = sides.map((moves, at) => moves * shiftOf(line)[at % 2]);
    return sides.every(Boolean) ? limited(shift) : shift;
  };
  const end = (line) => (line ? reshape(shifted(line)) : choose([item.id]));
  if (!state.selection.has(item.id)) choose([item.id]);
  stage.drag(event, end, (line) => ({ shift: shifted(line) }));
}
