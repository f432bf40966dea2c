// Undo and redo. Each is an edit like any other, and is saved like one.

import { clearAlarm } from "./dom.js";
import { show } from "./navigation.js";
import { onRefused, save } from "./saving.js";
import { keyOf, state, update } from "./state.js";

const past = [];
const future = [];

/** A proposal goes along as it was seen, as a newer model may have replaced it by the time that the answer arrives. */
function asPut({ id, kind = "object", label, box, drawn, state }, seen) {
  const offered =
    seen.state === "proposed"
      ? { label: seen.label, box: seen.box, score: seen.score, outline: seen.outline }
      : undefined;
  return { id, kind, label, box, drawn, state, offered };
}

/** A step from what a person saw of an image: `pairs` are its items as they were and as they are to be. */
export function step(seen, pairs, done) {
  const { image, frame, revision, edited } = seen;
  const way = (side, isDone) => ({
    image,
    frame,
    revision,
    edited,
    items: pairs.map((pair) => asPut(pair[side], pair[0])),
    done: isDone,
  });
  return { back: way(0, done === undefined ? undefined : seen.done), forth: way(1, done) };
}

export function perform(steps) {
  clearAlarm();
  past.push(steps);
  future.length = 0;
  save(steps.map((one) => one.forth));
  announce();
}

export const undo = () => travel(past, future, "back");
export const redo = () => travel(future, past, "forth");

function travel(from, to, way) {
  const steps = state.saving !== "offline" && from.pop();
  if (!steps) return;
  to.push(steps);
  update({ marksHidden: false });
  save(steps.map((one) => one[way]));
  if (state.view === "viewer" && !steps.some((one) => keyOf(one[way]) === state.key)) show(keyOf(steps[0][way]));
  announce();
}

function announce() {
  update({ undoable: past.length > 0, redoable: future.length > 0 });
}

// What was done to the images of a refused edit no longer fits them. The rest can still be undone.
onRefused((touches) => {
  for (const stack of [past, future])
    stack.splice(0, stack.length, ...stack.filter((steps) => !touches(steps.map((one) => one.forth))));
  announce();
});
