"""One model on one image at a time, through the same pipeline and runtime as `specks predict`."""

from functools import cached_property
from hashlib import blake2b
from itertools import count
from pathlib import Path

from specks.app.usefulness import FLOOR
from specks.core.parallel import core_count
from specks.images import ImageReader
from specks.inference.model import Model, model_digest
from specks.inference.pipeline import Pipeline, Prediction
from specks.labels.edits.items import to_items
from specks.labels.edits.records import Item


class Predictor:
    """A model whose graphs load at the first image, so that the page does not wait for them."""

    def __init__(self, model: Model) -> None:
        self.model, self.classes = model, model.card.classes
        self._threads = max(1, core_count() - 1)  # One core is left to the viewer.

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.model, threads=self._threads)

    @cached_property
    def _content(self) -> bytes:
        return model_digest(self.model.folder).encode()

    def stamp(self, pixel_size: float | None) -> str:
        """Return the model's name, with a hash of all that its proposals depend on."""
        content = self._content + str(self.model.card.pixel_size and pixel_size).encode()
        return f"{self.model.name} ({blake2b(content, digest_size=4).hexdigest()})"

    def predict(self, path: Path, page: int, reader: ImageReader) -> Prediction:
        """Run the model on one frame, and keep the faint detections too, which tell of its uncertainty."""
        with reader.under(self.model.card.intensity).view(path, page) as view:
            return self._pipeline.run(view, FLOOR)

    def proposals(self, prediction: Prediction) -> list[Item]:
        return to_items(prediction.objects, self.classes, map(str, count()), "model")
