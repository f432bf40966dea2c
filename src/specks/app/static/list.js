// The list of images. Only the rows in view exist, so its length costs nothing.

import { $, joined, make, number, plural, refill } from "./dom.js";
import { show } from "./navigation.js";
import { isFinished, state, update, watch } from "./state.js";
import { sync } from "./sync.js";

const ROW = 42;
const [LONG_NAME, TAIL] = [22, 10];
const list = $("#list");
const FILTERS = { all: () => true, open: (row) => !isFinished(row), done: isFinished };
const LATER = { labelled: 1, done: 2, empty: 2, failed: 3 };
const WITHOUT_OBJECTS = { new: "", proposed: "nothing proposed", begun: "begun", failed: "cannot be shown" };

let shared = null; // how many letters all the names begin with

/** Not on every edit: rows must stay put while a person works down them. */
function arrange() {
  const [words, passes] = [$("#search").value.toLowerCase(), FILTERS[$("#filter").value]];
  const rows = [...state.rows].filter(([, row]) => passes(row) && row.image.toLowerCase().includes(words));
  sessionStorage.order = $("#order").value;
  if (sessionStorage.order === "useful")
    rows.sort(([, a], [, b]) => (LATER[a.status] ?? 0) - (LATER[b.status] ?? 0) || b.usefulness - a.usefulness);
  shared ??= sharedStart([...state.rows.values()].map(fileOf));
  update({ listed: rows.map(([key]) => key) });
}

function inWords({ status, count, proposals }) {
  const labels = count > proposals && plural(count - proposals, "object");
  return joined(", ", labels, proposals && `${number(proposals)} proposed`) || (WITHOUT_OBJECTS[status] ?? "empty");
}

/** How much of their start all the names share, up to a break between words. */
function sharedStart(names) {
  let [start] = names;
  for (const name of names) while (!name.startsWith(start)) start = start.slice(0, -1);
  return names.length > 1 ? start.replace(/[\p{L}\p{N}]*$/u, "").length : 0;
}

const fileOf = (row) => row.image.slice(row.image.lastIndexOf("/") + 1);

/** A long name loses the start that it shares with all others, and then its middle. */
function shortened(name) {
  const rest =
    name.length > LONG_NAME && shared > 1 && shared < name.lastIndexOf(".") ? `…${name.slice(shared)}` : name;
  return make("span.name", {}, make("span", {}, rest.slice(0, -TAIL)), make("span", {}, rest.slice(-TAIL)));
}

function element(key, at) {
  const row = state.rows.get(key);
  const detail = joined(" · ", row.frame > 0 && `frame ${row.frame}`, inWords(row), row.image.split("/").at(-2));
  const text = make("div.grow", {}, shortened(fileOf(row)), make("small", {}, detail));
  const properties = { title: row.image, ariaCurrent: key === state.key, onpointerdown: () => show(key) };
  const made = make("div.row", properties, make(`i.${row.status}`, { title: row.status }), text);
  made.style.top = `${at * ROW}px`;
  return made;
}

function render() {
  $("#rows").style.height = `${state.listed.length * ROW}px`;
  const first = Math.max(0, Math.floor(list.scrollTop / ROW) - 4);
  const keys = state.listed.slice(first, first + Math.ceil(innerHeight / ROW) + 8);
  refill($("#rows"), [first, state.key, keys.map((key) => state.rows.get(key))], () =>
    keys.map((key, at) => element(key, first + at)),
  );
}

function reveal() {
  const top = state.listed.indexOf(state.key) * ROW;
  render();
  if (top >= 0) list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW - list.clientHeight));
}

function summarise() {
  const finished = [...state.rows.values()].filter(isFinished).length;
  Object.assign($("#finished"), { max: state.rows.size, value: finished });
  $("#finished-text").textContent = `${number(finished)} of ${plural(state.rows.size, "image")} done`;
}

list.addEventListener("scroll", render);
$("#search").addEventListener("input", arrange);
$("#filter").addEventListener("change", arrange);
$("#order").value = sessionStorage.order ?? "name";
$("#order").addEventListener("change", async () => {
  await sync(); // The rows are sorted only this once, so they must be the latest.
  arrange();
  if ($("#order").value === "useful") list.scrollTop = 0;
});
watch(["rows"], () => (shared === null ? arrange() : render()));
watch(["rows"], summarise);
watch(["key", "listed", "view"], reveal);
