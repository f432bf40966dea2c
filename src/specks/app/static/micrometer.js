// The pixel size, from a line drawn on a photograph of a stage micrometer.

import { request, send } from "./api.js";
import { $, tell } from "./dom.js";
import { Stage } from "./stage.js";
import { state } from "./state.js";
import { sync } from "./sync.js";
import { Tiles } from "./tiles.js";

const SHORTEST = 10; // Pixels of the screen. Less is a slip of the mouse.

const dialog = $("#micrometer");
const stage = new Stage($("canvas", dialog), paint);
const warn = (text) => tell($("#micrometer-fault"), text);

let backdrop = null; // the open image's tiles, or a photograph
let line = null;
let previous = null;

export function openMicrometer() {
  const { picture } = state;
  previous = state.folder.pixel_size;
  $("#micrometer-form").reset();
  $("#forget-pixel-size").hidden = previous === null;
  warn(null);
  dialog.showModal();
  use(picture?.width ? new Tiles(picture, () => stage.redraw()) : null);
}

function use(next) {
  backdrop?.close();
  [backdrop, line] = [next, null];
  workOut();
  stage.open(next?.extent ?? [1, 1]);
  stage.fit();
}

async function openPhotograph(file) {
  const body = new FormData();
  body.append("file", file);
  const response = await request("POST", "preview", { body });
  const bitmap = await createImageBitmap(await response.blob());
  const width = Number(response.headers.get("X-Width"));
  const extent = [width, (width * bitmap.height) / bitmap.width];
  const sides = [state.picture?.width, state.picture?.height];
  use({
    extent,
    close: () => bitmap.close(),
    paint: (context) => context.drawImage(bitmap, ...stage.origin, ...extent.map((side) => side * stage.zoom)),
  });
  warn(
    sides[0] &&
      !sides.includes(width) &&
      `The photograph is ${width} pixels wide and the open image ${sides[0]}. If one was resized, their pixels differ.`,
  );
}

function paint(context) {
  backdrop?.paint(context, stage, state.contrast);
  if (!line) return;
  const [x0, y0, x1, y1] = stage.toScreen(line);
  const across = Math.atan2(y1 - y0, x1 - x0) + Math.PI / 2;
  const [dx, dy] = [12 * Math.cos(across), 12 * Math.sin(across)];
  const path = new Path2D(
    `M${x0} ${y0}L${x1} ${y1}M${x0 - dx} ${y0 - dy}l${2 * dx} ${2 * dy}M${x1 - dx} ${y1 - dy}l${2 * dx} ${2 * dy}`,
  );
  for (const [strokeStyle, lineWidth] of [
    ["#0008", 4],
    ["#ffb81f", 2],
  ])
    Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
}

/** The pixel size that the line and its length give, or null. */
function workOut() {
  const pixels = line && Math.hypot(line[2] - line[0], line[3] - line[1]);
  const size =
    pixels * stage.zoom >= SHORTEST && $("#distance").valueAsNumber > 0
      ? +($("#distance").valueAsNumber / pixels).toPrecision(4)
      : null;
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

stage.canvas.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return stage.dragToPan(event);
  const from = stage.toImage(stage.at(event));
  stage.drag(
    event,
    (now) => {
      line = [...from, ...stage.toImage(now)];
      workOut();
      stage.redraw();
    },
    () => $("#distance").focus(),
  );
});
$("#distance").addEventListener("input", workOut);
$("#photograph").addEventListener(
  "change",
  ({ target }) => target.files[0] && openPhotograph(target.files[0]).catch((error) => warn(error.message)),
);
$("#forget-pixel-size").addEventListener("click", () => store(null));
$("#micrometer-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const size = workOut();
  if (size) store(size);
  else warn("Drag a line between two marks of the micrometer, and give its length.");
});
dialog.addEventListener("close", () => use(null));
