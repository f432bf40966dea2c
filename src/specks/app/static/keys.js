// Join the commands to the keyboard and to their buttons, and list them.

import { GROUPS } from "./commands.js";
import { $, $$, blur, make } from "./dom.js";
import { icon } from "./icons.js";
import { state, watch } from "./state.js";

const COMMANDS = Object.assign({}, ...GROUPS.map((group) => group.commands));
const buttons = $$("[data-command]");

function nameOf({ key, ctrlKey, metaKey, shiftKey }) {
  // A sign or a digit is itself, whatever the keyboard needs held down to type it.
  const isSign = key.length === 1 && key.toLowerCase() === key.toUpperCase();
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${shiftKey && !isSign ? "Shift+" : ""}${key.length === 1 ? key.toLowerCase() : key}`;
}

function caps({ keys, shown }) {
  const parts = shown ?? keys[0].split(/\+(?=.)/).map((part) => (part.length === 1 ? part.toUpperCase() : part));
  return parts.map((part) => (part === "Ctrl" && navigator.platform.startsWith("Mac") ? "⌘" : part));
}

document.body.addEventListener("keydown", (event) => {
  const { key } = event;
  if (!state.folder || !key || event.altKey || $("dialog[open]")) return;
  if ($(":is(input:not([type=range]), select):focus")) return key === "Escape" && blur();
  if ($(":is(button, a, summary, input):focus") && /^(Enter| |Arrow.*)$/.test(key)) return;
  const groups = GROUPS.filter(({ view }) => !view || view === state.view);
  const command = groups.flatMap((one) => Object.values(one.commands)).find((one) => one.keys?.includes(nameOf(event)));
  if (!command) return;
  event.preventDefault();
  if (!(command.once && event.repeat) && !command.isOff?.()) command.run(event);
});

// A control that was used with the mouse gives the keys back, or Enter would press it again.
addEventListener("click", ({ detail }) => detail && !$("dialog[open]") && $(":is(button, a, summary):focus")?.blur());
addEventListener("change", () => $(":is(main select:hover, #order, #filter, #reclassify):focus")?.blur());
addEventListener("submit", (event) => event.preventDefault()); // Scripts send the forms.
for (const dialog of $$("dialog")) {
  $(".close", dialog).addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", blur);
}

for (const button of buttons) {
  const command = COMMANDS[button.dataset.command];
  button.title = `${command.title} (${caps(command).join(" ")})`;
  if (button.matches(".icon")) button.ariaLabel = command.title;
  if (button.dataset.icon) button.prepend(icon(button.dataset.icon));
  button.addEventListener("click", (event) => state.folder && command.run(event));
}

watch(["tool", "view", "contrast", "marksHidden", "namesShown", "undoable"], () => {
  for (const button of buttons) {
    const { isOn, isOff } = COMMANDS[button.dataset.command];
    if (isOn) button.ariaPressed = isOn();
    if (isOff) button.disabled = isOff();
  }
});

for (const { title, commands } of GROUPS) {
  const row = (one) => make("p", {}, make("span.grow", {}, one.title), ...caps(one).map((cap) => make("kbd", {}, cap)));
  $("#keys").append(make("section", {}, make("h2", {}, title), ...Object.values(commands).map(row)));
}
