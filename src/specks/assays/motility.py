"""Concentration, the four grades of motility and the usual velocities, from clips.

Each second of each track is graded by itself, and counts for the frames that it lasts. The shares are then those of
an average frame, which neither a broken track nor a fast swimmer's short stay can shift.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from specks.assays import counts, intervals
from specks.assays.quantities import Quantities, named
from specks.assays.results import Counting, Remark, Result, ResultRow, figure
from specks.assays.semen import ENOUGH
from specks.assays.specimens import Specimen
from specks.results.tracks import SMOOTHING, Motion, Trail, timed_files, trails

GRADES = ("rapid progressive", "slow progressive", "non-progressive", "immotile")
SHARES = tuple(f"% {grade}" for grade in GRADES)
UNITS = (counts.PER_ML, counts.PER_IMAGE, *SHARES)
PROGRESSIVE = 25, 5
"""The least VSL of rapid and of slow progress, in micrometres a second."""
LEAST_MOVEMENT = 1.0
"""In micrometres: the RMS distance of a motile head from its mean place. VCL would count a box's jitter as movement."""
LEAST_GRADED = 0.8
"""With a smaller share of the objects followed, there are no grades: the fastest are the first to be lost."""


@dataclass(frozen=True, eq=False)
class Stretch:
    """About one second of a track."""

    trail: Trail
    part: slice
    grade: int
    weight: float
    """The objects in an average frame that it stands for."""
    velocities: list[float]


@dataclass(frozen=True, eq=False)
class Motility:
    """A specimen's tracks, and their graded stretches."""

    trails: list[Trail]
    stretches: list[Stretch]

    def rows(self, label: int, name: str) -> Iterator[ResultRow]:
        """Yield a class's share in each grade. The interval is that of the objects in one frame of each clip."""
        own = [one for one in self.stretches if one.trail.track.label == label]
        sums = [sum(one.weight for one in own if one.grade == grade) for grade in range(len(GRADES))]
        for unit, count in zip(SHARES, sums, strict=True):
            shares = (count / sum(sums), *intervals.binomial(count, sum(sums))) if own else ()
            yield ResultRow(name, count if own else None, unit, *(100 * share for share in shares))  # type: ignore[arg-type]

    def velocities(self) -> Iterator[tuple[int, str, list[float]]]:
        """Yield the mean velocities of each class's motile objects: all together, and then by grade."""
        groups = {"all motile": range(len(GRADES) - 1)} | {name: [at] for at, name in enumerate(GRADES[:-1])}
        for label in sorted({one.trail.track.label for one in self.stretches}):
            for name, grades in groups.items():
                if own := [one for one in self.stretches if one.trail.track.label == label and one.grade in grades]:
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


def estimate(specimen: Specimen, classes: Sequence[str], counting: Counting) -> Result:
    """Count the objects of an average frame, and link and grade them."""
    given, read, notes = specimen.quantities, specimen.read, []
    known = {"pixel_size_um": [f.sample.pixel_size for f in read], "frame_rate": [f.setup.frame_rate for f in read]}
    lacking = [name for name, values in known.items() if not all(values)]
    # Motility is assessed in undiluted semen, unless the lab says otherwise.
    stated = Quantities(depth_mm=given.depth_mm, volume_ul=given.volume_ul, dilution=given.dilution or 1)
    if not given.volume_ul and (not given.depth_mm or "pixel_size_um" in lacking):
        notes.append(Remark("no-volume", f"The concentration needs {named(['depth_mm', 'pixel_size_um'])}."))
        counted = counts.estimate(replace(specimen, quantities=Quantities(), dilutions={}), classes, counting)
    else:
        counted = counts.estimate(replace(specimen, quantities=stated), classes, counting)
    unit = counts.PER_IMAGE if notes else counts.PER_ML
    kept = [one.with_sample(objects=one.objects[specimen.selection.weights(one) > 0]) for one in specimen.fields]
    found, weights = trails(kept, specimen.stated_layout == "time"), specimen.weights
    stretches = [] if lacking else [one for trail in found for one in stretches_of(trail, specimen, weights)]
    graded, seen = sum(one.weight for one in stretches), weights @ [len(one.objects) for one in kept]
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
    if (drift := max((abs(one.centres - one.points).max() for one in found), default=0)) >= 1:
        notes.append(Remark("", f"The whole field drifted by up to {drift:.0f} px, which is left out of the speeds."))
    working = counted.working.partition(f"; {counts.PER_AREA}")[0] if unit == counts.PER_ML else ""
    factors, motility = {unit: counted.factors[unit]}, Motility(found, stretches)
    return Result(specimen, counted.tally, factors, working, (*counted.notes, *notes), counted.area, motility=motility)


def stretches_of(trail: Trail, specimen: Specimen, weights: np.ndarray) -> Iterator[Stretch]:
    """Divide a track into stretches of about a second, and grade each. One under half a second has none."""
    first = specimen.fields[trail.fields[0]]
    rate, pixel_size, frames = first.setup.frame_rate or math.nan, first.sample.pixel_size or math.nan, trail.frames
    number = min(round((frames[-1] - frames[0]) / rate), len(frames) // SMOOTHING)
    for start, end in pairwise(np.linspace(0, len(frames) - 1, number + 1).round().astype(int).tolist()):
        points = trail.points[start : end + 1] * pixel_size
        motion = Motion(complex(points[0]))
        for point in points[1:].tolist():
            motion.add(point)
        values = np.nan_to_num(motion.velocities(rate / (frames[end] - frames[start]))).tolist()
        slower = sum(values[1] < least for least in PROGRESSIVE)
        grade = slower + bool(slower == len(PROGRESSIVE) and points.std() < LEAST_MOVEMENT)
        weight = weights[trail.fields[start + bool(start) : end + 1]].sum()  # It starts where the one before ends.
        yield Stretch(trail, slice(start, end + 1), grade, float(weight), values)
