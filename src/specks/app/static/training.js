// The Train button and its dialog.

import { send } from "./api.js";
import { $, number, percent, plural, refill, tell } from "./dom.js";
import { isFinished, isLearning, state, watch } from "./state.js";
import { sync } from "./sync.js";

const dialog = $("#training");

let refusal = null;
let seenFault = null;

function startName(start) {
  const names = {
    current: `The model in use, ${state.folder.model}`,
    generalist: "The generalist",
    pretrained: "ImageNet (one download from huggingface.co)",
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

/** What is going on and how far it is, or null. */
function activity() {
  const { training, proposing } = state.folder;
  if (training.phase === "running") return training;
  if (!proposing.running || !proposing.total) return null;
  const detail = `${number(proposing.done)} of ${plural(proposing.total, "image")}`;
  return { task: "Searching", detail, fraction: proposing.done / proposing.total };
}

const unused = () => (state.folder.model === state.folder.training.model ? null : state.folder.training.unused);

function about() {
  const rows = [...state.rows.values()].filter((row) => isFinished(row) || row.status === "labelled");
  const objects = rows.reduce((sum, row) => sum + row.count - row.proposals, 0);
  const data = `It uses the ${plural(rows.length, "finished image")} and their ${plural(objects, "object")}`;
  const isByChoice = isLearning() || (state.folder.is_results && !state.folder.model);
  const then = isByChoice ? "You then choose whether it" : "If it does as well as the model in use, it then";
  return `${data}, and never an unchecked proposal. ${then} proposes the objects. You can work meanwhile.`;
}

function render() {
  const { training, proposing, cannot_train, starts } = state.folder;
  const [now, isTraining, failure] = [
    activity(),
    training.phase === "running",
    training.phase === "failed" && training.detail,
  ];
  const news = failure || unused() || proposing.error;
  if (dialog.open || now) seenFault = dialog.open ? news : null;
  const remark = news && news !== seenFault && (unused() ? "Trained, not in use" : "Train: see why not");
  $("#train span").textContent = now ? `${now.task} ${percent(now.fraction)}` : remark || "Train";
  $("#train").style.setProperty("--part", percent(now?.fraction ?? 0));
  if (!dialog.open) return;

  $("#training-about").textContent = about();
  refill($("#start"), [starts, state.folder.model], () => starts.map((start) => new Option(startName(start), start)));
  const panel = $("#training-progress");
  panel.hidden = !now && training.phase === "idle";
  $("b", panel).textContent = now?.task ?? (failure ? "Training failed" : training.detail);
  $("span", panel).textContent = now?.detail ?? "";
  $("progress", panel).value = now?.fraction ?? +(training.phase === "finished");
  refill($("pre", panel), training.log, () => [training.log.join("\n")]);
  const images = proposing.failed ? plural(proposing.failed, "image") : "The images";
  const remarks = [unused(), proposing.error && `${images} got no proposals. ${proposing.error}`];
  tell($("#training-fault"), cannot_train || refusal || failure || remarks.filter(Boolean).join(" "));
  tell($("#use-round"), unused() && `Use ${training.model}`);
  $("#stop-training").hidden = !isTraining;
  $("#training-form").hidden = $("#start-training").hidden = isTraining;
  $("#start-training").disabled = Boolean(cannot_train);
}

async function ask(request) {
  refusal = null;
  await request.catch((error) => (refusal = error.message));
  await sync();
  render();
}

$("#training-form").addEventListener("submit", (event) => {
  event.preventDefault();
  ask(send("POST", "training", { [$("#unit").value]: $("#length").valueAsNumber, start: $("#start").value }));
});
$("#use-round").addEventListener("click", () => ask(send("PUT", "model", { name: state.folder.training.model })));
$("#stop-training").addEventListener("click", () => ask(send("DELETE", "training")));
watch(["folder"], render);
