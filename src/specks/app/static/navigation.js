// Which image and which view are open. Both are kept in the address, so that a reload comes back to them.

import { get } from "./api.js";
import { isOutdated, onRefused, withQueued } from "./saving.js";
import { isFinished, keyOf, state, update, watch, whichOf } from "./state.js";

let asked = 0;

export function show(key) {
  if (key === state.key || !state.rows.has(key)) return Promise.resolve();
  update({ key, picture: null, selection: new Set() });
  return reload();
}

export async function reload() {
  const [turn, row] = [++asked, state.rows.get(state.key)];
  if (!row) return;
  const picture = await get("image", { ...whichOf(row), wait: false, shown: true }).catch((error) => ({
    ...row, width: 0, height: 0, items: [], notices: [], failure: error.message,
  }));
  if (turn !== asked) return;
  if (!picture.failure && isOutdated(picture)) return reload();
  update({ picture: withQueued(picture) });
}

export function move(by) {
  const at = state.listed.indexOf(state.key);
  show(state.listed[at < 0 ? 0 : at + by]);
}

export function showNextUnfinished() {
  const at = state.listed.indexOf(state.key);
  const others = [...state.listed.slice(at + 1), ...state.listed.slice(0, Math.max(at, 0))];
  show(others.find((key) => !isFinished(state.rows.get(key)) && state.rows.get(key).status !== "failed"));
}

const opening = new URLSearchParams(location.hash.slice(1));
export const openingKey = keyOf({ image: opening.get("image"), frame: opening.get("frame") ?? 0 });
export const openingView = ["gallery", "report"].includes(opening.get("view")) ? opening.get("view") : "viewer";

watch(["key", "view"], () => {
  const row = state.rows.get(state.key);
  document.body.dataset.view = state.view;
  if (row) history.replaceState(null, "", `#${new URLSearchParams({ ...whichOf(row), view: state.view })}`);
});

onRefused(reload);
