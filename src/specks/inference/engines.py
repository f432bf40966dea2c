"""The ways to run a model's detector, and the choice among them."""

from specks.inference.folder import GRAPH, Model
from specks.inference.runtime import OnnxNetwork


def choose_engine(model: Model, asked: str | None, jobs: int) -> str:
    return asked or "onnx"


def open_network(model: Model, engine: str, streams: int, threads: int) -> OnnxNetwork:
    return OnnxNetwork(model.folder / GRAPH, len(model.card.classes), threads)
