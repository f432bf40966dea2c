// Black and white, set on the file's own values so that a dark 16-bit image keeps its depth. Only the display changes.

import { get } from "./api.js";
import { $, alarm } from "./dom.js";
import { state, update, watch, whichOf } from "./state.js";

const panel = $("#contrast");
const sliders = [$("#low"), $("#high")];

let levels = null;
let stack = null;

const ends = () => (state.contrast ? [state.contrast.low, state.contrast.high] : levels.usual);

async function measure() {
  const { key } = state;
  show();
  const found = await get("levels", whichOf(state.rows.get(key)));
  if (key === state.key) levels = found;
  show();
}

export function toggleContrast() {
  panel.hidden = !panel.hidden;
  if (!panel.hidden) measure().catch(alarm);
}

export async function stretch() {
  await measure().catch(alarm);
  if (levels) update({ contrast: { low: levels.stretched[0], high: levels.stretched[1] } });
}

function show() {
  for (const input of panel.querySelectorAll("input")) input.disabled = !levels;
  if (!levels) return;
  const { least, most, histogram } = levels;
  sliders.forEach((slider, at) => {
    Object.assign(slider, { min: least, max: most, value: ends()[at] });
    slider.nextElementSibling.value = most - least > 50 ? Math.round(ends()[at]) : +ends()[at].toPrecision(3);
  });
  const context = $("canvas", panel).getContext("2d");
  const { width, height } = context.canvas;
  const [step, tallest] = [width / histogram.length, Math.log1p(Math.max(...histogram))];
  context.clearRect(0, 0, width, height);
  histogram.forEach((count, bin) => {
    const value = least + ((bin + 0.5) / histogram.length) * (most - least);
    context.fillStyle = ends()[0] <= value && value <= ends()[1] ? "#0b5c8a" : "#b8c2cc";
    context.fillRect(bin * step, height, step - 1, (-0.92 * height * Math.log1p(count)) / tallest);
  });
}

/** Take one end from a slider or from the number beside it. */
function setEnd(at, input) {
  const [low, high] = ends().with(at, input.valueAsNumber);
  if (low < high) update({ contrast: { low, high } });
  else show();
}

sliders.forEach((slider, at) => {
  slider.addEventListener("input", () => setEnd(at, slider));
  slider.nextElementSibling.addEventListener("change", ({ target }) => setEnd(at, target));
});

watch(["contrast"], show);
// Values mean something else in another file, so the contrast lasts only through the slices of one stack or series.
watch(["key"], () => {
  const row = state.rows.get(state.key);
  if (!row?.stack || row.stack !== stack) update({ contrast: null });
  [levels, stack] = [null, row?.stack];
  if (!panel.hidden) measure().catch(() => (panel.hidden = true));
});
