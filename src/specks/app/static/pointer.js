// The mouse or pen on the viewer's canvas: choosing, drawing, moving, resizing and panning.

import { draw, limited, reject, reshape, usualSize } from "./actions.js";
import { HANDLE, handles } from "./marks.js";
import { area, centre, encloses, grown, holds } from "./shapes.js";
import { isEditable, selected, standing, state, update } from "./state.js";
import { TOOLS } from "./tools.js";

const STILL = 4; // A press that moves fewer pixels than this is a click.
const REACH = 3;
const AREAS = ["ignore", "region", "part"];

export const gesture = { shift: null, draft: null, line: null, ghost: null, hovered: null, place: null };

let spaceHeld = false;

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

function cursor({ sides }) {
  if (spaceHeld) return "grab";
  if (!sides) return state.tool === "select" ? "grab" : "crosshair";
  if (sides.every(Boolean)) return "move";
  const [left, top, right, bottom] = sides;
  return !(top || bottom) ? "ew-resize" : !(left || right) ? "ns-resize" : left === top ? "nwse-resize" : "nesw-resize";
}

function hover(stage, event) {
  const target = under(stage, event);
  const [[x, y], [width, height]] = [stage.toImage(stage.at(event)), state.folder ? usualSize() : [0, 0]];
  const wouldPlace =
    state.tool === "box" && !target.item && !state.selection.size && state.label !== null && isEditable();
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
  if (event.button === 2 && item?.kind === "object")
    return stage.dragToPan(event, (end) => end && !isFar(start, end) && reject([item]));
  if (event.button !== 0 || spaceHeld || !isEditable()) return stage.dragToPan(event);
  if (event.shiftKey) return sweep(stage, event, "selection", (box) => extend(box, item));
  if (sides) return pull(stage, event, item, sides);
  if (state.tool === "select") return stage.dragToPan(event, (end) => end && !isFar(start, end) && choose([]));
  const [{ kind, traced, clicked, takes }, hadSelection] = [TOOLS[state.tool], state.selection.size > 0];
  const click = () => {
    const selects = item ? !takes?.(item) : hadSelection;
    choose(selects && item ? [item.id] : []);
    if (!selects) clicked?.(stage.toImage(start), item);
  };
  if (traced) return trace(stage, event, (line) => (line ? traced(line) : click()));
  sweep(stage, event, kind, (box) => {
    if (!box) return click();
    choose([]);
    draw(box, kind);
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
  stage.drag(
    event,
    (now) => {
      gesture.draft = isFar(start, now) ? { kind, box: between(from, stage.toImage(now)) } : null;
      stage.redraw();
    },
    (end) => {
      gesture.draft = null;
      if (end && key === state.key) ended(isFar(start, end) ? between(from, stage.toImage(end)) : null);
      stage.redraw();
    },
  );
}

/** Follow a free line. `ended` gets its corners, or null after a click. */
function trace(stage, event, ended) {
  const { key } = state;
  const cornerAt = (place) => stage.toImage(place).map((value) => +value.toFixed(2));
  let last = stage.at(event);
  const line = cornerAt(last);
  stage.drag(
    event,
    (now) => {
      if (!isFar(last, now)) return;
      line.push(...cornerAt((last = now)));
      gesture.line = line;
      stage.redraw();
    },
    (end) => {
      gesture.line = null;
      if (end && key === state.key) ended(line.length > 2 ? [...line, ...cornerAt(end)] : null);
      stage.redraw();
    },
  );
}

/** Move some `sides` of the selection with the pointer: all four move it, and fewer resize it. */
function pull(stage, event, item, sides) {
  const [start, from] = [stage.at(event), stage.toImage(stage.at(event))];
  if (!state.selection.has(item.id)) choose([item.id]);
  stage.drag(
    event,
    (now) => {
      const to = stage.toImage(now);
      if (gesture.shift || isFar(start, now))
        gesture.shift = limited(
          sides.map((moves, at) => moves * (to[at % 2] - from[at % 2])),
          sides.every(Boolean),
        );
      stage.redraw();
    },
    (end) => {
      const { shift } = gesture;
      gesture.shift = null;
      if (end && shift) reshape(shift);
      else if (end) choose([item.id]);
      stage.redraw();
    },
  );
}
