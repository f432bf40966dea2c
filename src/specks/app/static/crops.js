// A sheet of crops, of which a click or a drag picks some.

import { make, svg } from "./dom.js";

const STRIDE = 8; // Pixels between the places of a drag at which a crop is looked for.

/** A crop with its `shapes`, which are polygons in fractions of it, and a caption of two parts. */
export function cropFigure(src, shapes, left, right) {
  const polygons = shapes.map((points) => svg("polygon", { points: points.join(" ") }));
  const caption = make("figcaption", {}, make("span.grow", {}, left), right && make("b", {}, right));
  const image = make("img", { alt: "", loading: "lazy", src });
  return make("figure", { role: "option" }, image, svg("svg", { viewBox: "0 0 1 1" }, ...polygons), caption);
}

/** Call `touched` with the index of a crop that is pressed and the event, and then of each that the drag crosses. */
export function onBrush(sheet, touched) {
  let last = null;
  const touch = (x, y, press) => {
    const at = [...sheet.querySelectorAll("figure")].indexOf(document.elementFromPoint(x, y)?.closest("figure"));
    if (at >= 0) touched(at, press);
    return at >= 0;
  };
  sheet.addEventListener("pointerdown", (event) => {
    last = event.button === 0 && touch(event.x, event.y, event) ? event : null;
  });
  sheet.addEventListener("pointermove", (event) => {
    if (!last || event.buttons !== 1) return;
    const [dx, dy] = [event.x - last.x, event.y - last.y];
    const steps = Math.ceil(Math.hypot(dx, dy) / STRIDE);
    for (let step = 1; step <= steps; step++) touch(last.x + (dx * step) / steps, last.y + (dy * step) / steps);
    last = event;
  });
}
