// The Train button and its dialog.

import { send } from "./api.js";
import { $, alarm, number, percent, plural, refill, tell } from "./dom.js";
import { isFinished, state, watch } from "./state.js";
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

/** [what is going on, more about it, how far it is], or null. */
function activity() {
  const { training, proposing } = state.folder;
  if (training.phase === "running") return [training.task, training.detail, training.fraction];
  if (!proposing.running || !proposing.total) return null;
  return [
    "Searching",
    `${number(proposing.done)} of ${plural(proposing.total, "image")}`,
    proposing.done / proposing.total,
  ];
}

const unused = () => (state.folder.model === state.folder.training.model ? null : state.folder.training.unused);

function render() {
  const { training, proposing, cannot_train, starts } = state.folder;
  const [now, isTraining] = [activity(), training.phase === "running"];
  const news = training.phase === "failed" ? training.detail : (unused() ?? proposing.error);
  if (dialog.open || now) seenFault = dialog.open ? news : null;
  const remark = news && news !== seenFault && (unused() ? "Trained, not in use" : "Train: see why not");
  $("#train span").textContent = now ? `${now[0]} ${percent(now[2])}` : remark || "Train";
  $("#train").style.setProperty("--part", `${now ? 100 * now[2] : 0}%`);
  if (!dialog.open) return;

  const rows = [...state.rows.values()].filter((row) => isFinished(row) || row.status === "labelled");
  const objects = rows.reduce((sum, row) => sum + row.count - row.proposals, 0);
  $("#training-about").textContent =
    `It uses the ${plural(rows.length, "finished image")} and their ${plural(objects, "object")}, ` +
    "and never an unchecked proposal. If it does as well as the model in use, it then proposes objects for the rest. You can work meanwhile.";
  refill($("#start"), [starts, state.folder.model], () => starts.map((start) => new Option(startName(start), start)));
  const panel = $("#training-progress");
  const [title, detail, fraction] = now ?? [
    training.phase === "failed" ? "Training failed" : training.detail,
    "",
    +(training.phase === "finished"),
  ];
  panel.hidden = !now && training.phase === "idle";
  [$("b", panel).textContent, $("span", panel).textContent, $("progress", panel).value] = [title, detail, fraction];
  refill($("pre", panel), training.log, () => [training.log.join("\n")]);
  const unproposed =
    proposing.error &&
    `${proposing.failed ? plural(proposing.failed, "image") : "The images"} got no proposals. ${proposing.error}`;
  tell(
    $("#training-fault"),
    cannot_train ??
      refusal ??
      (training.phase === "failed" ? training.detail : [unused(), unproposed].filter(Boolean).join(" ")),
  );
  tell($("#use-round"), unused() && `Use ${training.model}`);
  $("#stop-training").hidden = !isTraining;
  $("#training-form").hidden = $("#start-training").hidden = isTraining;
  $("#start-training").disabled = Boolean(cannot_train);
}

async function ask(method, body) {
  refusal = await send(method, "training", body).then(
    () => null,
    (error) => error.message,
  );
  await sync();
  render();
}

$("#training-form").addEventListener("submit", (event) => {
  event.preventDefault();
  ask("POST", { [$("#unit").value]: $("#length").valueAsNumber, start: $("#start").value });
});
$("#use-round").addEventListener("click", () =>
  send("PUT", "model", { name: state.folder.training.model }).then(sync, alarm),
);
$("#stop-training").addEventListener("click", () => ask("DELETE"));
watch(["folder"], render);
