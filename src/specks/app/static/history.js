// Undo and redo. Each is an edit like any other, and is saved like one.

import { show } from "./navigation.js";
import { onRefused, save } from "./saving.js";
import { keyOf, state, update } from "./state.js";

const past = [];
const future = [];

const asPut = ({ id, kind = "object", label, box, state }) => ({ id, kind, label, box, state });

/** A step from what a person saw of an image: `pairs` are its items as they were and as they are to be. */
export function step(seen, pairs, done) {
  const { image, frame, revision, edited } = seen;
  const way = (side, isDone) => ({ image, frame, revision, edited, items: pairs.map((pair) => asPut(pair[side])), done: isDone });
  return { back: way(0, done === undefined ? undefined : seen.done), forth: way(1, done) };
}

export function perform(steps) {
  past.push(steps);
  future.length = 0;
  save(steps.map((one) => one.forth));
  announce();
}

export const undo = () => travel(past, future, "back");
export const redo = () => travel(future, past, "forth");

function travel(from, to, way) {
  const steps = from.pop();
  if (!steps) return;
  to.push(steps);
  save(steps.map((one) => one[way]));
  if (state.view === "viewer" && !steps.some((one) => keyOf(one[way]) === state.key)) show(keyOf(steps[0][way]));
  announce();
}

function announce() {
  update({ undoable: past.length > 0, redoable: future.length > 0 });
}

onRefused(() => {
  past.length = future.length = 0;
  announce();
});
