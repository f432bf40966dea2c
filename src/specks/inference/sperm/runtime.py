"""A stored second stage on ONNX Runtime."""

from pathlib import Path

from specks.core.errors import SpecksError
from specks.inference.runtime import open_session
from specks.inference.sperm.analyser import Analyser, Graph
from specks.inference.sperm.card import CLASS_GRAPH, POSE_GRAPH, SpermCard

OUTPUTS = ("logits", "squares", "directions", "classes")


def open_analyser(folder: Path, card: SpermCard, threads: int, classify: bool = True) -> Analyser:
    """Load the pose graph, and with `classify` the class graph. Several threads may use the result at once."""
    classes = _graph(folder / CLASS_GRAPH, card, threads, 4) if classify else None
    return Analyser(card, _graph(folder / POSE_GRAPH, card, threads, 3), classes, card.shapes)


def _graph(file: Path, card: SpermCard, threads: int, count: int) -> Graph:
    session = open_session(file, threads)
    inputs = {node.name: node.shape[1:] for node in session.get_inputs()}
    outputs = {node.name: node.shape[1:] for node in session.get_outputs()}
    if (
        inputs != {"windows": [card.window, card.window, 3]}
        or tuple(outputs) != OUTPUTS[:count]
        or outputs.get("classes") not in (None, [len(card.classes) + 1])
    ):
        raise SpecksError(f"{file} is not the network that heads.json describes.")
    return lambda windows: session.run(None, {"windows": windows})
