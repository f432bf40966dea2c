// The classes with their counts. Each keeps its number key and its colour for good.

import { counted, isAdjusted, reclassify } from "./actions.js";
import { send } from "./api.js";
import { $, alarm, blur, coloured, make, number, refill, tell } from "./dom.js";
import { reclassifyCrops } from "./gallery.js";
import { markCrop } from "./questions.js";
import { classOf, state, update, watch } from "./state.js";
import { sync } from "./sync.js";

const dialog = $("#class");

let lastSlot = 0; // of the class of new boxes, by which it is found again after a change of name
let edited = null;

/** Choose the class of the next box. A selection takes it too, unless something has been done to it already. */
export function chooseClass(slot) {
  const chosen = state.folder.classes.find((one) => one.slot === slot);
  if (!chosen) return;
  update({ label: chosen.name });
  if (state.view === "viewer" && isAdjusted()) update({ selection: new Set() });
  else giveClass();
}

/** For classes beyond the number keys. It leaves the selection alone, which would else pass through every class. */
export function nextClass() {
  const { classes } = state.folder;
  update({ label: classes[(classes.indexOf(classOf(state.label)) + 1) % classes.length]?.name ?? null });
}

export function giveClass() {
  if (state.label === null) return;
  if (state.view === "viewer") reclassify(state.label);
  if (state.view === "gallery") reclassifyCrops(state.label);
  if (state.view === "check") markCrop(state.label);
}

function element(one, here) {
  const title = `${one.name}: ${number(one.labels)} labelled and ${number(one.proposals)} proposed in all`;
  const button = make(
    "button",
    { title, ariaPressed: one.name === state.label, onclick: () => chooseClass(one.slot) },
    make("kbd", {}, one.slot < 10 ? String((one.slot + 1) % 10) : ""),
    coloured(make("i.swatch"), one.colour),
    make("span.grow", {}, one.name),
    make("span.number", {}, number(here)),
    make("span.number", {}, number(one.labels + one.proposals)),
  );
  const about = `Rename or remove ${one.name}`;
  const more = { title: about, ariaLabel: about, onclick: () => open(one.name) };
  return make("div", {}, button, make("button.more", more, "⋯"));
}

function open(name) {
  $("input", dialog).value = edited = name;
  $("#remove-class").hidden = !classOf(name).removable;
  tell($("#class-fault"), null);
  dialog.showModal();
  $("input", dialog).select();
}

async function change(request) {
  try {
    await request;
    dialog.close();
    sync();
  } catch (error) {
    tell($("#class-fault"), error.message);
  }
}

function render() {
  const { classes } = state.folder;
  const chosen = classOf(state.label) ?? classes.find((one) => one.slot === lastSlot) ?? classes[0];
  lastSlot = chosen?.slot ?? lastSlot;
  if (state.label !== (chosen?.name ?? null)) return update({ label: chosen?.name ?? null });
  const here = Map.groupBy(counted(), (item) => item.label);
  const counts = classes.map((one) => here.get(one.name)?.length ?? 0);
  const shown = classes.map((one) => ({ ...one, usual_size: null }));
  refill($("#classes"), [shown, counts, state.label], () => classes.map((one, at) => element(one, counts[at])));
}

$("#add-class").addEventListener("submit", async () => {
  const input = $("#add-class input");
  const name = input.value.trim();
  if (!name) return;
  try {
    await send("POST", "classes", { name });
    input.value = "";
    blur();
    await sync();
    update({ label: name });
  } catch (error) {
    alarm(error);
  }
});

const rename = () => send("PATCH", "classes", { new_name: $("input", dialog).value }, { name: edited });
$("form", dialog).addEventListener("submit", () => change(rename()));
$("#remove-class").addEventListener("click", () => change(send("DELETE", "classes", undefined, { name: edited })));
watch(["folder", "picture", "label"], render);
