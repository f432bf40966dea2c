// What a person does shows at once, and is sent in turn. "Saved" is said only when the server has answered for all.

import { Refusal } from "./api.js";
import { alarm } from "./dom.js";
import { keyOf, state, update } from "./state.js";

const RETRY_MS = 1500;

/** @type {{post: () => Promise<unknown>, refused: (error: Error) => unknown, changes: Schema["Change"][]}[]} */
const queue = [];
const ownRevisions = new Map(); // the last that this tab made of each image
const listeners = [];

/** Call `listener` whenever the last request in line has been answered. */
export const onSaved = (listener) => listeners.push(listener);
export const isSaving = () => queue.length > 0;
export const allSaved = async () => isSaving() && new Promise(onSaved);
/** The revision that an image has, unless someone else has edited it since it was `seen`. */
export const revisionOf = (seen) => Math.max(seen.revision, ownRevisions.get(keyOf(seen)) ?? 0);
export const notSaved = (error) => alarm(`${error.message} What is shown now is what is saved.`, true);

/** Call `post` until the server answers. The `changes` that it sends are shown meanwhile. */
export function save(post, refused = notSaved, changes = []) {
  queue.push({ post, refused, changes });
  if (state.picture) update({ picture: withQueued(state.picture) });
  if (queue.length === 1) drain();
}

/** Take in the images as this tab's request has left them. @param {Schema["ImageDetail"][]} pictures */
export function arrived(pictures) {
  queue[0].changes = [];
  for (const picture of pictures) {
    ownRevisions.set(keyOf(picture), picture.revision);
    if (keyOf(picture) === state.key) update({ picture: withQueued(picture) });
  }
}

export function withQueued(picture) {
  const changes = queue.flatMap((one) => one.changes).filter((change) => keyOf(change) === keyOf(picture));
  const items = new Map(picture.items.map((item) => [item.id, item]));
  for (const put of changes.flatMap((change) => change.items)) {
    const old = items.get(put.id) ?? { source: put.offered ? "model" : "person", outline: [], ...put.offered };
    const isSame = String([old.box, old.drawn]) === String([put.box, put.drawn]);
    items.set(put.id, { ...old, ...put, outline: isSame ? old.outline : put.drawn });
  }
  const done = changes.findLast((change) => change.done !== undefined)?.done ?? picture.done;
  return { ...picture, done, items: [...items.values()] };
}

async function drain() {
  let outcome = "saved";
  update({ saving: "saving" });
  while (queue.length) {
    try {
      await queue[0].post();
    } catch (error) {
      if (!(error instanceof Refusal)) {
        update({ saving: "offline" });
        await new Promise((resume) => setTimeout(resume, RETRY_MS));
        continue;
      }
      outcome = "refused";
      queue[0].refused(error);
    }
    queue.shift();
    if (state.saving === "offline") update({ saving: "saving" });
  }
  update({ saving: outcome });
  for (const listener of listeners) listener();
}

addEventListener("beforeunload", (event) => (isSaving() || state.typed === "saving") && event.preventDefault());
