// What a person can do to the open image.

import { send } from "./api.js";
import { alarm, clamp, plural } from "./dom.js";
import { perform, step } from "./history.js";
import { showNextUnfinished } from "./navigation.js";
import { area, bounds, centre, encloses, goesRound, holds, refitted, shapeOverlap } from "./shapes.js";
import { classOf, isEditable, selected, standing, state, update, whichOf } from "./state.js";
import { sync } from "./sync.js";

const FIRST_SIZE = [32, 32];
const FIRST_CLASS = "object";
const SAME_OBJECT = 0.5;

let clicks = Promise.resolve();
let adjusted = null; // the selection, once it has been moved, accepted or given a class

const as = (changes) => (item) => [item, { ...item, ...changes }];
const proposals = () => standing().filter((item) => item.state === "proposed");
const frame = () => [0, 0, state.picture.width, state.picture.height];
const newId = () => `p${crypto.randomUUID().slice(0, 13)}`;
const added = (item) => [
  { ...item, state: "rejected" },
  { ...item, state: "accepted" },
];

function edit(pairs, done) {
  if (isEditable() && (pairs.length || done !== undefined)) perform([step(state.picture, pairs, done)]);
}

/** With its corners in order and inside the image, or null if nothing is left of it. */
function tidy([ax, ay, bx, by], kind) {
  const { width, height } = state.picture;
  const [x0, x1] = [ax, bx].map((x) => +clamp(x, 0, width).toFixed(2)).sort((a, b) => a - b);
  const [y0, y1] = [ay, by].map((y) => +clamp(y, 0, height).toFixed(2)).sort((a, b) => a - b);
  return kind === "point" || (x1 - x0 >= 1 && y1 - y0 >= 1) ? [x0, y0, x1, y1] : null;
}

export function usualSize() {
  return (
    classOf(state.label)?.usual_size ?? state.folder.classes.find((one) => one.usual_size)?.usual_size ?? FIRST_SIZE
  );
}

export function draw(corners, kind, drawn = [], label = state.label) {
  if (!isEditable()) return;
  const [box, { picture }] = [tidy(corners), state];
  if (!box) return;
  if (kind === "object" && label === null) {
    const keep = () => perform([step(picture, [added({ id: newId(), kind, label: state.label, box, drawn })])]);
    clicks = clicks.then(needClass).then(keep).catch(alarm);
    return;
  }
  const covered = kind === "ignore" ? proposals().filter((one) => holds(box, centre(one.box))) : [];
  edit([
    added({ id: newId(), kind, label: kind === "object" ? label : "", box, drawn }),
    ...covered.map(as({ state: "rejected" })),
  ]);
}

export function place([x, y]) {
  const [width, height] = usualSize();
  if (isEditable() && holds(frame(), [x, y]))
    draw([x - width / 2, y - height / 2, x + width / 2, y + height / 2], "object");
}

/** Ask the outliner, and use its answer if the image is still open. Clicks are taken in turn. */
function outlined(question, use) {
  const { key, picture } = state;
  const ask = async () => {
    const [found] = await Promise.all([send("POST", "outline", question, whichOf(picture)), needClass()]);
    if (key === state.key && isEditable()) use(found);
  };
  if (isEditable()) clicks = clicks.then(ask).catch(alarm);
}

/** The very first mark needs no class to be named. */
async function needClass() {
  if (state.folder.classes.length) return;
  await send("POST", "classes", { name: FIRST_CLASS });
  await sync();
  update({ label: FIRST_CLASS });
}

/** Say that the thing here is an object of the chosen class, also if it is a `proposal` of another. */
export function pick(point, proposal) {
  const chosen = state.label;
  if (proposal) return edit([as({ label: chosen ?? proposal.label, state: "accepted" })(proposal)]);
  if (!isEditable() || !holds(frame(), point)) return;
  const usual = classOf(chosen)?.usual_size;
  outlined({ point, size: usual && Math.sqrt(usual[0] * usual[1]) }, ({ box, drawn }) => {
    const twins = standing().filter(
      (item) => item.kind === "object" && shapeOverlap(item, { box, outline: drawn }) > SAME_OBJECT,
    );
    if (twins.length && twins[0].state === "proposed") pick(point, twins[0]);
    else if (!twins.length) draw(box, "object", drawn, chosen ?? state.label);
  });
}

export function outlineAt(point, item) {
  if (!item) return pick(point);
  outlined({ box: item.box }, (found) => {
    const now = standing().find((one) => one.id === item.id);
    if (now) edit([as({ ...found, state: "accepted" })(now)]);
  });
}

