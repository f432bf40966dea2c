// One page of a spot check: a setup, crops or areas. The person marks only what is wrong.

import { onBrush, stepFrom } from "./crops.js";
import { $, $$, coloured, make, number, svg, tell } from "./dom.js";
import { showPlace } from "./gallery.js";
import { holds, ring } from "./shapes.js";
import { factList } from "./specimen.js";
import { classOf, state, watch } from "./state.js";

const NOTHING = "Nothing";
const DOT = 0.015; // The radius of a missed object's ring, as a share of its picture's width.

const sheet = $("#questions");
const marked = new Map(); // by a question's id: the class or null of a crop, or the [x, y, class] of an area's objects

/** @type {Schema["CheckPage"]} */
let page = null;
let cursor = -1;
let isMarking = true; // whether a drag marks crops, or takes marks back

const figures = () => $$("figure", sheet);
const said = ({ id, guess }) => (marked.has(id) ? marked.get(id) : page.kind === "area" ? [] : guess);
const outline = (box, kind) => svg("polygon", { class: kind, points: ring(box).join(" ") });

/** The answer to each of the page's crops or areas, by its id. One that is not marked is as the model says. */
export const answers = () => Object.fromEntries(page.questions.map((one) => [one.id, said(one)]));

export function hint() {
  if (!page) return null; // Its pictures are still on their way.
  if (page.kind === "setup") return "The count rests on these facts. Are they right?";
  if (page.kind === "area") return `Click each ${state.label} that has no box. For another class, choose it first.`;
  return "Click each crop that is under the wrong heading. If it is of another class, choose that, or press its number.";
}

/** @param {Schema["CheckQuestion"]} question */
function figure({ box, marks, window }, image) {
  const [x0, y0, x1, y1] = window.box;
  const own = window.turn ? [] : [box]; // A head is upright in the middle, and its box would lie askew across it.
  const kinds = { halo: page.kind === "crop" ? own : marks, other: marks, own };
  const shapes = Object.entries(kinds).flatMap(([kind, boxes]) => boxes.map((one) => outline(one, kind)));
  const turned = svg("g", { transform: `rotate(${window.turn} ${(x0 + x1) / 2} ${(y0 + y1) / 2})` }, ...shapes);
  const drawing = svg("svg", { viewBox: [x0, y0, x1 - x0, y1 - y0].join(" ") }, turned, svg("g", {}));
  const names = state.folder.classes.map(({ name }) => new Option(name, name));
  const choice = page.kind === "crop" && make("select", { ariaLabel: "What it is" }, new Option(NOTHING, ""), ...names);
  const made = make("figure", { title: page.kind === "crop" ? window.image : "" }, image, drawing, choice);
  made.style.setProperty("--shape", `${x1 - x0} / ${y1 - y0}`);
  return made;
}

/** Show a page with the `pictures` of its questions, or with null nothing. */
export function showPage(next, pictures) {
  [page, cursor] = [next, -1];
  sheet.className = page?.kind ?? "";
  const made = new Map(page?.questions.map((one, at) => [one, figure(one, pictures[at])]));
  const group = ([guess, own]) => {
    const heading = make("h3", {}, guess ?? "Nothing, or not to be counted", make("span.soft", {}, number(own.length)));
    return make("section", {}, coloured(heading, classOf(guess)?.colour), ...own.map((one) => made.get(one)));
  };
  if (page?.kind === "crop") sheet.replaceChildren(...[...Map.groupBy(page.questions, (one) => one.guess)].map(group));
  else sheet.replaceChildren(...made.values());
  if (page?.kind === "setup") sheet.append(factList(page.facts));
  if (page) showMarks();
}

function showMarks() {
  figures().forEach((element, at) => {
    const [question, answer] = [page.questions[at], said(page.questions[at])];
    element.classList.toggle("cursor", at === cursor);
    if (page.kind === "crop") {
      element.classList.toggle("wrong", answer !== question.guess);
      $("select", element).value = answer ?? "";
    } else if (page.kind === "area") {
      const r = radius(question);
      const circle = ([cx, cy, name]) => coloured(svg("circle", { cx, cy, r }), classOf(name)?.colour);
      $("g + g", element).replaceChildren(...answer.map(circle));
    }
  });
}

const radius = ({ window }) => DOT * (window.box[2] - window.box[0]);

/** Say what the crop at the cursor is: a class, or null for nothing. */
export function markCrop(label) {
  if (page?.kind !== "crop" || cursor < 0) return;
  marked.set(page.questions[cursor].id, label);
  showMarks();
}

/** Mark the crop at the cursor as wrong, or take that back. */
export function toggleCrop(isWrong = undefined) {
  const question = page?.kind === "crop" && page.questions[cursor];
  if (!question) return;
  const isMarked = said(question) !== question.guess;
  if (isWrong !== isMarked) markCrop(isMarked ? question.guess : question.guess ? null : question.likeliest);
}

export function moveCursor(across, down) {
  cursor = stepFrom(sheet, cursor, across, down);
  showMarks();
}

export function openAtCursor() {
  const question = page?.questions[cursor];
  if (question) showPlace({ ...question.window, id: null, box: question.box });
}

/** Add a missed object to an area, or take away the one that was clicked. */
function dot(question, drawing, event) {
  const { x, y } = new DOMPoint(event.x, event.y).matrixTransform(drawing.getScreenCTM().inverse());
  const kept = said(question).filter((one) => Math.hypot(one[0] - x, one[1] - y) > radius(question));
  const isNew = kept.length === said(question).length && holds(question.box, [x, y]);
  marked.set(question.id, isNew ? [...kept, [x, y, state.label]] : kept);
}

onBrush(sheet, (at, press) => {
  const question = page.questions[at];
  cursor = at;
  if (page.kind === "area" && press) dot(question, $("svg", figures()[at]), press);
  if (press) isMarking = press.target.closest("select") ? null : said(question) === question.guess;
  if (isMarking !== null) toggleCrop(isMarking);
  showMarks();
});
sheet.addEventListener("pointermove", ({ target, buttons }) => {
  const at = figures().indexOf(target.closest("figure"));
  if (at < 0 || at === cursor || buttons) return;
  cursor = at;
  showMarks();
});
sheet.addEventListener("change", ({ target }) => {
  cursor = figures().indexOf(target.closest("figure"));
  markCrop(target.value || null);
  target.blur();
});
watch(["label"], () => page && tell($("#check-hint"), hint()));
