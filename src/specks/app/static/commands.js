// Every command once, with its keys. Buttons, the keyboard and the list of keys all come from this table.

import * as actions from "./actions.js";
import * as check from "./check.js";
import { chooseClass, giveClass, nextClass } from "./classes.js";
import { stretch, toggleContrast } from "./contrast.js";
import { $ } from "./dom.js";
import * as gallery from "./gallery.js";
import { redo, undo } from "./history.js";
import { openMicrometer } from "./micrometer.js";
import { move } from "./navigation.js";
import { gesture } from "./pointer.js";
import * as questions from "./questions.js";
import { standing, state, update } from "./state.js";
import { TOOLS } from "./tools.js";
import { isSeen, stage, stepThrough } from "./viewer.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAN = 120;

const arrows = (prefix) => Object.keys(ARROWS).map((key) => prefix + key);
const setting = (title, keys, field, value) => ({
  title,
  keys,
  run: () => update({ [field]: value }),
  isOn: () => state[field] === value,
});
const toggle = (title, keys, field) => ({
  title,
  keys,
  run: () => update({ [field]: !state[field] }),
  isOn: () => state[field],
});

const walk = (sheet) => (event) => sheet.moveCursor(...ARROWS[event.key]);

const showsEdits = () => state.view === "viewer" || state.view === "gallery";

function arrow({ key, shiftKey }) {
  const [x, y] = ARROWS[key];
  const pace = Math.max(1, Math.round(1 / stage.zoom));
  const shift = (shiftKey ? [0, 0, x, y] : [x, y, x, y]).map((side) => side * pace);
  if (state.selection.size) actions.reshape(shiftKey ? shift : actions.limited(shift));
  else if (shiftKey) stage.panBy([-x * PAN, -y * PAN]);
  else move(x + y);
}

function cancel() {
  if (stage.cancelDrag) return stage.cancelDrag();
  $("#contrast").hidden = $("#alarm").hidden = true;
  update({ selection: new Set() });
}

