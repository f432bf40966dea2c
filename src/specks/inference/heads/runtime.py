"""A stored second stage on ONNX Runtime."""

from pathlib import Path

from specks.core.errors import SpecksError
from specks.inference.heads.analyser import Analyser, Graph
from specks.inference.heads.card import CLASS_GRAPH, POSE_GRAPH, HeadsCard
from specks.inference.runtime import open_session

OUTPUTS = ("logits", "squares", "directions", "classes")


def open_analyser(folder: Path, card: HeadsCard, threads: int) -> Analyser:
    """Several threads may use it at once."""
    pose, classes = _graph(folder / POSE_GRAPH, card, threads, 3), _graph(folder / CLASS_GRAPH, card, threads, 4)
    return Analyser(card, pose, classes, card.shapes)


def _graph(file: Path, card: HeadsCard, threads: int, count: int) -> Graph:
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
