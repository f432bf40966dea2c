// Which image and which view are open. Both are kept in the address, so that a reload comes back to them.

import { get, send } from "./api.js";
import { clearAlarm } from "./dom.js";
import { onSaved, revisionOf, withQueued } from "./saving.js";
import { isFinished, isLearning, keyOf, state, update, watch, whichOf } from "./state.js";

let asked = 0;
let renewing = null;

export async function show(key, isArriving = false) {
  if (key === state.key || !state.rows.has(key)) return;
  if (state.key) clearAlarm();
  update({ key, picture: null, examined: [], selection: new Set(), isArriving });
  await reload();
  if (key !== state.key || state.picture?.failure) return;
  renew();
  const examined = await get("examined", whichOf(state.rows.get(key))).catch(() => []);
  if (key === state.key) update({ examined });
}

export async function reload() {
  const [turn, row] = [++asked, state.rows.get(state.key)];
  if (!row) return;
  const failed = (error) => ({ ...row, width: 0, height: 0, items: [], notices: [], failure: error.message });
  const picture = await get("image", { ...whichOf(row), shown: true }).catch(failed);
  if (turn !== asked) return;
  if (!picture.failure && isOutdated(picture)) return reload();
  update({ picture: withQueued(picture) });
}

const isOutdated = (picture) => picture.revision < revisionOf(picture);

/** Ask for the open image's proposals as the latest answers make them. The side panel tells of any failure. */
export async function renew() {
  renewing?.abort();
  if (!isLearning() || !state.picture || state.view !== "viewer") return;
  renewing = new AbortController();
  const picture = await send("POST", "proposals", undefined, whichOf(state.picture), renewing.signal).catch(() => null);
  if (!picture || keyOf(picture) !== state.key || isOutdated(picture)) return;
  if (picture.version > state.picture?.version) update({ picture: withQueued(picture) });
}

export function move(by) {
  const at = state.listed.indexOf(state.key);
  show(state.listed[at < 0 ? 0 : at + by]);
}

/** Go on down the list, and round from its top. */
export function showNextUnfinished() {
  const at = state.listed.indexOf(state.key);
  const others = [...state.listed.slice(at + 1), ...state.listed.slice(0, Math.max(at, 0))];
  const isOpen = (key) => !isFinished(state.rows.get(key)) && state.rows.get(key).status !== "failed";
  show(others.find(isOpen), true);
}

const opening = new URLSearchParams(location.hash.slice(1));
export const openingKey = keyOf({ image: opening.get("image"), frame: Number(opening.get("frame")) });
export const openingView = ["check", "viewer", "gallery", "report"].find((view) => view === opening.get("view"));

watch(["key", "view"], () => {
  const row = state.rows.get(state.key);
  document.body.dataset.view = state.view;
  if (row && state.view)
    history.replaceState(null, "", `#${new URLSearchParams({ ...whichOf(row), view: state.view })}`);
});

watch(["view"], renew);
onSaved(renew);
