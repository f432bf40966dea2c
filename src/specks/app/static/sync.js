// Keep up with what the server knows: a model's proposals, and other tabs' edits.

import { get } from "./api.js";
import { openingKey, reload, renew, show } from "./navigation.js";
import { isSaving, onSaved } from "./saving.js";
import { keyOf, state, update } from "./state.js";

const POLL_MS = 700;

let version = null; // of the list of images
let running = Promise.resolve();

/** What shows in the open image although its marks stay the same. @param {Schema["SessionState"]} folder */
const settingsOf = (folder) => JSON.stringify([folder.pixel_size, folder.shared_region, folder.model]);

export const sync = () => (running = running.then(catchUp).catch(lost));

export async function keepInSync() {
  await sync();
  setTimeout(keepInSync, POLL_MS);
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
  if (JSON.stringify(folder) !== JSON.stringify(state.folder)) update({ folder });
  if (folder.version !== version) {
    const list = await get("images", { since: version });
    for (const row of list.images) state.rows.set(keyOf(row), row);
    version = list.version;
    update({ rows: state.rows });
  }
  if (!state.key) return show(state.rows.has(openingKey) ? openingKey : state.listed[0]);
  const isBehind = state.rows.get(state.key).version > state.picture?.version && !isSaving();
  if (isResettled || isBack || isBehind) await reload();
  if (isResettled) renew();
}

onSaved(sync);
