// Which model makes the proposals, and what it is doing.

import { send } from "./api.js";
import { $, alarm, joined, number, percent, plural, refill, tell } from "./dom.js";
import { isLearning, state, watch } from "./state.js";
import { sync } from "./sync.js";

/** Say what proposes the objects, and whether clicks teach it. */
function inWords() {
  const { model, model_folder, training } = state.folder;
  if (!isLearning()) return model && `${model} proposes the objects. Your corrections do not change it.`;
  const network =
    training.phase === "running" ? `Its network is training: ${percent(training.fraction)}.` : training.detail;
  const saved = model_folder && `It is saved in ${model_folder}.`;
  return joined(" ", "The model learns from each of your clicks.", network, saved);
}

function search() {
  const { running, done, total, failed, error } = state.folder.proposing;
  if (error) return `${failed ? plural(failed, "image") : "The images"} got no proposals. ${error}`;
  return running && total ? `Searching: ${number(done)} of ${plural(total, "image")}.` : null;
}

function render() {
  const { models, model, is_results } = state.folder;
  const option = (name) => {
    const words = { "": is_results ? "The counts of the results" : "No model", examples: "Your examples" };
    return new Option(words[name] ?? name, name, false, name === (model ?? ""));
  };
  $("#learner").hidden = !models.length;
  refill($("#model"), [models, model], () => ["", ...models].map(option));
  tell($("#learning"), inWords());
  tell($("#searching"), search());
}

$("#model").addEventListener("change", async ({ target }) => {
  target.blur();
  await send("PUT", "model", { name: target.value }).catch(alarm);
  sync();
});
watch(["folder"], render);