// `view` is where a group's keys work. `shown` replaces the keys in the list. `once` keeps a held key from repeating.
export const GROUPS = [
  {
    title: "Check",
    view: "check",
    commands: {
      roam: { title: "Move among the crops", keys: arrows(""), shown: ["Arrows"], run: walk(questions) },
      wrong: { title: "Mark as wrong, or unmark", keys: [" "], shown: ["Space"], run: () => questions.toggleCrop() },
      nothing: { title: "Mark as nothing", keys: ["x", "Delete", "Backspace"], run: () => questions.markCrop(null) },
      inPlace: { title: "Show in its image", keys: ["i"], run: questions.openAtCursor },
      proceed: { title: "Go on", keys: ["Enter"], once: true, run: () => check.proceed() },
      setupWrong: { title: "The setup is wrong", keys: ["Shift+Enter"], once: true, run: check.denySetup },
      back: { title: "Previous page", keys: ["PageUp"], run: check.back },
      more: { title: "Check 50 more", keys: ["m"], once: true, run: check.checkMore },
      sheet: { title: "Show the sheet", keys: ["s"], once: true, run: check.showSheet },
    },
  },
  {
    title: "Mark",
    view: "viewer",
    commands: {
      ...Object.fromEntries(
        Object.entries(TOOLS).map(([name, { title, key }]) => [name, setting(title, [key], "tool", name)]),
      ),
      place: {
        title: "Place a box at the pointer",
        keys: ["p"],
        once: true,
        run: () => actions.place(gesture.place ?? stage.middle),
      },
      rightClick: { title: "Delete one object", shown: ["Right", "click"] },
      inside: { title: "Mark on top of another", shown: ["Alt", "click"] },
      nextObject: { title: "Next object, least certain first", keys: ["."], run: () => stepThrough(1) },
      previousObject: { title: "Previous object", keys: [","], run: () => stepThrough(-1) },
      selectAll: {
        title: "Select all",
        keys: ["Ctrl+a"],
        run: () => update({ selection: new Set(standing().map((item) => item.id)) }),
      },
      escape: { title: "End a drag, or select nothing", keys: ["Escape"], run: cancel },
      nudge: { title: "Move the selection", keys: arrows(""), shown: ["Arrows"], run: arrow },
      resize: { title: "Resize it; with none, pan", keys: arrows("Shift+"), shown: ["Shift", "Arrows"], run: arrow },
      accept: { title: "Accept the selection", keys: ["a"], run: actions.accept },
      reject: { title: "Delete the selection", keys: ["x", "Delete", "Backspace"], run: () => actions.reject() },
      acceptAll: { title: "Accept all proposals", keys: ["Shift+a"], run: actions.acceptAll },
      rejectAll: { title: "Reject all proposals", keys: ["Shift+x"], run: actions.rejectAll },
    },
  },
  {
    title: "Images",
    view: "viewer",
    commands: {
      done: { title: "Mark as done", keys: ["Enter"], once: true, run: () => isSeen() && actions.finish() },
      empty: { title: "Mark as empty", keys: ["e"], once: true, run: () => isSeen() && actions.finishAsEmpty() },
      reopen: { title: "Mark as not done", keys: ["Shift+Enter"], run: actions.reopen },
      next: { title: "Next image", keys: ["PageDown"], shown: ["→"], run: () => move(1) },
      previous: { title: "Previous image", keys: ["PageUp"], shown: ["←"], run: () => move(-1) },
      search: { title: "Find an image", keys: ["/"], run: () => $("#search").focus() },
    },
  },
  {
    title: "Look",
    view: "viewer",
    commands: {
      zoomIn: { title: "Zoom in", keys: ["+", "="], run: () => stage.zoomBy(1.5) },
      zoomOut: { title: "Zoom out", keys: ["-"], run: () => stage.zoomBy(1 / 1.5) },
      pan: { title: "Pan, also by right drag", keys: [" "], shown: ["Space", "drag"], run: () => {} },
      fit: { title: "Fit the image", keys: ["f"], run: () => stage.fit() },
      hide: toggle("Hide the marks", ["h"], "marksHidden"),
      names: toggle("Show class names", ["l"], "namesShown"),
      contrast: { title: "Contrast", keys: ["c"], run: toggleContrast, isOn: () => state.contrast !== null },
      stretch: { title: "Stretch the contrast", keys: ["s"], run: stretch },
      unstretch: { title: "Reset the contrast", keys: ["Shift+s"], run: () => update({ contrast: null }) },
      micrometer: { title: "Set the pixel size", keys: ["m"], run: openMicrometer },
    },
  },
  {
    title: "Gallery",
    view: "gallery",
    commands: {
      walk: { title: "Move among the crops", keys: arrows(""), shown: ["Arrows"], run: walk(gallery) },
      pickCrop: { title: "Select one", keys: [" "], shown: ["Space"], run: gallery.pickAtCursor },
      pickAll: { title: "Select all that are shown", keys: ["Ctrl+a"], run: gallery.pickAll },
      pickNone: { title: "Select nothing", keys: ["Escape"], run: gallery.pickNone },
      acceptCrops: { title: "Accept", keys: ["a"], run: gallery.acceptCrops },
      rejectCrops: { title: "Reject", keys: ["x", "Delete", "Backspace"], run: gallery.rejectCrops },
      nextPage: { title: "Next page", keys: ["PageDown"], run: () => gallery.turnPage(1) },
      previousPage: { title: "Previous page", keys: ["PageUp"], run: () => gallery.turnPage(-1) },
      inImage: { title: "Show in its image", keys: ["Enter"], once: true, run: gallery.openAtCursor },
    },
  },
  {
    title: "Anywhere",
    commands: {
      digit: {
        title: "Choose a class, or reclassify",
        keys: [..."1234567890"],
        shown: ["1", "…", "0"],
        run: ({ key }) => chooseClass((+key + 9) % 10),
      },
      nextClass: { title: "Choose the next class", keys: ["q"], run: nextClass },
      giveClass: { title: "Give it to the selection", keys: ["w"], run: giveClass },
      addClass: { title: "Add a class", keys: ["n"], run: () => $("#add-class input").focus() },
      undo: { title: "Undo", keys: ["Ctrl+z"], run: undo, isOff: () => !state.undoable || !showsEdits() },
      redo: {
        title: "Redo",
        keys: ["Ctrl+Shift+z", "Ctrl+y"],
        run: redo,
        isOff: () => !state.redoable || !showsEdits(),
      },
      check: setting("Check", ["Shift+c"], "view", "check"),
      viewer: setting("Images", ["o"], "view", "viewer"),
      gallery: setting("Gallery", ["g"], "view", "gallery"),
      report: setting("Report", ["r"], "view", "report"),
      help: { title: "Keys", keys: ["?"], run: () => $("#help").showModal() },
    },
  },
];
