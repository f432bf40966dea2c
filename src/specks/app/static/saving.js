// Edits show at once and are sent one after another. "Saved" is said only when the server has answered for all.
//
// An edit is a list of steps, one for each image: {image, frame, revision, edited, items, done}, where `revision` and
// `edited` are those of the picture that the person saw.

import { Refusal, send } from "./api.js";
import { alarm } from "./dom.js";
import { keyOf, state, update } from "./state.js";

const RETRY_MS = 1500;

const queue = [];
// For each image, the stretch of revisions in which no person but this tab has written. An edit made anywhere in it
// may be sent as if made at its end; any other keeps its own revision, and the server refuses it if that is stale.
const ownRuns = new Map();
const requests = new WeakMap(); // An edit keeps its id when it is sent again, so that the server saves it once.
const listeners = { saved: [], refused: [] };

export const onSaved = (listener) => listeners.saved.push(listener);
export const onRefused = (listener) => listeners.refused.push(listener);
export const isSaving = () => queue.length > 0;
export const isOutdated = (picture) => picture.revision < (ownRuns.get(keyOf(picture))?.to ?? 0);

export function save(steps) {
  requests.set(steps, crypto.randomUUID());
  queue.push(steps);
  if (state.picture) update({ picture: withQueued(state.picture) });
  if (queue.length === 1) drain();
}

export function withQueued(picture) {
  const steps = queue.flat().filter((step) => keyOf(step) === keyOf(picture));
  if (!steps.length) return picture;
  const items = new Map(picture.items.map((item) => [item.id, item]));
  for (const put of steps.flatMap((step) => step.items)) {
    const old = items.get(put.id) ?? {
      source: put.offered ? "model" : "person",
      score: null,
      outline: [],
      drawn: [],
      box: put.box,
      ...put.offered,
    };
    const isSame = String([old.box, old.drawn]) === String([put.box, put.drawn]);
    items.set(put.id, { ...old, ...put, outline: isSame ? old.outline : put.drawn });
  }
  const done = steps.findLast((step) => step.done !== undefined)?.done ?? picture.done;
  return { ...picture, done, items: [...items.values()] };
}

function ownRun(step) {
  const run = ownRuns.get(keyOf(step));
  return run && run.from <= step.edited && step.edited <= run.to ? run : null;
}

async function drain() {
  let outcome = "saved";
  update({ saving: "saving" });
  while (queue.length) {
    const steps = queue[0];
    const changes = steps.map((step) => {
      const { image, frame, items, done } = step;
      return { image, frame, items, done, revision: Math.max(step.revision, ownRun(step)?.to ?? 0) };
    });
    let pictures;
    try {
      pictures = await send("POST", "edits", { changes, request: requests.get(steps) });
    } catch (error) {
      if (error instanceof Refusal) {
        outcome = "refused";
        abandon(steps, error);
      } else {
        update({ saving: "offline" });
        await new Promise((resume) => setTimeout(resume, RETRY_MS));
      }
      continue;
    }
    queue.shift();
    if (state.saving === "offline") update({ saving: "saving" });
    pictures.forEach((picture, at) => {
      ownRuns.set(keyOf(picture), { from: ownRun(steps[at])?.from ?? steps[at].edited, to: picture.revision });
      if (keyOf(picture) === state.key) update({ picture: withQueued(picture) });
    });
  }
  update({ saving: outcome });
  for (const listener of listeners.saved) listener();
}

/** Later edits of the same images were made on top of the refused one, and go with it. */
function abandon(steps, error) {
  const keys = new Set(steps.map(keyOf));
  const touches = (edit) => edit.some((step) => keys.has(keyOf(step)));
  queue.splice(0, queue.length, ...queue.filter((edit) => !touches(edit)));
  alarm(`${error.message} What is shown now is what is saved.`, true);
  for (const listener of listeners.refused) listener(touches);
}

addEventListener("beforeunload", (event) => isSaving() && event.preventDefault());
