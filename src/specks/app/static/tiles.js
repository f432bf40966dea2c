// An image as a pyramid of tiles from the server. A coarser tile stands in until the right one has come.

import { Refusal, request } from "./api.js";
import { clamp } from "./dom.js";
import { whichOf } from "./state.js";

const SIDE = 1024;
const MOST_KEPT = 80;
const MOST_ASKED = 3; // A browser has six connections, and edits must not wait for one.

export class Tiles {
  failure = null;
  #kept = new Map(); // by place: {bitmap, tone}; the least recently drawn first
  #asked = new Set();
  #closing = new AbortController();

  constructor(picture, arrived) {
    Object.assign(this, { which: whichOf(picture), extent: [picture.width, picture.height], arrived });
    this.top = Math.max(0, Math.ceil(Math.log2(Math.max(...this.extent) / SIDE)));
  }

  get isShown() {
    return this.#kept.size > 0;
  }

  close() {
    this.#closing.abort();
    for (const { bitmap } of this.#kept.values()) bitmap?.close();
  }

  paint(context, stage, contrast) {
    const finest = clamp(Math.floor(0.3 - Math.log2(stage.zoom * devicePixelRatio)), 0, this.top);
    const isCovered = this.#seen(stage, finest).every((place) => this.#kept.has(String(place)));
    // From so close, square pixels are more honest than a blur.
    context.imageSmoothingEnabled = stage.zoom < 8;
    for (let level = isCovered ? finest : this.top; level >= finest; level--) {
      for (const place of this.#seen(stage, level)) {
        const tile = this.#kept.get(String(place));
        if (tile?.tone !== JSON.stringify(contrast) && (level === finest || level === this.top))
          this.#ask(place, contrast);
        if (tile) this.#draw(context, stage, place, tile);
      }
    }
  }

  /** [level, column, row] of each tile in view. */
  #seen(stage, level) {
    const side = SIDE * 2 ** level;
    const index = (value, at) => Math.floor(clamp(value, 0, this.extent[at % 2] - 1) / side);
    const [left, top, right, bottom] = stage.toImage([0, 0, ...stage.size]).map(index);
    const places = [];
    for (let row = top; row <= bottom; row++)
      for (let column = left; column <= right; column++) places.push([level, column, row]);
    return places;
  }

  #draw(context, stage, place, tile) {
    const [level, column, row] = place;
    const corners = [column, row, column + 1, row + 1].map((index, at) =>
      Math.min(index * SIDE * 2 ** level, this.extent[at % 2]),
    );
    const [x0, y0, x1, y1] = stage
      .toScreen(corners)
      .map((value) => Math.round(value * devicePixelRatio) / devicePixelRatio);
    if (tile.bitmap) context.drawImage(tile.bitmap, x0, y0, x1 - x0, y1 - y0);
    this.#kept.delete(String(place));
    this.#kept.set(String(place), tile);
  }

  async #ask(place, contrast) {
    const [name, [level, column, row], { signal }] = [String(place), place, this.#closing];
    if (this.#asked.has(name) || this.#asked.size >= MOST_ASKED) return;
    this.#asked.add(name);
    let bitmap = null;
    try {
      const response = await request("GET", "tile", {
        query: { ...this.which, ...contrast, level, column, row },
        signal,
      });
      bitmap = await createImageBitmap(await response.blob());
    } catch (error) {
      if (!(error instanceof Refusal))
        return void setTimeout(() => (this.#asked.delete(name), signal.aborted || this.arrived()), 1000);
      this.failure = error.message;
    }
    if (signal.aborted) return bitmap?.close();
    this.#asked.delete(name);
    this.#forget(name);
    this.#kept.set(name, { bitmap, tone: JSON.stringify(contrast) });
    if (this.#kept.size > MOST_KEPT) this.#forget(this.#kept.keys().next().value);
    this.arrived();
  }

  #forget(name) {
    this.#kept.get(name)?.bitmap?.close();
    this.#kept.delete(name);
  }
}
