// Boxes, outlines and regions on the canvas. Solid is a label, and dashed is a proposal.

import { regions } from "./actions.js";
import { percent } from "./dom.js";
import { asPath, grown, moved, ring } from "./shapes.js";
import { openPatch, state } from "./state.js";

const CROWD = 400; // With more boxes than this in view, dashes, halos and outlines cost more than they show.
const SMALL = 20; // An object of fewer pixels on the screen would be hidden by a full line.
const MOST_NAMES = 150;
const EDGES = { region: "#5ef2c0", part: "#ffd45e" };
export const HANDLE = 7;
export const AREA_NAMES = { ignore: "Ignore region", region: "Region to count in", part: "Labelled part" };

/** The eight handles of a box on the screen, each with the sides that it moves: left, top, right and bottom. */
export function handles([x0, y0, x1, y1]) {
  const xs = [x0, (x0 + x1) / 2, x1];
  const ys = [y0, (y0 + y1) / 2, y1];
  const all = ys.flatMap((y, j) => xs.map((x, i) => ({ x, y, sides: [+(i < 1), +(j < 1), +(i > 1), +(j > 1)] })));
  return all.filter(({ sides }) => sides.includes(1));
}

/** `gesture` is what the pointer is doing: {ghost, hovered, pointedAt}, and in a drag {shift}, {kind, box} or {line}. */
export function paintMarks(context, stage, items, gesture) {
  const [left, top, right, bottom] = stage.toImage([0, 0, ...stage.size]);
  const inView = items.filter(({ box }) => box[2] >= left && box[0] <= right && box[3] >= top && box[1] <= bottom);
  const colours = new Map(state.folder.classes.map((one) => [one.name, one.colour]));
  const isChosen = (item) => state.selection.has(item.id);
  const isMoving = (item) => gesture.shift && isChosen(item);
  const boxOf = (item) => stage.toScreen(isMoving(item) ? moved(item.box, gesture.shift) : item.box);
  const ringsOf = (area) => (area.outline?.length ? area.outline : [ring(area.box)]).map(stage.toScreen);

  const parts = openPatch() ? [openPatch()] : items.filter((item) => item.kind === "part");
  dimOutside(context, stage, state.examined.length ? [ringsOf({ outline: state.examined })] : [], EDGES.region);
  dimOutside(context, stage, regions().map(ringsOf), EDGES.region);
  dimOutside(context, stage, parts.map(ringsOf), EDGES.part);
  for (const item of state.picture.items) if (item.kind === "patch") rectangle(context, boxOf(item), null, EDGES.part);
  for (const item of inView) ({ ignore, point })[item.kind]?.(context, boxOf(item));
  const objects = inView.filter((item) => item.kind === "object");
  if (inView.length > CROWD) {
    for (const [label, own] of Map.groupBy(objects, (item) => item.label))
      crowd(context, own, boxOf, colours.get(label));
  } else {
    for (const item of objects) {
      const box = boxOf(item);
      const path = item.outline.length && !isMoving(item) ? asPath(ringsOf(item)) : frame(box);
      stroke(context, path, colours.get(item.label), item.state === "proposed", box[2] - box[0] < SMALL ? 0.55 : 1);
    }
  }
  const chosen = inView.filter(isChosen);
  for (const item of chosen) highlight(context, boxOf(item), state.selection.size === 1 && item.kind !== "point");
  const named =
    state.namesShown && objects.length <= MOST_NAMES ? objects : inView.filter((item) => item.id === gesture.hovered);
  for (const item of named) caption(context, boxOf(item), item, colours.get(item.label));
  const colour = { ...EDGES, object: colours.get(state.label) };
  if (gesture.kind === "ignore") ignore(context, stage.toScreen(gesture.box));
  else if (gesture.box) stroke(context, frame(stage.toScreen(gesture.box)), colour[gesture.kind]);
  if (gesture.pointedAt) highlight(context, stage.toScreen(gesture.pointedAt), false);
  if (gesture.line) stroke(context, asPath([stage.toScreen(gesture.line)], false));
  context.globalAlpha = 0.45;
  if (gesture.ghost) stroke(context, frame(stage.toScreen(gesture.ghost)), colour.object);
  context.globalAlpha = 1;
}

const frame = (box) => asPath([ring(box.map(Math.round))]);
const ignore = (context, box) => rectangle(context, box, "#141a2173", "#fff", [2, 3]);
const asRectangle = ([x0, y0, x1, y1]) => [x0, y0, x1 - x0, y1 - y0];

function pen(context, colour, width, dashes = []) {
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.setLineDash(dashes);
}

export function stroke(context, path, colour = "#fff", isDashed = false, weight = 1) {
  const dashes = isDashed ? [5 * weight, 4 * weight] : [];
  context.lineJoin = "round";
  pen(context, "#00000059", 3.5 * weight, dashes);
  context.stroke(path);
  pen(context, colour, 2 * weight, dashes);
  context.stroke(path);
}

/** Fill a box, draw a hairline round it, or both. */
function rectangle(context, box, fill, edge = null, dashes = []) {
  context.fillStyle = fill;
  if (fill) context.fillRect(...asRectangle(box));
  pen(context, edge, 1, dashes);
  if (edge) context.strokeRect(...asRectangle(box));
}

/** Hairlines on whole pixels are a canvas's fastest case. Proposals are the fainter ones. */
function crowd(context, items, boxOf, colour) {
  pen(context, colour, 1);
  for (const item of items) {
    context.globalAlpha = item.state === "proposed" ? 0.7 : 1;
    context.strokeRect(...asRectangle(boxOf(item).map((side) => Math.floor(side) + 0.5)));
  }
  context.globalAlpha = 1;
}

/** Each of the `areas` is a list of rings, of which inner ones are holes. */
function dimOutside(context, stage, areas, colour) {
  if (!areas.length) return;
  const whole = [0, 0, ...stage.size];
  context.save();
  for (const rings of areas) context.clip(asPath([ring(whole), ...rings]), "evenodd");
  rectangle(context, whole, "#141a218c");
  context.restore();
  stroke(context, asPath(areas.flat()), colour);
}

function point(context, [x, y]) {
  const path = new Path2D();
  path.arc(x, y, 4, 0, 2 * Math.PI);
  stroke(context, path);
}

function highlight(context, box, hasHandles) {
  rectangle(context, grown(box, 2), "#ffffff47", "#fff");
  const corners = hasHandles ? handles(box) : [];
  for (const { x, y } of corners) rectangle(context, grown([x, y, x, y], HANDLE / 2), "#fff", "#17212b");
}

function caption(context, [x, y], item, colour = "#fff") {
  const score = item.state === "proposed" ? ` ${percent(item.score)}` : "";
  const text = AREA_NAMES[item.kind] ?? item.label + score;
  context.font = "500 11px system-ui, sans-serif";
  rectangle(context, [x - 1, y - 21, x + context.measureText(text).width + 12, y - 4], "#141a21d9");
  rectangle(context, [x - 1, y - 21, x + 2, y - 4], colour);
  context.fillStyle = "#fff";
  context.fillText(text, x + 7, y - 8.5);
}
