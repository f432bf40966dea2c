// Plays the clip that the open image is a frame of, with the last stretch of each track.

import { address, get } from "./api.js";
import { $, alarm } from "./dom.js";
import { show } from "./navigation.js";
import { keyOf, state, watch, whichOf } from "./state.js";

const TAIL = 50; // frames
const USUAL_RATE = 10; // for a clip that states none, or is slower

const [dialog, canvas, slider] = [$("#player"), $("#player canvas"), $("#player input")];
const [label, toggle] = [$("#player output"), $("#player .primary")];
/** @type {Schema["ClipDetail"]} */
let clip = null;
let turn = 0; // Rises to end the loop that is playing.

const whichAt = (at) => ({ image: clip.frames[at][0], frame: clip.frames[at][1] });

async function draw(at, own) {
  const level = Math.max(0, Math.ceil(Math.log2(Math.max(state.picture.width, state.picture.height) / 1024)));
  const picture = new Image();
  picture.src = address("tile", { ...whichAt(at), ...state.contrast, level, column: 0, row: 0 });
  await picture.decode();
  if (own !== turn) return;
  [canvas.width, canvas.height, slider.value] = [picture.width, picture.height, at];
  label.value = `Frame ${at}`;
  const context = Object.assign(canvas.getContext("2d"), { lineWidth: 1.5 * 2 ** level, lineJoin: "round" });
  context.drawImage(picture, 0, 0);
  context.scale(2 ** -level, 2 ** -level);
  for (const [number, points] of clip.tracks.entries()) {
    const [tail, line] = [points.filter(([frame]) => frame <= at && frame > at - TAIL), new Path2D()];
    if (!tail.length || points.at(-1)[0] < at) continue;
    line.arc(tail.at(-1)[1], tail.at(-1)[2], 7 * 2 ** level, 0, 2 * Math.PI);
    for (const [, x, y] of tail.reverse()) line.lineTo(x, y);
    context.strokeStyle = `hsl(${number * 137.5} 90% 60%)`;
    context.stroke(line);
  }
}

/** Show the slider's frame, and go on from it if `isPlaying`. Frames are skipped to keep to the clip's rate. */
async function play(isPlaying) {
  const [own, first, began] = [++turn, slider.valueAsNumber, performance.now()];
  const rate = Math.max(clip.frame_rate ?? 0, USUAL_RATE);
  toggle.textContent = isPlaying ? "Pause" : "Play";
  let shown = null;
  do {
    const at = (first + Math.floor(((performance.now() - began) * rate) / 1000)) % clip.frames.length;
    if (at !== shown) await draw(at, own).catch(() => (label.value = `Frame ${at} cannot be shown.`));
    shown = at;
    await new Promise(requestAnimationFrame);
  } while (isPlaying && own === turn);
}

$("#play").addEventListener("click", async () => {
  clip = await get("clip", whichOf(state.picture)).catch((error) => void alarm(error));
  if (!clip) return;
  slider.max = clip.frames.length - 1;
  slider.value = clip.frames.findIndex(([image, frame]) => keyOf({ image, frame }) === state.key);
  dialog.showModal();
  play(true);
});
toggle.addEventListener("click", () => play(toggle.textContent === "Play"));
slider.addEventListener("input", () => play(false));
dialog.addEventListener("close", () => {
  turn++;
  show(keyOf(whichAt(slider.valueAsNumber))); // so that what was noticed there can be corrected
});
watch(["picture", "folder"], () => ($("#play").hidden = !(state.folder?.has_clips && state.picture?.width)));
