// Undo and redo. The server puts back all that a request changed, so the page keeps only the requests' ids.

import { send } from "./api.js";
import { clearAlarm } from "./dom.js";
import { reload, show } from "./navigation.js";
import { arrived, notSaved, revisionOf, save } from "./saving.js";
import { keyOf, state, update } from "./state.js";

const past = [];
const future = [];

/** A change of an image as a person saw it. Each of the `items` is as it is to be.
 *
 * @returns {Schema["Change"]}
 */
export const change = ({ image, frame, revision }, items, done) => ({ image, frame, revision, items, done });

/** An item with `changes`. A proposal goes along as it was seen, as a newer model may replace it meanwhile. */
export function changed(item, changes) {
  const { label, box, score, outline } = item;
  const offered = item.state === "proposed" ? { label, box, score, outline } : undefined;
  return { kind: "object", ...item, ...changes, offered };
}

/** Save changes of one image or several, as one action. */
export function perform(changes) {
  const latest = () => changes.map((one) => ({ ...one, revision: revisionOf(one) }));
  act((request) => send("POST", "edits", { changes: latest(), request }).then(arrived), changes);
}

/** Do what can be undone. `post` sends it under the id that it is given. */
export function act(post, changes = []) {
  clearAlarm();
  future.length = 0;
  record(past, changes.length ? changes.map(keyOf) : [state.key], post, changes);
}

export const undo = () => travel(past, future);
export const redo = () => travel(future, past);

function travel(from, to) {
  const last = state.saving !== "offline" && from.pop();
  if (!last) return;
  record(to, last.keys, (request) => send("POST", "undo", { request, of: last.request }).then(arrived));
  update({ marksHidden: false });
  if (state.view === "viewer" && !last.keys.includes(state.key)) show(last.keys[0]);
}

function record(stack, keys, post, changes = []) {
  const action = { request: crypto.randomUUID(), keys }; // It keeps its id if it is sent again, and so is saved once.
  const announce = () => update({ undoable: past.length > 0, redoable: future.length > 0 });
  const refused = (error) => {
    if (stack.includes(action)) stack.splice(stack.indexOf(action), 1);
    announce();
    notSaved(error);
    reload();
  };
  stack.push(action);
  announce();
  save(() => post(action.request), refused, changes);
}
