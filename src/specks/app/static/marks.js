// Boxes, outlines and ignore regions on the canvas. Solid is a label, and dashed is a proposal.

import { state } from "./state.js";

const CROWD = 400; // With more boxes than this in view, dashes, halos and outlines cost more than they show.
const MOST_NAMES = 150;
export const HANDLE = 7;

const colourTable = () => new Map(state.folder.classes.map((one) => [one.name, one.colour]));

/** The eight handles of a box on the screen, each with the sides that it moves. */
export function handles([x0, y0, x1, y1]) {
  const along = (low, high) => [[low, 1, 0], [high, 0, 1], [(low + high) / 2, 0, 0]];
  const all = along(y0, y1).flatMap(([y, top, bottom]) => along(x0, x1).map(([x, left, right]) => ({ x, y, sides: [left, top, right, bottom] })));
  return all.filter(({ sides }) => sides.includes(1));
}

/** `gesture` is what the pointer is doing: {shift, draft, ghost, hovered}. */
export function paintMarks(context, stage, items, gesture) {
  const [left, top, right, bottom] = stage.toImage([0, 0, ...stage.size]);
  const inView = items.filter(({ box }) => box[2] >= left && box[0] <= right && box[3] >= top && box[1] <= bottom);
  const [colours, isCrowd] = [colourTable(), inView.length > CROWD];
  const isChosen = (item) => state.selection.has(item.id);
  const boxOf = (item) => stage.toScreen(gesture.shift && isChosen(item) ? item.box.map((side, at) => side + gesture.shift[at]) : item.box);

  for (const item of inView) if (item.kind !== "object") (item.kind === "ignore" ? region : point)(context, boxOf(item));
  const objects = inView.filter((item) => item.kind === "object");
  if (isCrowd) {
    for (const [label, own] of Map.groupBy(objects, (item) => item.label)) crowd(context, own, boxOf, colours.get(label));
  } else {
    for (const item of objects) {
      frame(context, boxOf(item), colours.get(item.label), item.state === "proposed");
      if (!(gesture.shift && isChosen(item))) outline(context, stage, item, colours.get(item.label));
    }
  }
  const chosen = inView.filter(isChosen);
  for (const item of chosen) highlight(context, boxOf(item), state.selection.size === 1 && item.kind !== "point");
  const named = state.namesShown && objects.length <= MOST_NAMES ? objects : inView.filter((item) => item.id === gesture.hovered);
  for (const item of named) caption(context, boxOf(item), item, colours.get(item.label));
  if (gesture.draft?.kind === "ignore") region(context, stage.toScreen(gesture.draft.box));
  else if (gesture.draft) frame(context, stage.toScreen(gesture.draft.box), gesture.draft.kind === "object" ? colours.get(state.label) : "#fff", false);
  if (gesture.ghost) {
    context.globalAlpha = 0.45;
    frame(context, stage.toScreen(gesture.ghost), colours.get(state.label), false);
    context.globalAlpha = 1;
  }
}

const asRectangle = ([x0, y0, x1, y1]) => [x0, y0, x1 - x0, y1 - y0];

function pen(context, colour, width, dashes = []) {
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.setLineDash(dashes);
}

function frame(context, box, colour = "#fff", isDashed = false) {
  const dashes = isDashed ? [5, 4] : [];
  pen(context, "#00000059", 3.5, dashes);
  context.strokeRect(...asRectangle(box.map(Math.round)));
  pen(context, colour, 2, dashes);
  context.strokeRect(...asRectangle(box.map(Math.round)));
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

function outline(context, stage, item, colour) {
  pen(context, colour, 1.25);
  for (const piece of item.outline) {
    const corners = stage.toScreen(piece);
    context.beginPath();
    for (let at = 0; at < corners.length; at += 2) context.lineTo(corners[at], corners[at + 1]);
    context.closePath();
    context.stroke();
  }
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
  for (const [colour, width] of [["#00000080", 3.5], ["#fff", 1.5]]) {
    pen(context, colour, width);
    context.stroke();
  }
}

function highlight(context, box, hasHandles) {
  context.fillStyle = "#ffffff47";
  context.fillRect(...asRectangle(box));
  pen(context, "#fff", 1);
  context.strokeRect(...asRectangle(box.map((side, at) => side + (at < 2 ? -2 : 2))));
  pen(context, "#17212b", 1);
  context.fillStyle = "#fff";
  for (const { x, y } of hasHandles ? handles(box) : []) {
    context.fillRect(x - HANDLE / 2, y - HANDLE / 2, HANDLE, HANDLE);
    context.strokeRect(x - HANDLE / 2, y - HANDLE / 2, HANDLE, HANDLE);
  }
}

function caption(context, [x, y], item, colour = "#fff") {
  const score = item.state === "proposed" ? ` ${Math.round(100 * item.score)}%` : "";
  const text = item.kind === "ignore" ? "ignored" : item.label + score;
  context.font = "500 11px system-ui, sans-serif";
  context.fillStyle = "#141a21d9";
  context.fillRect(x - 1, y - 21, context.measureText(text).width + 13, 17);
  context.fillStyle = colour;
  context.fillRect(x - 1, y - 21, 3, 17);
  context.fillStyle = "#fff";
  context.fillText(text, x + 7, y - 8.5);
}
