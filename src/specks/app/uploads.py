"""Images that come in a request. They are held in a temporary file, and never join the folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from specks.core.errors import SpecksError
from specks.images import Source, open_image

MOST_PIXELS = 100_000_000
"""In all the frames of an upload. A small file can unpack to far more."""


@contextmanager
def uploaded(content: BinaryIO, name: str | None) -> Iterator[Source]:
    """Open an upload as an image. `name` is used in messages only, never as a path."""
    with TemporaryDirectory(prefix="specks-upload-") as folder:
        path = Path(folder, "upload.nii.gz" if content.read(2) == b"\x1f\x8b" else "upload")
        content.seek(0)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        try:
            with open_image(path) as source:
                if type(source).__module__.endswith(".itk"):
                    raise SpecksError(f"{path}: MetaImage and NRRD can point to other files, so they are not taken.")
                if source.width * source.height * source.frames > MOST_PIXELS:
                    raise SpecksError(f"{path}: it is over the limit of {MOST_PIXELS:,} pixels. Use 'specks predict'.")
                yield source
        except SpecksError as error:
            raise SpecksError(str(error).replace(str(path), name or "The upload")) from error
