// Geometry. A box is [x0, y0, x1, y1], and a polygon or a line is [x, y, x, y...].

const GRID = 64;

export const centre = (box) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
/** @type {(box: number[], place: number[]) => boolean} */
export const holds = ([x0, y0, x1, y1], [x, y]) => x0 <= x && x <= x1 && y0 <= y && y <= y1;
export const area = (box) => Math.max(0, box[2] - box[0]) * Math.max(0, box[3] - box[1]);
export const moved = (box, shift) => box.map((side, at) => side + shift[at]);
export const grown = (box, by) => box.map((side, at) => side + (at < 2 ? -by : by));

/** Intersection over union. */
function overlap(a, b) {
  const shared = area(a.map((side, at) => Math[at < 2 ? "max" : "min"](side, b[at])));
  return shared / (area(a) + area(b) - shared);
}

export function bounds(corners) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  corners.forEach((value, at) => {
    box[at % 2] = Math.min(box[at % 2], value);
    box[2 + (at % 2)] = Math.max(box[2 + (at % 2)], value);
  });
  return box;
}

/** Whether a line comes back towards its start, round something that is at least a pixel wide. */
export function goesRound(line) {
  let [length, twiceArea, gap] = [0, 0, 0];
  for (let at = 0; at < line.length; at += 2) {
    const [x0, y0, x1, y1] = [0, 1, 2, 3].map((offset) => line[(at + offset) % line.length]);
    gap = Math.hypot(x1 - x0, y1 - y0); // The last side is the one that closes the line.
    length += gap;
    twiceArea += x0 * y1 - x1 * y0;
  }
  return 2 * gap < length - gap && Math.abs(twiceArea) >= length;
}

/** An outline carried from one box to another. */
export function refitted(pieces, from, to) {
  const place = (value, at) => to[at] + ((value - from[at]) * (to[at + 2] - to[at])) / (from[at + 2] - from[at]);
  return pieces.map((piece) => piece.map((value, at) => +place(value, at % 2).toFixed(2)));
}

export function asPath(pieces, isClosed = true) {
  const path = new Path2D();
  for (const corners of pieces) {
    for (let at = 0; at < corners.length; at += 2) path[at ? "lineTo" : "moveTo"](corners[at], corners[at + 1]);
    if (isClosed) path.closePath();
  }
  return path;
}

/** A box as a polygon. @param {number[]} box */
export const ring = ([x0, y0, x1, y1]) => [x0, y0, x1, y0, x1, y1, x0, y1];

const probe = document.createElement("canvas").getContext("2d");

export const encloses = (item, place) =>
  holds(item.box, place) && (!item.outline.length || probe.isPointInPath(asPath(item.outline), place[0], place[1]));

/** Intersection over union of two outlines, sampled on a grid. Where one mark is only a box, that of the boxes. */
export function shapeOverlap(a, b) {
  const ofBoxes = overlap(a.box, b.box);
  if (!ofBoxes || !a.outline.length || !b.outline.length) return ofBoxes;
  const [x0, y0, x1, y1] = bounds([...a.box, ...b.box]);
  const paths = [asPath(a.outline), asPath(b.outline)];
  const cells = [0, 0, 0]; // that lie in neither outline, in one and in both
  for (let y = y0; y < y1; y += (y1 - y0) / GRID) {
    for (let x = x0; x < x1; x += (x1 - x0) / GRID)
      cells[paths.filter((path) => probe.isPointInPath(path, x, y)).length]++;
  }
  return cells[2] / (cells[1] + cells[2] || 1);
}
