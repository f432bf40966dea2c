"""The one image reader: from any file to views of its frames, under one set of rules."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from specks.core.dataset import Sample
from specks.core.errors import SpecksError
from specks.images.channels import JoinedSource, channel_files
from specks.images.files import ImageFile
from specks.images.formats import ImageLike, open_image
from specks.images.intensity import Intensity, choose_intensity
from specks.images.source import Source
from specks.images.view import View


@dataclass(frozen=True, kw_only=True)
class ImageReader:
    """Opens image files for training, prediction, evaluation and pages alike."""

    intensity: Intensity = field(default_factory=Intensity)
    channel: int | str | None = None
    usual_channel: int | str | None = None
    """The channel to take from a file that has several, where `channel` is not given."""
    channel_files: tuple[str, ...] | None = None
    """The marks in the names of files that are a channel each. Empty where no file is, and None to infer them."""
    plane: int | None = None
    pixel_size: float | None = None
    """Micrometres per pixel, in place of what the files say."""

    def __post_init__(self) -> None:
        if self.pixel_size is not None and not 0 < self.pixel_size < math.inf:
            raise SpecksError(f"--pixel-size must be a number above 0, not {self.pixel_size}.")

    def suited_to(self, paths: Iterable[Path], intensity: Intensity | None = None) -> Self:
        """Return a reader with `intensity`, or else with the rule that suits these files."""
        return replace(self, intensity=intensity or choose_intensity(dict.fromkeys(paths)))

    def under(self, intensity: Intensity) -> Self:
        """Return a reader with another intensity rule, such as a model's."""
        return replace(self, intensity=intensity)

    def open(self, image: ImageLike) -> Source:
        """Open a file and read its header, or wrap an array or a Pillow image. Use it in a `with` block."""
        source = self._open(image, self.channel)
        if source.channels > 1 and self.usual_channel is not None:
            source.close()
            return self._open(image, self.usual_channel)
        return source

    def _open(self, image: ImageLike, channel: int | str | None) -> Source:
        files = channel_files(Path(image), self.channel_files) if isinstance(image, str | Path) else None
        source: Source
        if files and files.source:
            source = JoinedSource(files, Path(str(image)), channel, self.plane)
        else:
            source = open_image(image, channel, self.plane)
        source.channel_files = files
        return source

    def files_of(self, path: Path) -> tuple[Path, ...]:
        """Return the files that `open` reads as one with this: its field's channels, or else itself."""
        files = channel_files(path, self.channel_files)
        return files.paths if files and files.source else (path,)

    def for_inputs(self, files: Sequence[ImageFile]) -> tuple[Self, list[ImageFile]]:
        """Return a reader for some files, and one file for each field. The files of a lone channel are not joined."""
        given = {file.path for file in files}
        if self.channel_files is None:
            fields = (channel_files(path, None) for path in given)
            shares = [(len(given.intersection(one.paths)), len(one.paths)) for one in fields if one]
            if all(taken == 1 for taken, _ in shares):
                return replace(self, channel_files=()), list(files)
            if any(taken < there for taken, there in shares):
                raise SpecksError(
                    "Some of these files seem to be channels of one field, and its other channels were not given. "
                    "Name those that you want, as in --channel-files w1,w2, or give --channel-files none."
                )
        return self, [file for file in files if file.path == next(filter(given.__contains__, self.files_of(file.path)))]

    def view_of(self, source: Source, frame: int = 0, pixel_size: float | None = None) -> View:
        """Return a view of one frame of an open file. `pixel_size` is what the labels say of it, if anything."""
        return View(source, self.intensity, frame, pixel_size=self.pixel_size or pixel_size)

    @contextmanager
    def view(self, image: ImageLike, frame: int = 0, pixel_size: float | None = None) -> Iterator[View]:
        """Open an image, and yield a view of one frame."""
        with self.open(image) as source:
            yield self.view_of(source, frame, pixel_size)

    @contextmanager
    def view_sample(self, sample: Sample) -> Iterator[View]:
        """Yield a view of a data set's image."""
        with self.view(sample.path, sample.frame, sample.pixel_size) as view:
            yield view
