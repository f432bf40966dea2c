"""Concentration, the four grades of motility and the usual velocities, from clips.

Each second of each track is graded by itself, and counts for the frames that it lasts. The shares are then those of
an average frame, which neither a broken track nor a fast swimmer's short stay can shift.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from specks.assays import counts, intervals
from specks.assays.quantities import Quantities, named
from specks.assays.results import Remark, Result, ResultRow, figure
from specks.assays.semen import ENOUGH
from specks.assays.specimens import Counting, Specimen
from specks.results.tracks import SMOOTHING, Motion, Track, timed_files, tracks_of

GRADES = ("rapid progressive", "slow progressive", "non-progressive", "immotile")
SHARES = tuple(f"% {grade}" for grade in GRADES)
UNITS = (counts.PER_ML, counts.PER_IMAGE, *SHARES)
PROGRESSIVE = 25, 5
"""The least VSL of rapid and of slow progress, in micrometres a second."""
LEAST_MOVEMENT = 1.0
"""In micrometres: the RMS distance of a motile head from its mean place. VCL would count a box's jitter as movement."""
LEAST_GRADED = 0.8
"""With a smaller share of the objects followed, there are no grades: the fastest are the first to be lost."""


class Stretch(NamedTuple):
    """About one second of a track."""

    track: Track
    part: slice
    grade: int
    weight: float
    """The objects in an average frame that it stands for."""
    velocities: list[float]


@dataclass(frozen=True, eq=False)
class Motility:
    """A specimen's tracks, and their graded stretches."""

    tracks: list[Track]
    stretches: list[Stretch]

    def rows(self, label: int, name: str) -> Iterator[ResultRow]:
        """Yield a class's share in each grade. The interval is that of the objects in one frame of each clip."""
        own = [one for one in self.stretches if one.track.label == label]
        sums = [sum(one.weight for one in own if one.grade == grade) for grade in range(len(GRADES))]
        for unit, count in zip(SHARES, sums, strict=True):
            shares = (count / sum(sums), *intervals.binomial(count, sum(sums))) if own else ()
            yield ResultRow(name, count if own else None, unit, *(100 * share for share in shares))  # type: ignore[arg-type]

    def velocities(self) -> Iterator[tuple[int, str, list[float]]]:
        """Yield the mean velocities of each class's motile objects: all together, and then by grade."""
        groups = {"all motile": range(len(GRADES) - 1)} | {name: [at] for at, name in enumerate(GRADES[:-1])}
        for label in sorted({one.track.label for one in self.stretches}):
            for name, grades in groups.items():
                if own := [one for one in self.stretches if one.track.label == label and one.grade in grades]:
                    values, weights = [one.velocities for one in own], [one.weight for one in own]
                    yield label, name, np.average(values, 0, weights).tolist()


def as_clips(specimen: Specimen) -> Specimen:
    """Return a specimen with any stated frame rate in its setups. Images with no time axis are taken for frames."""
    given, fields = specimen.quantities, specimen.fields
    if given.frame_rate:
        rate = {"frame_rate": given.frame_rate, "frame_rate_source": "stated"}
        fields = tuple(replace(one, setup=one.setup.model_copy(update=rate)) for one in fields)
    if not specimen.stated_layout and not timed_files(fields):
        given = replace(given, layout="time")
    return replace(specimen, fields=fields, quantities=given)


def estimate(specimen: Specimen, counting: Counting) -> Result:
    """Count the objects of an average frame, and link and grade them."""
    given, read, notes = specimen.quantities, specimen.read, []
    known = {"pixel_size_um": [f.sample.pixel_size for f in read], "frame_rate": [f.setup.frame_rate for f in read]}
    lacking = [name for name, values in known.items() if not all(values)]
    # Motility is assessed in undiluted semen, unless the lab says otherwise.
    stated = Quantities(depth_mm=given.depth_mm, volume_ul=given.volume_ul, dilution=given.dilution or 1)
    if not given.volume_ul and (not given.depth_mm or "pixel_size_um" in lacking):
        notes.append(Remark("no-volume", f"The concentration needs {named(['depth_mm', 'pixel_size_um'])}."))
        counted = counts.estimate(replace(specimen, quantities=Quantities(), dilutions={}), counting)
    else:
        counted = counts.estimate(replace(specimen, quantities=stated), counting)
    unit = counts.PER_IMAGE if notes else counts.PER_ML
    kept = [one.with_sample(objects=one.objects[specimen.selection.weights(one) > 0]) for one in specimen.fields]
    found = tracks_of(kept, specimen.stated_layout == "time")
    weights = dict(zip(kept, specimen.weights.tolist(), strict=True))
    stretches = [] if lacking else [one for track in found for one in stretches_of(track, weights[track.clip])]
    graded, seen = sum(one.weight for one in stretches), sum(weights[one] * len(one.objects) for one in kept)
    if lacking:
        notes.append(Remark("no-speeds", f"There are no speeds or grades without {named(lacking)}."))
    elif graded < LEAST_GRADED * seen:
        text = f"Only {graded / seen:.0%} of the objects could be followed for half a second, so there are no grades."
        remedy = "Check that these are the frames of a clip, or film it for longer or at a higher frame rate."
        notes, stretches = [*notes, Remark("no-speeds", f"{text} {remedy}")], []
    elif seen:
        text = f"The grades are of {figure(graded)} objects in an average frame, of {figure(seen)} that were seen."
        advice = f" {ENOUGH} are usual: add clips of other fields." * bool(graded < ENOUGH)
        notes.append(Remark(f"under-{ENOUGH}" if advice else "", text + advice))
    if (drift := max((abs(shift) for one in found for *_, shift in one.path), default=0)) >= 1:
        notes.append(Remark("", f"The whole field drifted by up to {drift:.0f} px, which is left out of the speeds."))
    working = counted.working.partition(f"; {counts.PER_AREA}")[0] if unit == counts.PER_ML else ""
    factors, motility = {unit: counted.factors[unit]}, Motility(found, stretches)
    return Result(specimen, counted.tally, factors, working, (*counted.notes, *notes), counted.area, motility=motility)


def stretches_of(track: Track, weight: float) -> Iterator[Stretch]:
    """Divide a track into stretches of about a second, and grade each. `weight` is that of one frame."""
    rate, pixel_size = track.clip.setup.frame_rate or math.nan, track.clip.sample.pixel_size or math.nan
    frames, places, _ = zip(*track.path, strict=True)
    number = min(round((frames[-1] - frames[0]) / rate), len(frames) // SMOOTHING)
    for start, end in pairwise(np.linspace(0, len(frames) - 1, number + 1).round().astype(int).tolist()):
        points = np.array(places[start : end + 1]) * pixel_size
        motion = Motion(complex(points[0]))
        for point in points[1:].tolist():
            motion.add(point)
        values = np.nan_to_num(motion.velocities(rate / (frames[end] - frames[start]))).tolist()
        slower = sum(values[1] < least for least in PROGRESSIVE)
        grade = slower + bool(slower == len(PROGRESSIVE) and points.std() < LEAST_MOVEMENT)
        yield Stretch(track, slice(start, end + 1), grade, weight * (end - start + (not start)), values)
