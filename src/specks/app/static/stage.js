// An image in OpenSeadragon, which does the tiles, zoom and touch, with marks painted on top. Places are [x, y].

import { address, request } from "./api.js";
import { clamp } from "./dom.js";
import { whichOf } from "./state.js";

const TILE = 1024;
const MARGIN = 12; // Pixels of the screen round a fitted image.
export const STILL = 4; // A press that moves fewer pixels than this is a click.

const NO_CLICKS = { clickToZoom: false, dblClickToZoom: false, dblClickDragToZoom: false };

/** @type {OpenSeadragon.Options} */
const OPTIONS = {
  drawer: "canvas",
  showNavigationControl: false,
  keyboardNavEnabled: false,
  preserveViewport: true,
  preserveImageSizeOnResize: true,
  animationTime: 0.2,
  maxZoomPixelRatio: 48,
  minZoomImageRatio: 0.5,
  minPixelRatio: 0.6,
  imageLoaderLimit: 3, // A browser has six connections, and edits must not wait for one.
  maxImageCacheCount: 80,
  gestureSettingsMouse: NO_CLICKS,
  gestureSettingsPen: NO_CLICKS,
  gestureSettingsTouch: NO_CLICKS,
};

/** The server's pyramid of an image. The server counts levels from the full size, and OpenSeadragon towards it. */
export function tilesOf(picture, contrast) {
  const { width, height } = picture;
  const maxLevel = Math.max(0, Math.ceil(Math.log2(Math.max(width, height) / TILE)));
  const query = { ...whichOf(picture), ...contrast };
  const getTileUrl = (level, column, row) => address("tile", { ...query, level: maxLevel - level, column, row });
  return { width, height, tileSize: TILE, maxLevel, getTileUrl };
}

export class Stage {
  zoom = 1;
  origin = [0, 0]; // where the image's corner is on the screen
  size = [0, 0];
  extent = [1, 1]; // of the image
  isShown = false; // whether any of its pixels have been drawn
  failure = null; // why a tile did not come
  preview = null; // what the drag that is going on would make
  cancelDrag = null; // a function while a drag goes on
  #isDrawing = false; // whether the last press was for a tool, and not to pan
  #isFitted = true;
  #tiles = null;

