// A sheet of crops, in the gallery or the check: walking it by keys, and brushing it with the pointer.

const STRIDE = 8; // Pixels between the places of a drag at which a crop is looked for.

/** Return the index of the crop beside the one at `cursor`, or of the nearest above or below it, and show that. */
export function stepFrom(sheet, cursor, across, down) {
  const figures = [...sheet.querySelectorAll("figure")];
  const places = figures.map((one) => one.getBoundingClientRect());
  const from = places[cursor];
  const far = ({ x, y }) => (Math.sign(y - from.y) === down ? Math.hypot(x - from.x, 9 * (y - from.y)) : Infinity);
  const least = from && down ? Math.min(...places.map(far)) : Infinity;
  const next = least < Infinity ? places.findIndex((one) => far(one) === least) : from ? cursor + across : 0;
  figures[next]?.scrollIntoView({ block: "nearest" });
  return figures[next] ? next : cursor;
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
