// Line drawings on a grid of 16.

import { svg } from "./dom.js";

const PATHS = {
  arrow: "M3.5 2.5l9 4.6-4 1.4-1.5 4z",
  dot: "M8 2.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM8 7.2a.8.8 0 100 1.6.8.8 0 000-1.6",
  box: "M2.5 3.5h11v9h-11z",
  hatch: "M2.5 3.5h11v9h-11zM2.5 9l5.5-5.5M6.5 12.5l7-7",
  loop: "M8 2.5c3.5 0 5.5 2 5.5 5s-2.5 6-5 6S6 11 4.5 10.5 2.5 9 2.5 7 4.5 2.5 8 2.5z",
  cut: "M6.5 3.2a5 5 0 00-2 8.4M11.5 4.4a5 5 0 01-2 8.4M10.5 1.5l-5 13",
  target: "M2.5 3.5h11v9h-11zM8 6v4M6 8h4",
  quarter: "M2.5 3.5h6v5h-6zM11 3.5h2.5V6M13.5 10v2.5H11M5 12.5H2.5V11M7.5 12.5h1",
  eye: "M1.5 8Q4 3.5 8 3.5T14.5 8Q12 12.5 8 12.5T1.5 8zM8 6.2a1.8 1.8 0 100 3.6 1.8 1.8 0 000-3.6",
  tag: "M2.5 2.5h5.5l6 6-5.5 5.5-6-6zM5.5 5.5h.1",
  contrast: "M8 2a6 6 0 100 12A6 6 0 008 2v12M9.5 3v10M11 3.5v9M12.5 5v6",
  ruler: "M1.5 5h13v6h-13zM4.7 5v2.5M8 5v3.2M11.3 5v2.5",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  left: "M10 3L5 8l5 5",
  right: "M6 3l5 5-5 5",
  undo: "M5.5 3l-3 3 3 3M2.5 6h7.5a3.5 3.5 0 010 7H7",
  redo: "M10.5 3l3 3-3 3M13.5 6H6a3.5 3.5 0 000 7h3",
  help: "M1.5 4h13v8h-13zM4.5 6.7h.1M8 6.7h.1M11.5 6.7h.1M5.5 9.5h5",
};

export const icon = (name) =>
  svg("svg", { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: PATHS[name] }));
