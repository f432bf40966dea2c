"""Turn the boxes on a scan's slices into findings, after thresholds and edits have had their say."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from specks.assays.specimens import Field, Span
from specks.core import geometry
from specks.images import ImageFile, ImageReader, order_series
from specks.inference.findings import join_slices
from specks.inference.scanning import Frame


def with_findings(fields: Sequence[Field], reader: ImageReader) -> list[Field]:
    """The same fields. In a volume each finding keeps only its largest box, with its class, score and `Span`."""
    fields = _with_volumes(fields)
    pages: dict[str, list[int]] = defaultdict(list)
    for at, one in enumerate(fields):
        if one.failure is None and (one.volume or one.number is not None):
            pages[one.name].append(at)
    volumes: dict[str, dict[int, Frame]] = defaultdict(dict)
    for name, places in pages.items():
        file = ImageFile(name, fields[places[0]].sample.path)
        with reader.open(file.path) as source:
            if volume := fields[places[0]].volume or (source.is_volume and name):
                for at in places:
                    one, page = fields[at], fields[at].sample.frame
                    volumes[volume][at] = Frame(
                        file,
                        page,
                        one.number or 0,
                        one.size,
                        one.sample.pixel_size,
                        one.objects,
                        volume=volume,
                        affine=source.affine(page),
                    )
    for volume, frames in volumes.items():
        places = sorted(frames, key=lambda at: frames[at].number)
        for at, reduced in zip(
            places, _reduced([frames[at] for at in places], [fields[at] for at in places]), strict=True
        ):
            fields[at] = replace(reduced, volume=volume)
    return fields


def _with_volumes(fields: Sequence[Field]) -> list[Field]:
    """Number the files of each DICOM series, which goes by the name of its first slice."""
    files = {one.name: ImageFile(one.name, one.sample.path) for one in fields}
    places, series, by_folder = {}, "", defaultdict(set)
    for file, place in order_series(list(files.values())):
        if place is not None:
            series = series if place else file.name
            places[file.name] = series, place
            by_folder[file.name.rpartition("/")[0]].add(series)
    marked = []
    for one in fields:
        if one.name in places:
            one = replace(one, volume=places[one.name][0], number=places[one.name][1])
        elif one.failure and (beside := by_folder[one.name.rpartition("/")[0]]):
            # A file too broken to name its series is likely a slice of the scan that it lies with.
            one = replace(one, volume=min(beside))
        marked.append(one)
    return marked


def _reduced(frames: Sequence[Frame], fields: Sequence[Field]) -> list[Field]:
    kept = defaultdict(list)
    for finding in join_slices(frames):
        frame, index = max(finding.members, key=lambda m: geometry.areas(frames[m[0]].objects.boxes[m[1]]))
        kept[frame].append((index, finding))
    reduced = []
    for frame, one in enumerate(fields):
        findings = [finding for _, finding in kept[frame]]
        objects = replace(
            one.objects[np.array([index for index, _ in kept[frame]], int)],
            classes=np.array([finding.label for finding in findings], int),
            scores=np.array([finding.score for finding in findings], float),
        )
        spans = tuple(Span(f.volume, f.first_frame, f.last_frame, f.centre, f.diameter) for f in findings)
        reduced.append(replace(one, sample=replace(one.sample, objects=objects), lengths=None, spans=spans))
    return reduced