/** Give a traced outline to the object that it goes round, and else to a new one. */
export function outline(line) {
  if (!goesRound(line)) return alarm("Trace all the way round the object.");
  const [pieces, box] = [[line], isEditable() && tidy(bounds(line))];
  if (!box) return;
  const fit = (item) =>
    state.selection.has(item.id) && holds(item.box, centre(box)) ? 1 : shapeOverlap(item, { box, outline: pieces });
  const [item] = standing()
    .filter((one) => one.kind === "object" && fit(one) > SAME_OBJECT)
    .sort((a, b) => fit(b) - fit(a));
  if (item) edit([as({ box, drawn: pieces, state: "accepted" })(item)]);
  else draw(box, "object", pieces);
  update({ selection: new Set() });
}

/** Cut one object in two along a line: the selected one, or else the smallest under the line's middle. */
export async function split(line) {
  const [{ key }, middle] = [state, centre(bounds(line))];
  const objects = (state.selection.size ? selected() : standing()).filter(
    (one) => one.kind === "object" && holds(one.box, middle),
  );
  const [item] = objects.sort((a, b) => encloses(b, middle) - encloses(a, middle) || area(a.box) - area(b.box));
  if (!item) return alarm("Draw the line across the object that is to be split.");
  const parts = await send("POST", "split", { box: item.box, outline: item.outline, line }).catch(alarm);
  if (!parts || key !== state.key) return;
  const [first, ...rest] = parts;
  edit([
    as({ ...first, state: "accepted" })(item),
    ...rest.map((part) => added({ id: newId(), kind: "object", label: item.label, ...part })),
  ]);
  update({ selection: new Set() });
}

/** A shift of all four sides stops at the image's edge, so that no box is cut. */
export function limited(shift) {
  const whole = bounds(selected().flatMap((item) => item.box));
  const room = frame().map((side, at) => side - whole[at]);
  return shift.map((by, at) => clamp(by, room[at % 2], room[2 + (at % 2)]));
}

/** Add `shift` to the four sides of each selected box. An outline that a person drew goes along. */
export function reshape(shift) {
  const moved = selected().map((item) => [
    item,
    tidy(
      item.box.map((side, at) => side + shift[at]),
      item.kind,
    ),
  ]);
  const changed = moved.filter(([item, box]) => box && String(box) !== String(item.box));
  adjusted = state.selection;
  edit(changed.map(([item, box]) => as({ box, drawn: refitted(item.drawn, item.box, box), state: "accepted" })(item)));
}

/** Whether the selection was made for something else, so that choosing a class is not meant for it. */
export const isAdjusted = () => adjusted === state.selection;

export function reclassify(label) {
  adjusted = state.selection;
  edit(
    selected()
      .filter((item) => item.kind === "object")
      .map(as({ label, state: "accepted" })),
  );
}

export function accept() {
  adjusted = state.selection;
  edit(
    selected()
      .filter((item) => item.state !== "accepted")
      .map(as({ state: "accepted" })),
  );
}

export const acceptAll = () => edit(proposals().map(as({ state: "accepted" })));
export const rejectAll = () => edit(proposals().map(as({ state: "rejected" })));

export function reject(items = selected()) {
  edit(items.map(as({ state: "rejected" })));
  update({ selection: new Set() });
}

/** The image's regions to count in: its own, or else those of the whole folder. */
export function regions() {
  const own = standing().filter((item) => item.kind === "region");
  return own.length ? own : (state.picture?.shared_region ?? []).map((box) => ({ kind: "region", box, outline: [] }));
}

const within = (areas) => (item) => !areas.length || areas.some(({ box }) => holds(box, centre(item.box)));

export const counted = () =>
  standing()
    .filter((item) => item.kind === "object")
    .filter(within(regions()));

/** The objects that finishing the image vouches for. */
export function vouchedFor() {
  const objects = standing().filter((item) => item.kind === "object" || item.kind === "point");
  return objects.filter(within(standing().filter((item) => item.kind === "part"))).filter(within(regions()));
}

export function finish() {
  if (!isEditable()) return;
  const waiting = vouchedFor().filter((item) => item.state === "proposed");
  if (!state.picture.done) edit(waiting.map(as({ state: "accepted" })), true);
  showNextUnfinished();
}

/** It never deletes a label, and it stays on the image to show which proposals went. */
export function finishAsEmpty() {
  const objects = vouchedFor();
  const labels = objects.filter((item) => item.state !== "proposed");
  if (labels.length)
    return alarm(
      `This image has ${plural(labels.length, "object")}. If it is empty, delete ${labels.length > 1 ? "them" : "it"} first.`,
    );
  if (objects.length) edit(objects.map(as({ state: "rejected" })));
  else finish();
}

export const reopen = () => state.picture?.done && edit([], false);
