// Which model makes the proposals. Any round of training can be chosen again.

import { send } from "./api.js";
import { $, refill, tell } from "./dom.js";
import { state, watch } from "./state.js";
import { sync } from "./sync.js";

function render() {
  const { models, model, is_results } = state.folder;
  const none = is_results ? "None: the counts of the results" : "None";
  $("#model-form").hidden = !models.length && !is_results;
  refill($("#model"), [models, model], () => [
    new Option(none, ""),
    ...models.map(
      (name) =>
        new Option(
          (name === "examples" ? "The examples, as you mark them" : name) + (name === model ? " (in use)" : ""),
          name,
          false,
          name === model,
        ),
    ),
  ]);
}

$("#model-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  await send("PUT", "model", { name: $("#model").value }).catch((error) => tell($("#training-fault"), error.message));
  sync();
});
watch(["folder"], render);
