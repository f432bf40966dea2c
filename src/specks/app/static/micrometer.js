// The pixel size, from a line drawn on a photograph of a stage micrometer.

import { address, request, send } from "./api.js";
import { $, tell } from "./dom.js";
import { stroke } from "./marks.js";
import { asPath } from "./shapes.js";
import { Stage, tilesOf } from "./stage.js";
import { state } from "./state.js";
import { sync } from "./sync.js";

const SHORTEST = 10; // Pixels of the screen. Less is a slip of the mouse.

const dialog = $("#micrometer");
const stage = new Stage($(".surface", dialog), paint);
const warn = (text) => tell($("#micrometer-fault"), text);

let line = null;
let previous = null;

export function openMicrometer() {
  const { picture } = state;
  previous = state.folder.pixel_size;
  $("#micrometer-form").reset();
  $("#forget-pixel-size").hidden = previous === null;
  warn(null);
  dialog.showModal();
  use(picture?.width && tilesOf(picture, state.contrast));
}

function use(tiles, extent) {
  line = null;
  workOut();
  stage.close();
  if (tiles) stage.open(tiles, extent);
  stage.fit();
}

async function openPhotograph(file) {
  const body = new FormData();
  body.append("file", file);
  const response = await request(address("preview"), { method: "POST", body });
  const [blob, full] = [await response.blob(), Number(response.headers.get("X-Width"))];
  const [{ width, height }, url] = [await createImageBitmap(blob), URL.createObjectURL(blob)];
  const tiles = { width, height, tileSize: Math.max(width, height), maxLevel: 0, getTileUrl: () => url };
  use(tiles, [full, (full * height) / width]);
  const sides = [state.picture?.width, state.picture?.height];
  const sizes = `The photograph is ${full} pixels wide and the open image ${sides[0]}.`;
  warn(sides[0] && !sides.includes(full) && `${sizes} If one was resized, their pixels differ.`);
}

function paint(context) {
  if (!line) return;
  const [x0, y0, x1, y1] = stage.toScreen(line);
  const across = Math.atan2(y1 - y0, x1 - x0) + Math.PI / 2;
  const [dx, dy] = [12 * Math.cos(across), 12 * Math.sin(across)];
  const tick = (x, y) => [x - dx, y - dy, x + dx, y + dy];
  stroke(context, asPath([[x0, y0, x1, y1], tick(x0, y0), tick(x1, y1)], false), "#ffb81f");
}

/** The pixel size that the line and its length give, or null. */
function workOut() {
  const pixels = line && Math.hypot(line[2] - line[0], line[3] - line[1]);
  const distance = $("#distance").valueAsNumber;
  const size = pixels * stage.zoom >= SHORTEST && distance > 0 ? +(distance / pixels).toPrecision(4) : null;
  $("#pixel-size").value = size ?? "?";
  return size;
}

async function store(pixelSize) {
  try {
    await send("PUT", "pixel-size", { pixel_size: pixelSize, previous });
    dialog.close();
  } catch (error) {
    warn(error.message);
  }
  sync();
}

function stretchLine(drawn) {
  line = [...drawn.slice(0, 2), ...drawn.slice(-2)];
  workOut();
}

function endLine(drawn) {
  if (drawn) stretchLine(drawn);
  setTimeout(() => $("#distance").focus()); // OpenSeadragon takes the focus at the end of a press.
}

stage.surface.addEventListener("pointerdown", (event) => stage.drag(event, endLine, event.button ? null : stretchLine));
$("#distance").addEventListener("input", workOut);
$("#photograph").addEventListener("change", ({ target }) => {
  if (target.files[0]) openPhotograph(target.files[0]).catch((error) => warn(error.message));
});
$("#forget-pixel-size").addEventListener("click", () => store(null));
$("#micrometer-form").addEventListener("submit", () => {
  const size = workOut();
  if (size) store(size);
  else warn("Drag a line between two marks of the micrometer, and give its length.");
});
dialog.addEventListener("close", () => use(null));
