// What a person can do to the open image.

import { send } from "./api.js";
import { alarm, clamp, plural } from "./dom.js";
import { act, change, changed, perform } from "./history.js";
import { showNextUnfinished } from "./navigation.js";
import { area, bounds, centre, encloses, goesRound, holds, moved, refitted, shapeOverlap } from "./shapes.js";
import { classOf, isEditable, openPatch, selected, standing, state, update, whichOf } from "./state.js";
import { sync } from "./sync.js";

const FIRST_SIZE = [32, 32];
const FIRST_CLASS = "object";
const SAME_SHAPE = 0.5; // Outlines that overlap by more (IoU) are of one object.

let clicks = Promise.resolve();
let adjusted = null; // the selection, once it has been moved, accepted or given a class

const isObject = (item) => item.kind === "object";
const isProposal = (item) => item.state === "proposed";
const ofKind = (kind) => standing().filter((item) => item.kind === kind);
const frame = () => [0, 0, state.picture.width, state.picture.height];
const accepted = (item, changes = {}) => changed(item, { ...changes, state: "accepted" });
const added = (item) => accepted({ id: `p${crypto.randomUUID().slice(0, 13)}`, ...item });
const selectNone = () => update({ selection: new Set() });

function edit(items, done) {
  if (isEditable() && (items.length || done !== undefined)) perform([change(state.picture, items, done)]);
}

const allAccepted = (items, changes = {}) => items.map((one) => accepted(one, changes));

/** With its corners in order and inside the image, or null if nothing is left of it. */
function tidy(corners, kind) {
  const box = bounds(corners).map((side, at) => +clamp(side, 0, frame()[2 + (at % 2)]).toFixed(2));
  return kind === "point" || (box[2] - box[0] >= 1 && box[3] - box[1] >= 1) ? box : null;
}

/** A box of the chosen class's usual size round a place. */
export function usualBox([x, y]) {
  const known = [classOf(state.label), ...state.folder.classes].find((one) => one?.usual_size);
  const [width, height] = known?.usual_size ?? FIRST_SIZE;
  return [x - width / 2, y - height / 2, x + width / 2, y + height / 2];
}

export function draw(corners, kind, drawn = [], label = state.label) {
  const [box, { picture }] = [isEditable() && tidy(corners), state];
  if (!box) return;
  const keep = (name) => perform([change(picture, [added({ kind, label: name, box, drawn })])]);
  if (kind !== "object") keep("");
  else if (label !== null) keep(label);
  else clicks = clicks.then(needClass).then(keep).catch(alarm);
}

export const place = (point) => isEditable() && holds(frame(), point) && draw(usualBox(point), "object");

/** Ask the outliner, and use its answer if the image is still open. Clicks are taken in turn. */
function outlined(question, use) {
  const { key, picture } = state;
  const ask = async () => {
    const [found] = await Promise.all([send("POST", "outline", question, whichOf(picture)), needClass()]);
    if (key === state.key && isEditable()) use(found);
  };
  if (isEditable()) clicks = clicks.then(ask).catch(alarm);
}

/** Return the chosen class. The very first mark needs none to be named. */
async function needClass() {
  if (!state.folder.classes.length) await send("POST", "classes", { name: FIRST_CLASS }).then(sync);
  return state.label;
}

/** The object that has much the same shape as `mark`, if there is one. */
function twinOf(mark) {
  const alike = ofKind("object").filter((item) => shapeOverlap(item, mark) > SAME_SHAPE);
  return alike.sort((a, b) => shapeOverlap(b, mark) - shapeOverlap(a, mark))[0];
}

/** Say that the thing here is an object of the chosen class, also if it is a `proposal` of another. */
export function pick(point, proposal) {
  const chosen = state.label;
  if (proposal) return edit([accepted(proposal, { label: chosen ?? proposal.label })]);
  if (!isEditable() || !holds(frame(), point)) return;
  const usual = classOf(chosen)?.usual_size;
  outlined({ point, size: usual && Math.sqrt(usual[0] * usual[1]) }, ({ box, drawn }) => {
    const twin = twinOf({ box, outline: drawn });
    if (!twin) draw(box, "object", drawn, chosen ?? state.label);
    else if (isProposal(twin)) pick(point, twin);
  });
}

export function outlineAt(point, item) {
  if (!item) return pick(point);
  const asItIsNow = () => standing().filter((one) => one.id === item.id);
  outlined({ box: item.box }, (found) => edit(allAccepted(asItIsNow(), found)));
}

