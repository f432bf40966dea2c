// Keep up with what the server knows: labels as they are read, a model's proposals, and other tabs' edits.

import { get } from "./api.js";
import { openingKey, reload, renew, show } from "./navigation.js";
import { isSaving, onSaved } from "./saving.js";
import { keyOf, state, update } from "./state.js";

const POLL_MS = 700;
const FIRST_ROWS = 50;

let list = { version: -1, ready: false };
let running = Promise.resolve();
let stoodIn = null;

/** What shows in the open image although its marks stay the same. */
const settingsOf = ({ pixel_size, shared_region, model }) => JSON.stringify([pixel_size, shared_region, model]);

export const sync = () => (running = running.then(catchUp).catch(lost));

export async function keepInSync() {
  await sync();
  setTimeout(keepInSync, state.folder?.ready === false && !state.picture?.ready ? POLL_MS / 4 : POLL_MS);
}

function lost(error) {
  console.warn(error);
  update({ saving: "offline" });
}

async function catchUp() {
  const folder = await get("state");
  const isBack = state.saving === "offline" && !isSaving();
  const isResettled = state.folder && settingsOf(state.folder) !== settingsOf(folder);
  if (isBack) update({ saving: "saved" });
  const isWhole = list.version < 0 || list.ready !== folder.ready || state.folder.ready !== folder.ready;
  const isFirst = !state.folder && !folder.ready && !location.hash; // A large folder's first image does not wait for the whole list.
  const changes = JSON.stringify(folder) === JSON.stringify(state.folder) ? {} : { folder };
  if (isWhole || folder.version !== list.version) {
    const answer = await get("images", {
      wait: false,
      since: isWhole ? null : list.version,
      limit: isFirst ? FIRST_ROWS : null,
    });
    // A part of the list is of no use if the whole was replaced meanwhile. The next turn asks for all of it.
    if (isWhole || answer.ready === list.ready) {
      list = isFirst && answer.images.length === FIRST_ROWS ? { ...answer, version: -1 } : answer;
      changes.rows = isWhole ? new Map() : state.rows;
      for (const row of list.images) changes.rows.set(keyOf(row), row);
    }
  }
  update(changes);
  const row = state.rows.get(state.key);
  // A slice that the address names may be listed only once the headers are read.
  if (!row || (isWhole && state.key === stoodIn && state.rows.has(openingKey))) {
    stoodIn = state.rows.has(openingKey) ? null : state.listed[0];
    await show(stoodIn ?? openingKey);
  } else if (
    isWhole ||
    isResettled ||
    isBack ||
    (state.picture && row.version > state.picture.version && !isSaving())
  ) {
    await reload();
    if (isWhole || isResettled) renew();
  }
}

onSaved(sync);
