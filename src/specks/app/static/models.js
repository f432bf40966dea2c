// Which model makes the proposals. Any round of training can be chosen again.

import { send } from "./api.js";
import { $, refill, tell } from "./dom.js";
import { isLearning, state, watch } from "./state.js";
import { sync } from "./sync.js";

/** Say what proposes the objects, and whether clicks teach it. */
function inWords() {
  const { model, model_folder } = state.folder;
  const saved = model_folder ? ` It is saved in ${model_folder}.` : "";
  if (isLearning()) return `The model learns from each of your clicks.${saved}`;
  return model && `${model} proposes the objects. It learns from your corrections only when you press Train.`;
}

function render() {
  const { models, model, is_results } = state.folder;
  const option = (name) => {
    const words = {
      "": is_results ? "None: the counts of the results" : "None",
      examples: "The examples, as you mark them",
    };
    return new Option((words[name] ?? name) + (name === model ? " (in use)" : ""), name, false, name === model);
  };
  $("#model-form").hidden = !models.length && !is_results;
  refill($("#model"), [models, model], () => ["", ...models].map(option));
  tell($("#learner"), inWords());
}

$("#model-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  await send("PUT", "model", { name: $("#model").value }).catch((error) => tell($("#training-fault"), error.message));
  sync();
});
watch(["folder"], render);
