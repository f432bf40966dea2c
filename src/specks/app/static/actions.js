// What a person can do to the open image.

import { $, clamp } from "./dom.js";
import { perform, step } from "./history.js";
import { showNextUnfinished } from "./navigation.js";
import { classOf, isEditable, selected, standing, state, update } from "./state.js";

const FIRST_SIZE = [32, 32];

const as = (changes) => (item) => [item, { ...item, ...changes }];
const proposals = () => standing().filter((item) => item.state === "proposed");
export const centre = ([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2];
export const holds = ([x0, y0, x1, y1], [x, y]) => x0 <= x && x <= x1 && y0 <= y && y <= y1;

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
  return classOf(state.label)?.usual_size ?? state.folder.classes.find((one) => one.usual_size)?.usual_size ?? FIRST_SIZE;
}

export function draw(corners, kind) {
  if (!isEditable()) return;
  if (kind === "object" && state.label === null) return $("#add-class input").focus();
  const box = tidy(corners);
  if (!box) return;
  const item = { id: `p${crypto.randomUUID().slice(0, 13)}`, kind, label: kind === "object" ? state.label : "", box };
  const covered = kind === "ignore" ? proposals().filter((one) => holds(box, centre(one.box))) : [];
  edit([[{ ...item, state: "rejected" }, { ...item, state: "accepted" }], ...covered.map(as({ state: "rejected" }))]);
}

export function place([x, y]) {
  const [width, height] = usualSize();
  if (isEditable() && holds([0, 0, state.picture.width, state.picture.height], [x, y])) {
    draw([x - width / 2, y - height / 2, x + width / 2, y + height / 2], "object");
  }
}

/** Add `shift` to the four sides of each selected box. */
export function reshape(shift) {
  const moved = selected().map((item) => [item, tidy(item.box.map((side, at) => side + shift[at]), item.kind)]);
  edit(moved.filter(([, box]) => box).map(([item, box]) => as({ box, state: "accepted" })(item)));
}

export function reclassify(label) {
  edit(selected().filter((item) => item.kind === "object").map(as({ label, state: "accepted" })));
}

export const accept = () => edit(selected().filter((item) => item.state !== "accepted").map(as({ state: "accepted" })));
export const acceptAll = () => edit(proposals().map(as({ state: "accepted" })));
export const rejectAll = () => edit(proposals().map(as({ state: "rejected" })));

export function reject() {
  edit(selected().map(as({ state: "rejected" })));
  update({ selection: new Set() });
}

export function finish() {
  if (!isEditable()) return;
  if (!state.picture.done) edit(proposals().map(as({ state: "accepted" })), true);
  showNextUnfinished();
}

export function finishAsEmpty() {
  if (!isEditable()) return;
  edit(standing().filter((item) => item.kind !== "ignore").map(as({ state: "rejected" })), true);
  showNextUnfinished();
}

export const reopen = () => state.picture?.done && edit([], false);
