"""Group DICOM files into series."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from specks.core.errors import SpecksError
from specks.images.files import ImageFile
from specks.images.formats import open_image
from specks.images.kinds import is_dicom
from specks.images.positions import locate, rank_slices


def group_series(files: Sequence[ImageFile]) -> list[ImageFile]:
    """Return the files with the slices of each DICOM series together, and with `series`, `number` and `position`.

    Slices are numbered from 0 along the series' axis, as from feet to head, and the series takes the place of its first
    file. A DICOM file that cannot be opened gets the `series` of its folder but no `number`, since that scan is likely
    to lack a slice. Other files are returned as they are.
    """
    stacks: dict[Hashable, list[tuple[float, tuple[float, ...], int]]] = defaultdict(list)
    broken = []
    for index, file in enumerate(files):
        try:
            if is_dicom(file.path) and (located := _locate(file)):
                stacks[located[0]].append((*located[1:], index))
        except SpecksError:
            broken.append(index)
    grouped = {(index, 0): file for index, file in enumerate(files)}
    names = defaultdict(list)
    for slices in (own for own in stacks.values() if len({one[:2] for one in own}) > 1):
        start, ordered = slices[0][2], sorted(slices)
        members = [grouped.pop((index, 0)) for _, _, index in ordered]
        names[members[0].path.parent].append(members[0].name)
        for number, position in enumerate(rank_slices([(0, depth, time) for depth, time, _ in ordered])):
            grouped[start, number] = replace(members[number], series=members[0].name, number=number, position=position)
    for index in broken:
        grouped[index, 0] = replace(files[index], series=min(names[files[index].path.parent], default=None))
    return [grouped[rank] for rank in sorted(grouped)]


def _locate(file: ImageFile) -> tuple[Hashable, float, tuple[float, ...]] | None:
    """Return a key that a slice shares with its series (not with a scout view or a copy), its depth and its time."""
    with open_image(file.path) as source:
        affine = source.affine()
    if affine is None or source.series is None or source.frames > 1:
        return None
    normal, depth = locate(affine)
    return (source.series, file.path.parent, source.width, source.height, normal), depth, source.acquisition