  /** `paint(context)` draws in screen pixels, and `changed()` is told of `isShown` and `failure`. */
  constructor(element, paint, changed = () => {}) {
    this.viewer = OpenSeadragon({ ...OPTIONS, element });
    this.surface = this.viewer.canvas;
    this.surface.addEventListener("contextmenu", (event) => event.preventDefault());
    this.viewer.addHandler("viewport-change", () => this.#measure());
    this.viewer.addHandler("canvas-scroll", () => (this.#isFitted = false));
    this.viewer.addHandler("canvas-pinch", () => (this.#isFitted = false));
    this.viewer.addHandler("update-viewport", () => {
      const context = this.surface.querySelector("canvas").getContext("2d");
      context.save();
      context.scale(OpenSeadragon.pixelDensityRatio, OpenSeadragon.pixelDensityRatio);
      paint(context);
      context.restore();
    });
    this.viewer.addHandler("canvas-drag", (event) => {
      event.preventDefaultAction = this.#isDrawing;
      this.#isFitted &&= this.#isDrawing;
    });
    this.viewer.addHandler("tile-drawn", () => {
      if (this.isShown) return;
      this.isShown = true;
      changed();
    });
    this.viewer.addHandler("tile-load-failed", async ({ tile, tiledImage }) => {
      // An image element does not say why it failed, so the server is asked again.
      const failure = await request(tile.getUrl()).then(
        () => "A part of the image did not arrive.",
        (error) => error.message,
      );
      if (this.viewer.world.getIndexOfItem(tiledImage) >= 0) this.failure = failure;
      changed();
    });
    this.#measure();
  }

  at(event) {
    const { left, top } = this.surface.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  toImage = (place) => place.map((value, at) => (value - this.origin[at % 2]) / this.zoom);
  toScreen = (place) => place.map((value, at) => value * this.zoom + this.origin[at % 2]);
  redraw = () => this.viewer.forceRedraw();

  get middle() {
    return this.toImage(this.size.map((side) => side / 2));
  }

  close() {
    this.cancelDrag?.();
    this.viewer.close();
    [this.isShown, this.failure, this.#tiles] = [false, null, null];
    this.redraw();
  }

  /** Show `tiles`. Those that are open, such as the same image at another contrast, stay until these have come. */
  open(tiles, extent = [tiles.width, tiles.height]) {
    const { world } = this.viewer;
    const isResized = String(extent) !== String(this.extent);
    [this.#tiles, this.extent, this.failure] = [tiles, extent, null];
    const success = (/** @type {any} */ { item }) => {
      if (tiles !== this.#tiles) return world.removeItem(item);
      while (world.getItemCount() > 2) world.removeItem(world.getItemAt(1));
      item.whenFullyLoaded(() => world.getIndexOfItem(item) > 0 && world.removeItem(world.getItemAt(0)));
    };
    this.viewer.addTiledImage({ tileSource: tiles, width: extent[0], success });
    if (isResized) this.fit();
  }

  fit() {
    const zoom = Math.min(...this.size.map((side, at) => (side - 2 * MARGIN) / this.extent[at]));
    if (zoom > 0) this.look([this.extent[0] / 2, this.extent[1] / 2], zoom);
    this.#isFitted = true;
  }

  look(place, zoom = this.zoom) {
    const { viewport } = this.viewer;
    viewport.zoomTo(zoom / this.size[0], null, true).panTo(new OpenSeadragon.Point(...place), true);
    this.#isFitted = false;
    this.#measure();
  }

  /** Wait until a stage that was hidden knows its size again. */
  async laidOut() {
    while (this.size[0] < this.surface.clientWidth) await new Promise(requestAnimationFrame);
  }

  zoomBy(factor) {
    this.viewer.viewport.zoomBy(factor).applyConstraints();
    this.#isFitted = false;
  }

  panBy(shift) {
    this.look(this.middle.map((value, at) => clamp(value - shift[at] / this.zoom, 0, this.extent[at])));
  }

  /** Follow a press. `ended` gets the line that it drew in the image, or null after a click, unless it is cancelled.
   *
   * `previewed` turns the line so far into `preview`. Without it the drag pans.
   */
  drag(press, ended, previewed = null) {
    const over = new AbortController();
    const on = (name, react) => addEventListener(name, react, { signal: over.signal, capture: true });
    const cornerAt = (event) => this.toImage(this.at(event)).map((value) => +value.toFixed(2));
    const line = cornerAt(press);
    let last = press;
    this.#isDrawing = Boolean(previewed);
    this.cancelDrag = () => {
      over.abort();
      this.cancelDrag = this.preview = null;
      this.redraw();
    };
    on("pointermove", (now) => {
      const shift = [now.clientX - last.clientX, now.clientY - last.clientY];
      if (Math.hypot(...shift) >= STILL) {
        line.push(...cornerAt(now));
        last = now;
        if (press.button) this.panBy(shift); // OpenSeadragon pans only with the first button.
      }
      if (previewed && line.length > 2) this.preview = previewed([...line, ...cornerAt(now)]);
      this.redraw();
    });
    on("pointerup", (end) => {
      this.cancelDrag();
      ended(line.length > 2 ? [...line, ...cornerAt(end)] : null);
    });
    on("pointercancel", this.cancelDrag);
    on("pointerdown", this.cancelDrag); // A second finger begins a pinch.
  }

  #measure() {
    const { viewport, drawer } = this.viewer;
    const [size, { x, y, width }] = [viewport.getContainerSize(), viewport.getBounds(true)];
    const isResized = size.x !== this.size[0] || size.y !== this.size[1];
    [this.size, this.zoom] = [[size.x, size.y], size.x / width];
    this.origin = [-x * this.zoom, -y * this.zoom];
    drawer.setImageSmoothingEnabled(this.zoom < 8); // From so close, square pixels are more honest than a blur.
    if (isResized && this.#isFitted) this.fit();
  }
}
