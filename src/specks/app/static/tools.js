// The viewer's tools. A drag makes a box of one `kind`, or a free line that goes to `traced`.
// A click selects the mark under it, unless the tool `takes` that. Else it goes to `clicked`.

import { outline, outlineAt, pick, place, split } from "./actions.js";

export const TOOLS = {
  select: {
    title: "Select and pan",
    key: "v",
    hint: "Drag a mark to move it, or the image to pan. Shift and drag selects several.",
  },
  pick: {
    title: "Click objects",
    key: "j",
    kind: "object",
    clicked: pick,
    takes: (item) => item.state === "proposed",
    hint: "Click what is missed or in the wrong class. Right-click what is no object. For another kind, add a class.",
  },
  box: {
    title: "Draw boxes",
    key: "b",
    kind: "object",
    clicked: place,
    hint: "Click to place a box, or drag to draw one. To move a box, click it first.",
  },
  outline: {
    title: "Draw outlines",
    key: "d",
    traced: outline,
    clicked: outlineAt,
    takes: (item) => item.kind === "object",
    hint: "Click an object to outline it anew, or trace round it by hand.",
  },
  split: {
    title: "Split an object",
    key: "k",
    traced: split,
    hint: "Draw a line right across an object to cut it in two.",
  },
  ignore: {
    title: "Draw ignore regions",
    key: "i",
    kind: "ignore",
    hint: "Drag over what should be neither object nor background.",
  },
  region: {
    title: "Draw a region to count in",
    key: "z",
    kind: "region",
    hint: "Drag over the area to count in. Nothing outside it counts.",
  },
  part: {
    title: "Mark the part that is labelled",
    key: "u",
    kind: "part",
    hint: "Drag over a part, and mark every object in it. Training ignores the rest.",
  },
};
