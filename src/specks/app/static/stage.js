// A canvas that looks at an image: zoom, pan, and one redraw a frame. Places are [x, y]; on the screen in CSS pixels.

import { clamp } from "./dom.js";

const MOST_ZOOM = 48;
const EASE_MS = 55;

export class Stage {
  zoom = 1;
  origin = [0, 0]; // where the image's corner is on the screen
  size = [0, 0];
  extent = [1, 1]; // of the image
  isFitted = true;
  cancelDrag = null; // a function while a drag goes on
  #glide = null;
  #scheduled = false;

  /** `paint(context)` draws in screen pixels. */
  constructor(canvas, paint) {
    Object.assign(this, { canvas, paint, context: canvas.getContext("2d", { alpha: false }) });
    new ResizeObserver(() => this.#resize()).observe(canvas);
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        // A pinch on a touchpad comes as small steps with Ctrl held; Firefox counts a wheel in lines.
        const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 6 : 1);
        this.zoomBy(2 ** (-clamp(pixels, -150, 150) / 280), this.at(event));
      },
      { passive: false },
    );
  }

  at(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  toImage = (place) => place.map((value, at) => (value - this.origin[at % 2]) / this.zoom);
  toScreen = (place) => place.map((value, at) => value * this.zoom + this.origin[at % 2]);

  get middle() {
    return this.size.map((side) => side / 2);
  }

  get #fittingZoom() {
    return Math.max(1e-6, Math.min(...this.size.map((side, at) => (side - 24) / this.extent[at]), 8));
  }

  /** An image of the same size keeps the view, so that slices can be paged through. */
  open(extent) {
    const isSame = String(extent) === String(this.extent);
    this.extent = extent;
    if (!isSame) this.fit();
  }

  fit() {
    this.look(
      this.extent.map((side) => side / 2),
      this.#fittingZoom,
    );
    this.isFitted = true;
  }

  look(place, zoom = this.zoom) {
    this.#glide = null;
    this.#hold(place, this.middle, zoom);
  }

  zoomBy(factor, anchor = this.middle) {
    const zoom = clamp((this.#glide?.zoom ?? this.zoom) * factor, this.#fittingZoom / 2, MOST_ZOOM);
    this.#glide = { zoom, anchor, place: this.toImage(anchor), time: this.#glide?.time ?? performance.now() };
    this.redraw();
  }

  panBy(shift) {
    this.look(
      this.toImage(this.middle.map((value, at) => value - shift[at])).map((value, at) =>
        clamp(value, 0, this.extent[at]),
      ),
    );
  }

  /** Follow a drag from its `pointerdown` to its end. Both callbacks get the place on the screen, or null if it is cancelled. */
  drag(event, moved, ended = () => {}) {
    const over = new AbortController();
    const on = (name, react) => this.canvas.addEventListener(name, react, { signal: over.signal });
    const end = (place) => {
      over.abort();
      this.cancelDrag = null;
      ended(place);
    };
    this.cancelDrag?.();
    this.cancelDrag = () => end(null);
    this.canvas.setPointerCapture(event.pointerId);
    on("pointermove", (next) => moved(this.at(next)));
    on("pointerup", (last) => end(this.at(last)));
    on("pointercancel", this.cancelDrag);
  }

  dragToPan(event, ended) {
    let last = this.at(event);
    this.drag(
      event,
      (now) => {
        this.panBy(now.map((value, at) => value - last[at]));
        last = now;
      },
      ended,
    );
  }

  redraw() {
    if (this.#scheduled) return;
    this.#scheduled = true;
    requestAnimationFrame(() => {
      this.#scheduled = false;
      this.#frame();
    });
  }

  #hold(place, anchor, zoom) {
    Object.assign(this, { zoom, isFitted: false, origin: anchor.map((value, at) => value - place[at] * zoom) });
    this.redraw();
  }

  #frame() {
    if (this.#glide) {
      const { zoom, anchor, place, time } = this.#glide;
      const left = Math.log(zoom / this.zoom) * Math.exp(-(performance.now() - time) / EASE_MS);
      this.#glide = Math.abs(left) < 0.002 ? null : { ...this.#glide, time: performance.now() };
      this.#hold(place, anchor, this.#glide ? zoom / Math.exp(left) : zoom);
    }
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.context.fillStyle = "#141a21";
    this.context.fillRect(0, 0, ...this.size);
    this.paint(this.context);
  }

  #resize() {
    if (!this.canvas.clientWidth) return;
    this.size = [this.canvas.clientWidth, this.canvas.clientHeight];
    [this.canvas.width, this.canvas.height] = this.size.map((side) => Math.round(side * devicePixelRatio));
    if (this.isFitted) this.fit();
    this.#frame();
  }
}
