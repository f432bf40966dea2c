// The way from the first click to the spot check: one patch after another, each made right by the person.

import { send } from "./api.js";
import { $, alarm, make, percent, plural, refill, tell } from "./dom.js";
import { showProposals } from "./gallery.js";
import { show } from "./navigation.js";
import { makeReport } from "./report.js";
import { allSaved } from "./saving.js";
import { centre } from "./shapes.js";
import { keyOf, openPatch, state, update, watch } from "./state.js";
import { sync } from "./sync.js";
import { stage } from "./viewer.js";

let step = null; // as the server last advised
let isLeft = false; // whether no patch is left in the folder

async function nextPatch() {
  if (state.isChoosing) return;
  update({ view: "viewer", patch: null, isChoosing: true });
  await allSaved();
  const patch = await send("POST", "patch").catch((error) => void alarm(error));
  isLeft = patch === null;
  if (patch) await show(keyOf(patch));
  update({ patch: patch ?? null, isChoosing: false, ...(patch && { isArriving: true, tool: "pick" }) });
  if (patch) lookAtPatch();
}

function lookAtPatch() {
  const { box } = state.patch;
  stage.look(centre(box), 0.85 * Math.min(...stage.size.map((side, at) => side / (box[at + 2] - box[at]))));
}

function leave() {
  update({ patch: null });
  stage.fit();
}

/** Go on from a patch that has just been finished, to another if the server advises that. */
async function goOn() {
  update({ patch: null, isChoosing: true });
  await allSaved();
  await sync();
  update({ isChoosing: false, isArriving: true });
  if (state.folder.guide?.step === "patch") nextPatch();
  else leave();
}

/** What to say, and the main button's title and action. @returns {[string, string?, Function?]} */
function advice() {
  const { step, crops, is_accurate, patches } = state.folder.guide;
  const check = () => makeReport().then(() => update({ view: "check" }));
  if (state.isChoosing) return ["Choosing the next patch…"];
  if (openPatch())
    return [`Patch ${patches.length + 1}: make all that is centred in the frame right, then press Enter.`];
  if (state.patch) return ["A patch is waiting.", "Show it", () => show(keyOf(state.patch)).then(lookAtPatch)];
  if (step === "example") return ["Click one of the objects to count, or drag a box round it."];
  if (step === "crops" && state.view === "gallery")
    return [`Answer the first ${plural(crops, "crop")}: click, then A to accept, X to reject, or a class's key.`];
  if (step === "crops")
    return [`Now answer ${plural(crops, "crop")} from other images, unlike your examples.`, "Gallery", showProposals];
  if (is_accurate) return ["The last patches were predicted well, so you can stop.", "Go to the check", check];
  if (step === "check" || isLeft)
    return ["More patches will add little. The check corrects the count.", "Go to the check", check];
  return ["Teach the model by making a few small patches right.", "Next patch", nextPatch];
}

function render() {
  const guide = state.folder?.guide;
  const isInGallery = state.view === "gallery";
  const below = $(isInGallery ? "#gallery .sheet" : "#hint");
  if (below.previousElementSibling !== $("#guide")) below.before($("#guide"));
  $("#guide").hidden = !guide || (isInGallery && (!guide.patches.length || Boolean(state.patch)));
  $("#patches").hidden = !guide?.patches.length;
  if (!guide) return;
  const [text, title, action] = advice();
  $("#guide b").textContent = $("#guide b").title = text;
  tell($("#guide-on"), title);
  $("#guide-on").onclick = action;
  $("#another-patch").hidden = !title || Boolean(state.patch) || guide.step === "patch" || isLeft;
  $("#leave-patch").hidden = !state.patch;
  const line = ({ found, labelled, right }, at) => {
    const most = Math.max(found, labelled);
    const title = `It found ${plural(found, "object")} where there were ${labelled}, and ${right} were right.`;
    const what = make("span.soft", {}, `Patch ${at + 1}: ${found} found, ${labelled} true`);
    return make("p", { title }, what, make("b", {}, `${percent(most ? right / most : 1)} right`));
  };
  refill($("#patches div"), guide.patches, () => guide.patches.map(line).slice(-4));
}

function follow() {
  const [before, now] = [step, state.folder.guide?.step];
  step = now;
  if (state.patch && (!now || now === "example")) leave();
  if (before === "example" && now === "patch" && state.tool === "pick" && state.view === "viewer") nextPatch();
}

$("#another-patch").addEventListener("click", nextPatch);
$("#leave-patch").addEventListener("click", leave);
watch(["finishedPatch"], goOn);
watch(["folder"], follow);
watch(["folder", "patch", "isChoosing", "key", "view"], render);
