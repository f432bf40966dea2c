// The Train button and its dialog.

import { send } from "./api.js";
import { $, number, plural, refill, tell } from "./dom.js";
import { show } from "./navigation.js";
import { isFinished, state, update, watch } from "./state.js";
import { sync } from "./sync.js";

const dialog = $("#training");

let refusal = null;
let wasBusy = false;
let hasTrained = false;

function startName(start) {
  const names = {
    current: `The model in use, ${state.folder.model}`,
    pretrained: "Pretrained (one download from huggingface.co)",
    random: "Random weights",
  };
  return names[start] ?? `The bundled model ${start}`;
}

export function openTraining() {
  refusal = null;
  dialog.showModal();
  render();
  $("#start-training").focus();
}

/** [what is going on, more about it, how far it is], or null. */
function activity() {
  const { training, proposing } = state.folder;
  if (training.phase === "running") return [training.task, training.detail, training.fraction];
  if (!proposing.running || !proposing.total) return null;
  return ["Proposing", `${number(proposing.done)} of ${plural(proposing.total, "image")}`, proposing.done / proposing.total];
}

function render() {
  const { training, proposing, cannot_train, starts } = state.folder;
  const [now, isTraining] = [activity(), training.phase === "running"];
  const hasFailed = training.phase === "failed" || proposing.error;
  $("#train span").textContent = now ? `${now[0]} ${Math.round(100 * now[2])}%` : hasFailed ? "Train: see why not" : "Train";
  $("#train").style.setProperty("--part", `${now ? 100 * now[2] : 0}%`);
  if (!dialog.open) return;

  const rows = [...state.rows.values()].filter((row) => isFinished(row) || row.status === "labelled");
  const objects = rows.reduce((sum, row) => sum + row.count - row.proposals, 0);
  $("#training-about").textContent = `It uses the ${plural(rows.length, "finished image")} and their ${plural(objects, "object")}, `
    + "and never an unchecked proposal. Then it proposes objects for the rest, and puts the most useful images first. You can work meanwhile.";
  refill($("#start"), [starts, state.folder.model], () => starts.map((start) => new Option(startName(start), start)));
  const panel = $("#training-progress");
  const [title, detail, fraction] = now ?? [training.phase === "failed" ? "Training failed" : training.detail, "", +(training.phase === "finished")];
  panel.hidden = !now && training.phase === "idle";
  [$("b", panel).textContent, $("span", panel).textContent, $("progress", panel).value] = [title, detail, fraction];
  refill($("pre", panel), training.log, () => [training.log.join("\n")]);
  const unproposed = proposing.error && `${proposing.failed ? plural(proposing.failed, "image") : "The images"} got no proposals. ${proposing.error}`;
  tell($("#training-fault"), cannot_train ?? refusal ?? (training.phase === "failed" ? training.detail : training.warning ?? unproposed));
  $("#stop-training").hidden = !isTraining;
  $("#training-form").hidden = $("#start-training").hidden = isTraining;
  $("#start-training").disabled = Boolean(cannot_train);
}

/** Once a new model has seen every image, its doubts set the order. */
function reorder() {
  const { training, proposing } = state.folder;
  const isBusy = training.phase === "running" || proposing.running;
  hasTrained ||= training.phase === "running";
  if (wasBusy && !isBusy) {
    update({ order: hasTrained && training.phase === "finished" ? "useful" : state.order });
    if (hasTrained && state.picture?.done && !state.selection.size) show(state.listed[0]);
    hasTrained = false;
  }
  wasBusy = isBusy;
}

async function ask(method, body) {
  refusal = await send(method, "training", body).then(() => null, (error) => error.message);
  await sync();
  render();
}

$("#training-form").addEventListener("submit", (event) => {
  event.preventDefault();
  ask("POST", { [$("#unit").value]: $("#length").valueAsNumber, start: $("#start").value });
});
$("#stop-training").addEventListener("click", () => ask("DELETE"));
watch(["folder"], () => (render(), reorder()));