/** Give a traced outline to the selected object that it lies in or to one of its shape, and else to a new one. */
export function outline(line) {
  if (!goesRound(line)) return alarm("Trace all the way round the object.");
  const [drawn, box] = [[line], isEditable() && tidy(line)];
  if (!box) return;
  const item =
    selected().find((one) => isObject(one) && holds(one.box, centre(box))) ?? twinOf({ box, outline: drawn });
  if (item) edit([accepted(item, { box, drawn })]);
  else draw(box, "object", drawn);
  selectNone();
}

/** Cut one object in two along a line: the selected one, or else the smallest under the line's middle. */
export async function split(line) {
  const [{ key }, middle] = [state, centre(bounds(line))];
  const objects = (state.selection.size ? selected() : standing()).filter(isObject);
  const under = objects.filter((one) => holds(one.box, middle));
  const [item] = under.sort((a, b) => +encloses(b, middle) - +encloses(a, middle) || area(a.box) - area(b.box));
  if (!item) return alarm("Draw the line across the object that is to be split.");
  const parts = await send("POST", "split", { box: item.box, outline: item.outline, line }).catch(alarm);
  if (!parts || key !== state.key) return;
  const [first, ...rest] = parts;
  edit([accepted(item, first), ...rest.map((part) => added({ kind: "object", label: item.label, ...part }))]);
  selectNone();
}

/** A shift of all four sides stops at the image's edge, so that no box is cut. */
export function limited(shift) {
  const whole = bounds(selected().flatMap((item) => item.box));
  const room = frame().map((side, at) => side - whole[at]);
  return shift.map((by, at) => clamp(by, room[at % 2], room[2 + (at % 2)]));
}

/** Add `shift` to the four sides of each selected box. An outline that a person drew goes along. */
export function reshape(shift) {
  const reshaped = (item) => {
    const box = tidy(moved(item.box, shift), item.kind);
    if (!box || String(box) === String(item.box)) return [];
    return accepted(item, { box, drawn: refitted(item.drawn, item.box, box) });
  };
  adjusted = state.selection;
  edit(selected().flatMap(reshaped));
}

/** Whether the selection was made for something else, so that choosing a class is not meant for it. */
export const isAdjusted = () => adjusted === state.selection;

export function reclassify(label) {
  adjusted = state.selection;
  edit(allAccepted(selected().filter(isObject), { label }));
}

export function accept() {
  adjusted = state.selection;
  edit(allAccepted(selected().filter((item) => item.state !== "accepted")));
}

export function reject(items = selected()) {
  edit(items.map((item) => changed(item, { state: "rejected" })));
  selectNone();
}

const proposals = () => (openPatch() ? vouchedFor() : standing()).filter(isProposal);
export const acceptAll = () => edit(allAccepted(proposals()));
export const rejectAll = () => reject(proposals());

/** The image's regions to count in: its own, or else those of the whole folder. */
export function regions() {
  const own = ofKind("region");
  return own.length ? own : (state.picture?.shared_region ?? []).map((box) => ({ box }));
}

export function shareRegion() {
  const which = whichOf(state.picture);
  act((request) => send("PUT", "region", undefined, { ...which, request }));
}

export const unshareRegion = () => act((request) => send("DELETE", "region", undefined, { request }));

/** The `items` that lie in one of the `areas`, if there are any, and in no ignore region. */
function within(items, areas) {
  const ignored = ofKind("ignore");
  const isIn = (some, item) => some.some(({ box }) => holds(box, centre(item.box)));
  return items.filter((item) => (!areas.length || isIn(areas, item)) && !isIn(ignored, item));
}

export const counted = () => within(ofKind("object"), regions());

/** The objects that finishing the image, or the patch in it, vouches for. */
export const vouchedFor = () =>
  within([...counted(), ...within(ofKind("point"), regions())], openPatch() ? [openPatch()] : ofKind("part"));

function finishPatch({ id, box, predicted }) {
  edit(allAccepted([...proposals(), { id, kind: "patch", label: "", box, drawn: [], predicted }]));
  update({ finishedPatch: id });
}

export function finish() {
  if (!isEditable()) return;
  if (openPatch()) return finishPatch(openPatch());
  if (!state.picture.done) edit(allAccepted(vouchedFor().filter(isProposal)), true);
  showNextUnfinished();
}

/** It never deletes a label, and it stays on the image to show which proposals went. */
export function finishAsEmpty() {
  const objects = vouchedFor();
  const labels = objects.filter((item) => !isProposal(item)).length;
  const fault = `This ${openPatch() ? "patch" : "image"} has ${plural(labels, "object")}.`;
  if (labels) alarm(`${fault} Delete what is marked before you call it empty.`);
  else if (objects.length) reject(objects);
  else finish();
}

export const reopen = () => state.picture?.done && edit([], false);
