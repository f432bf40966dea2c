"""Cross-validation: a new classifier for each fold, behind one frozen segmenter and pose network."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import torch

from specks.core.progress import SILENT, Progress
from specks.evaluation.sperm_examples import SpermExample
from specks.inference.model import Model
from specks.inference.sperm.analyser import Analyser
from specks.inference.sperm.card import read_sperm_card
from specks.nets.sperm.network import SpermNetwork, build_classifier
from specks.training.hardware import Hardware, choose_hardware, keep_freed_memory
from specks.training.settings import Start
from specks.training.sperm import material, phases
from specks.training.sperm.bank import Bank
from specks.training.sperm.export import read_network, stored_recipe, torch_analyser
from specks.training.sperm.loop import Length, fit, placed
from specks.training.sperm.readout import fit_readout
from specks.training.sperm.recipe import Recipe
from specks.training.sperm.trainer import outline_bank
from specks.training.sperm.weights import start_classifier, start_segmenter


@dataclass(frozen=True, eq=False)
class Front:
    """A network whose segmenter and pose parts have learnt from no class label, so that folds may share them."""

    network: SpermNetwork
    recipe: Recipe
    hardware: Hardware
    start: Start
    steps: int
    """Of each fold's classifier."""
    filling: list[SpermExample]

    @classmethod
    def of(
        cls,
        model: Model,
        examples: Sequence[SpermExample],
        start: Start = Start(),
        device: str | None = None,
        progress: Progress = SILENT,
    ) -> Self:
        """Where the class loss reached the stored encoder, as in the paper's recipe, the first phase is run anew."""
        card, hardware = read_sperm_card(model), choose_hardware(device, "auto")
        recipe, start = (
            stored_recipe(model.folder, card),
            replace(start, no_pretrained=start.no_pretrained or not card.pretrained),
        )
        simulated = material.simulated_examples(recipe.simulated, card.seed, recipe.window)
        keep_freed_memory()
        if recipe.settings.class_trunk:
            network = placed(read_network(model.folder, card), hardware)
        else:
            torch.manual_seed(card.seed)
            network = SpermNetwork(recipe.settings, 1)
            start_segmenter(network.segmenter, start, progress)
            bank = outline_bank([examples], simulated, recipe, start, hardware, progress)
            phase = phases.outlines(placed(network, hardware), bank, recipe, hardware)
            fit(network, phase, Length(card.steps["outlines"]), hardware, progress)
        filling = material.posed(material.fillers([], simulated), torch_analyser(network, recipe))
        return cls(network, recipe, hardware, start, card.steps["classes"] + card.steps["together"], filling)

    def posed(self, examples: Sequence[SpermExample]) -> list[SpermExample]:
        return material.posed(examples, torch_analyser(self.network, self.recipe))

    def taught(
        self, posed: Sequence[SpermExample], classes: Sequence[str], seed: int, progress: Progress = SILENT
    ) -> Analyser:
        """With a classifier that has seen these heads and no others."""
        torch.manual_seed(seed)
        network, recipe, hardware = deepcopy(self.network), self.recipe, self.hardware
        network.settings = recipe.settings
        network.classifier = build_classifier(network.settings, len(classes))
        start_classifier(network.classifier, self.start, progress)
        bank = Bank(material.class_entries([posed], self.filling, classes), recipe, hardware.device)
        phase = phases.classes(placed(network, hardware), bank, recipe, hardware)
        fit(network, phase, Length(self.steps), hardware, progress)
        fit_readout(network, bank)
        return torch_analyser(network, recipe, material.fit_shapes([posed], self.filling, classes))
