// Boxes, outlines and regions on the canvas. Solid is a label, and dashed is a proposal.

import { regions } from "./actions.js";
import { percent } from "./dom.js";
import { asPath, grown, moved, piecesOf } from "./shapes.js";
import { openPatch, state } from "./state.js";

const CROWD = 400; // With more boxes than this in view, dashes, halos and outlines cost more than they show.
const SMALL = 20; // An object of fewer pixels on the screen would be hidden by a full line.
const MOST_NAMES = 150;
const EDGES = { region: "#5ef2c0", part: "#ffd45e" };
export const HANDLE = 7;
export const AREA_NAMES = { ignore: "Ignore region", region: "Region to count in", part: "Labelled part" };

const colourTable = () => new Map(state.folder.classes.map((one) => [one.name, one.colour]));

/** The eight handles of a box on the screen, each with the sides that it moves. */
export function handles([x0, y0, x1, y1]) {
  const along = (low, high) => [
    [low, 1, 0],
    [high, 0, 1],
    [(low + high) / 2, 0, 0],
  ];
  const all = along(y0, y1).flatMap(([y, top, bottom]) =>
    along(x0, x1).map(([x, left, right]) => ({ x, y, sides: [left, top, right, bottom] })),
  );
  return all.filter(({ sides }) => sides.includes(1));
}

/** `gesture` is what the pointer is doing: {ghost, hovered, pointedAt}, and in a drag {shift}, {kind, box} or {line}. */
export function paintMarks(context, stage, items, gesture) {
  const [left, top, right, bottom] = stage.toImage([0, 0, ...stage.size]);
  const inView = items.filter(({ box }) => box[2] >= left && box[0] <= right && box[3] >= top && box[1] <= bottom);
  const [colours, isCrowd] = [colourTable(), inView.length > CROWD];
  const isChosen = (item) => state.selection.has(item.id);
  const boxOf = (item) => stage.toScreen(gesture.shift && isChosen(item) ? moved(item.box, gesture.shift) : item.box);

  if (state.examined.length) dimOutside(context, stage, [state.examined.map(stage.toScreen)], EDGES.region);
  for (const [kind, areas] of [
    ["region", regions()],
    ["part", openPatch() ? [{ ...openPatch(), outline: [] }] : items.filter((item) => item.kind === "part")],
  ]) {
    if (areas.length)
      dimOutside(
        context,
        stage,
        areas.map((area) => piecesOf(area).map(stage.toScreen)),
        EDGES[kind],
      );
  }
  pen(context, EDGES.part, 1);
  for (const { kind, box } of state.picture.items)
    kind === "patch" && context.strokeRect(...asRectangle(stage.toScreen(box)));
  for (const item of inView) ({ ignore: region, point })[item.kind]?.(context, boxOf(item));
  const objects = inView.filter((item) => item.kind === "object");
  if (isCrowd) {
    for (const [label, own] of Map.groupBy(objects, (item) => item.label))
      crowd(context, own, boxOf, colours.get(label));
  } else {
    for (const item of objects) {
      const [colour, isDashed] = [colours.get(item.label), item.state === "proposed"];
      const isOutlined = item.outline.length && !(gesture.shift && isChosen(item));
      const box = boxOf(item);
      const pieces = isOutlined
        ? item.outline.map(stage.toScreen)
        : piecesOf({ outline: [], box: box.map(Math.round) });
      stroke(context, asPath(pieces), colour, isDashed, box[2] - box[0] < SMALL ? 0.55 : 1);
    }
  }
  const chosen = inView.filter(isChosen);
  for (const item of chosen) highlight(context, boxOf(item), state.selection.size === 1 && item.kind !== "point");
  const named =
    state.namesShown && objects.length <= MOST_NAMES ? objects : inView.filter((item) => item.id === gesture.hovered);
  for (const item of named) caption(context, boxOf(item), item, colours.get(item.label));
  if (gesture.kind === "ignore") region(context, stage.toScreen(gesture.box));
  else if (gesture.box)
    frame(
      context,
      stage.toScreen(gesture.box),
      gesture.kind === "object" ? colours.get(state.label) : EDGES[gesture.kind],
    );
  if (gesture.pointedAt) highlight(context, stage.toScreen(gesture.pointedAt), false);
  if (gesture.line) stroke(context, asPath([stage.toScreen(gesture.line)], false));
  if (gesture.ghost) {
    context.globalAlpha = 0.45;
    frame(context, stage.toScreen(gesture.ghost), colours.get(state.label));
    context.globalAlpha = 1;
  }
}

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

function frame(context, box, colour) {
  stroke(context, asPath(piecesOf({ outline: [], box: box.map(Math.round) })), colour);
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
  const [whole] = piecesOf({ outline: [], box: [0, 0, ...stage.size] });
  context.save();
  for (const rings of areas) context.clip(asPath([whole, ...rings]), "evenodd");
  context.fillStyle = "#141a218c";
  context.fillRect(0, 0, ...stage.size);
  context.restore();
  stroke(context, asPath(areas.flat()), colour);
}

function region(context, box) {
  context.fillStyle = "#141a2173";
  context.fillRect(...asRectangle(box));
  pen(context, "#fff", 1, [2, 3]);
  context.strokeRect(...asRectangle(box));
}

function point(context, [x, y]) {
  context.beginPath();
  context.arc(x, y, 4, 0, 2 * Math.PI);
  for (const [colour, width] of [
    ["#00000080", 3.5],
    ["#fff", 1.5],
  ]) {
    pen(context, colour, width);
    context.stroke();
  }
}

function highlight(context, box, hasHandles) {
  context.fillStyle = "#ffffff47";
  context.fillRect(...asRectangle(box));
  pen(context, "#fff", 1);
  context.strokeRect(...asRectangle(grown(box, 2)));
  pen(context, "#17212b", 1);
  context.fillStyle = "#fff";
  for (const { x, y } of hasHandles ? handles(box) : []) {
    context.fillRect(x - HANDLE / 2, y - HANDLE / 2, HANDLE, HANDLE);
    context.strokeRect(x - HANDLE / 2, y - HANDLE / 2, HANDLE, HANDLE);
  }
}

function caption(context, [x, y], item, colour = "#fff") {
  const score = item.state === "proposed" ? ` ${percent(item.score)}` : "";
  const text = AREA_NAMES[item.kind] ?? item.label + score;
  context.font = "500 11px system-ui, sans-serif";
  context.fillStyle = "#141a21d9";
  context.fillRect(x - 1, y - 21, context.measureText(text).width + 13, 17);
  context.fillStyle = colour;
  context.fillRect(x - 1, y - 21, 3, 17);
  context.fillStyle = "#fff";
  context.fillText(text, x + 7, y - 8.5);
}
