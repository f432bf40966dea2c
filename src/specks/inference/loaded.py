"""A model that finds the objects of one image in memory, for scripts and notebooks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from specks.core.errors import SpecksError
from specks.images import ImageLike, ImageReader, View
from specks.images.channels import parse_marks
from specks.inference.pipeline import PipelineOptions, kept_pipeline
from specks.inference.scanning import CANDIDATE_FLOOR, MOST_CANDIDATES, as_field
from specks.model import folder as model_folder
from specks.model.folder import Model
from specks.results.detections import Detections, plotted
from specks.results.reviewed import ImageReview, reviews_of
from specks.results.setup import Setup


class LoadedModel(Model):
    """A model with `predict`. Its networks stay loaded between calls."""

    def predict(
        self,
        image: ImageLike,
        *,
        min_score: float | None = None,
        pixel_size: float | None = None,
        scale: float | None = None,
        size: float | None = None,
        region: Sequence[Any] = (),
        channel: int | str | None = None,
        channel_files: str | None = None,
        plane: int | None = None,
        outlines: bool = True,
        centred: bool = False,
        runtime: str | None = None,
    ) -> Detections:
        """Find the objects in one image, and write no file. The options are those of `specks.predict`.

        Args:
            image: A path, a Pillow image, or a NumPy array of (height, width) or (height, width, channels) in RGB
                order. Its values are read as those of a file of the same type.

        Returns:
            The objects that `specks predict` finds in this image alone.

        Example:
            >>> found = specks.open_model("simulated-oocysts").predict(pixels)
            >>> print(len(found), found.boxes, found.classes)
        """
        reader = ImageReader(
            channel=channel, channel_files=parse_marks(channel_files) or (), plane=plane, pixel_size=pixel_size
        )
        options = PipelineOptions(
            runtime=runtime, min_score=min_score, scale=scale, size=size, centred=centred, outlines=outlines
        )
        pipeline = kept_pipeline(self.folder.resolve(), self.card.model_dump_json(), options.within(region))
        with open_alone(image, self.card.reader(reader)) as (view, setup):
            (found,) = pipeline.run_batch([view], [setup], CANDIDATE_FLOOR, most_faint=MOST_CANDIDATES)
            field, pixels = as_field(view.source.path.name, view, found), plotted(view)
        return Detections(field, self.card.classes, lambda: pixels)


def open_model(model: str | Path | Model) -> LoadedModel:
    """Open a model, to run it on images in memory.

    Args:
        model: A model's folder, or else the name of a bundled model.

    Returns:
        The model, with its `card` and its `predict`.

    Example:
        >>> found = specks.open_model("simulated-oocysts").predict("field.jpg")
    """
    opened = model_folder.open_model(model)
    return LoadedModel(opened.folder, opened.card)


@contextmanager
def open_alone(image: ImageLike, reader: ImageReader) -> Iterator[tuple[View, Setup]]:
    """Yield one image, with the pixel size and the regions that a review of its folder has given it."""
    review = reviews_of([Path(image)])[Path(image)] if isinstance(image, str | Path) else ImageReview()
    with reader.view(image, 0, review.pixel_size) as view:
        if (frames := view.source.frames) > 1:
            raise SpecksError(f"{image} has {frames} planes. Choose one with --plane, or plane= in Python, from 0.")
        yield view, Setup(regions=review.regions(view.size))
