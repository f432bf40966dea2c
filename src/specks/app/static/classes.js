// The classes with their counts. Choosing one gives it to the selection, or else to the next box.

import { reclassify } from "./actions.js";
import { send } from "./api.js";
import { $, alarm, coloured, make, number, refill } from "./dom.js";
import { reclassifyCrops } from "./gallery.js";
import { classOf, standing, state, update, watch } from "./state.js";
import { sync } from "./sync.js";

export function chooseClass(at) {
  const chosen = state.folder.classes[at];
  if (!chosen) return;
  update({ label: chosen.name });
  if (state.view === "viewer") reclassify(chosen.name);
  if (state.view === "gallery") reclassifyCrops(chosen.name);
}

/** For classes beyond the number keys. It leaves the selection alone, which would else pass through every class. */
export function nextClass() {
  const { classes } = state.folder;
  update({ label: classes[(classes.indexOf(classOf(state.label)) + 1) % classes.length]?.name ?? null });
}

export const giveClass = () => chooseClass(state.folder.classes.indexOf(classOf(state.label)));

function element(one, at, here) {
  const title = `${one.name}: ${number(one.labels)} labelled and ${number(one.proposals)} proposed in all`;
  const button = make(
    "button",
    { title, ariaPressed: one.name === state.label, onclick: () => chooseClass(at) },
    make("kbd", {}, at < 10 ? String((at + 1) % 10) : ""),
    coloured(make("i.swatch"), one.colour),
    make("span.grow", {}, one.name),
    make("span.number", {}, number(here)),
    make("span.number", {}, number(one.labels + one.proposals)),
  );
  const remove = () => send("DELETE", "classes", undefined, { name: one.name }).then(sync, alarm);
  return make("div", {}, button, one.removable && make("button.remove", { onclick: remove }, "Remove"));
}

function render() {
  const { classes } = state.folder;
  if (!classOf(state.label) && state.label !== (classes[0]?.name ?? null)) return update({ label: classes[0]?.name ?? null });
  const here = Map.groupBy(standing().filter((item) => item.kind === "object"), (item) => item.label);
  const counts = classes.map((one) => here.get(one.name)?.length ?? 0);
  const shown = classes.map((one) => ({ ...one, usual_size: null }));
  refill($("#classes"), [shown, counts, state.label], () => classes.map((one, at) => element(one, at, counts[at])));
}

$("#add-class").addEventListener("submit", async (event) => {
  event.preventDefault();
  const input = $("#add-class input");
  const name = input.value.trim();
  if (!name) return;
  try {
    await send("POST", "classes", { name });
    await sync();
    update({ label: name });
    input.value = "";
    document.activeElement.blur();
  } catch (error) {
    alarm(error);
  }
});

watch(["folder", "picture", "label"], render);
