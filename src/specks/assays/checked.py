"""A specimen's spot check: what is known of each of its units, and the counts that follow."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import shapely

from specks.assays.candidates import Candidates, digest_of
from specks.assays.quantities import Edges
from specks.assays.selection import Selection
from specks.assays.specimens import CheckState, Specimen
from specks.assays.tally import COUNTED, fates_of, share_of_point
from specks.core import geometry
from specks.core.objects import Objects
from specks.labels.edits.answers import Draw
from specks.labels.edits.patches import Proposals
from specks.labels.edits.records import printable
from specks.results.fields import Field
from specks.sampling import design
from specks.sampling.design import AREAS
from specks.sampling.estimate import Estimate, from_sample

NOBODY = -1
"""In place of a unit or a class."""


class Check:
    """The units of one specimen, as parallel arrays, and the objects that a person has seen in them.

    What a person settled before the first draw is set aside as known. A later edit stays among the units that the
    sample stands for, and so only bounds the estimate: it may have been prompted by what the sample showed.
    """

    def __init__(self, specimen: Specimen, source: Candidates, in_fields: bool, entered: object = None) -> None:
        """`entered` are the quantities that the review holds for the specimen, which a signature covers."""
        self.specimen, self.source, self._in_fields, self._entered = specimen, source, in_fields, entered
        self.images = source.units(specimen.fields, joined=not in_fields)
        sizes = [len(one.boxes) for one in self.images]
        self._starts = dict(zip((one.digest for one in self.images), np.cumsum([0, *sizes]).tolist(), strict=False))
        self.places = np.repeat(np.arange(len(sizes)), sizes)
        """The index of each unit's field."""
        self.boxes, self.strata, self.lots = (
            np.concatenate([getattr(one, name) for one in self.images]) for name in ("boxes", "strata", "lots")
        )
        self.classes, self.scores = np.full(len(self.lots), NOBODY), np.zeros(len(self.lots))
        self.classes[self.strata != AREAS] = np.concatenate([one.candidates.classes for one in self.images])
        self.scores[self.strata != AREAS] = np.concatenate([one.candidates.scores for one in self.images])
        labels = np.array([*source.labels.values(), NOBODY])
        self._counted_as = np.where(self.scores >= source.cutoffs[self.classes], labels[self.classes], NOBODY)

        self.draws = sorted(
            (one for one in source.answers.draws.values() if not self._starts.keys().isdisjoint(one.images)),
            key=lambda one: one.number,
        )
        keys = (f"{one.digest}.{at}" for one in self.images for at in range(len(one.boxes)))
        self.answered = np.array([key in source.answers.units for key in keys], bool)
        self.edited = np.zeros(len(self.lots), bool)
        self.added: dict[str, tuple[int, np.ndarray]] = {}
        """The field and the box of each object that a person added by an edit, by its key."""
        self._seen: list[tuple[int, int, int, np.ndarray]] = []
        """The unit, field, class and box of each object that a person has seen."""
        self._known, self._chosen = self._set_aside()
        for at, one in enumerate(specimen.fields):
            if one.edits:
                self._read_edits(at, one)
        self._read_answers()
        self.settled = self.edited | self.answered
        undrawn = ~np.array([any(one.digest in d.images for d in self.draws) for one in self.images])[self.places]
        self.aside = (self.edited & (undrawn | self.mask(self._known))) | self.mask(self._chosen)
        self._weighed: dict[tuple[int, Edges, Selection], tuple[np.ndarray, np.ndarray]] = {}

    def key(self, unit: int | np.integer) -> str:
        digest = self.images[self.places[unit]].digest
        return f"{digest}.{unit - self._starts[digest]}"

    def mask(self, keys: Iterable[str]) -> np.ndarray:
        """Return which units have one of some keys."""
        mask, parts = np.zeros(len(self.lots), bool), (key.split(".") for key in keys)
        mask[[self._starts[one[0]] + int(one[1]) for one in parts if len(one) == 2 and one[0] in self._starts]] = True
        return mask

    def draw(self, most: int) -> Draw:
        """Return the draw of at most so many questions, one of which is the setup. It extends every smaller one."""
        units = np.flatnonzero((self._weights(self.specimen, "all")[0] > 0) & ~(self.aside & ~self.mask(self._chosen)))
        strata, classes = self.strata[units], self.classes[units]
        if self.draws:
            chosen = np.flatnonzero(self.mask(self._chosen)[units])
            chosen = chosen[design.likeliest(classes[chosen], self.scores[units[chosen]])]
        else:
            unseen = np.flatnonzero((strata != AREAS) & ~np.isin(classes, strata))
            chosen = unseen[design.likeliest(classes[unseen], self.scores[units[unseen]])]
        order = units[design.question_order(strata, self.lots[units], self.scores[units], chosen)]
        asked = self.mask(key for one in self.draws for key in one.asked)
        return Draw(
            number=len(self.source.answers.draws),
            most=most,
            images={
                one.digest: printable(field.label) for one, field in zip(self.images, self.specimen.fields, strict=True)
            },
            asked=tuple(map(self.key, order[(asked | ~self.edited)[order]][: most - 1])),
            chosen=tuple(map(self.key, units[chosen])),
            known=(*map(self.key, np.flatnonzero(self.edited)), *self.added),
        )

    def estimate(self, labels: Sequence[int], specimen: Specimen, edges: Edges) -> Estimate:
        """Estimate the objects of some classes, taken as one, under a specimen's layout and an edge rule."""
        weights, of_seen = self._weights(specimen, edges)
        units, _, classes = self._seen_columns
        totals = np.bincount(units + 1, of_seen * np.isin(classes, labels), len(weights) + 1)
        seen, parts, scales = totals[1:], [Estimate.exactly(totals[0])], [1.0]
        groups = np.where(self.aside, self.strata.max(initial=0) + 1, self.strata)
        for group in np.unique(groups[weights > 0]):
            own = np.flatnonzero((groups == group) & (weights > 0))
            answered, settled, scale = (self.answered & ~self.aside)[own], self.settled[own], weights[own].mean()
            sample = design.random_sample(self.lots[own], answered, settled)
            # Where all of a stratum's answers are about objects that the frame cuts, they still beat the model's word.
            said = self._named[(groups == group) & self.answered & ~self.aside & (self.strata != AREAS)]
            guess = np.isin(said if len(said) else self._counted_as[own], labels).mean() * (~settled).sum()
            parts.append(from_sample(seen[own] / scale, settled, sample, group == AREAS, guess))
            scales.append(scale)
        return Estimate.total(parts, scales)

    def found(self, labels: Sequence[int], specimen: Specimen, edges: Edges) -> float:
        """Return the model's own count, before any edit or answer."""
        return float(self._weights(specimen, edges)[0] @ np.isin(self._counted_as, labels))

    @cached_property
    def name(self) -> str:
        """A digest of its images, under which its draws and its signature are stored."""
        return digest_of(sorted(self._starts))

    @cached_property
    def content(self) -> str:
        """A digest of all that a person has said of it. A signature holds while this stays the same."""
        answers = [
            (key, self.source.answers.units[key].objects) for key in map(self.key, np.flatnonzero(self.answered))
        ]
        edits = [
            (
                one.key,
                one.edits and (one.edits.items, one.edits.done),
                one.examined_wkt,
                self.source.pixel_sizes.get(one.key),
            )
            for one in self.specimen.fields
        ]
        return digest_of(sorted(answers), sorted(map(ascii, edits)), self._entered)

    @cached_property
    def state(self) -> CheckState:
        """Return how far the check has come."""
        weights, answers = self._weights(self.specimen, "all")[0], self.source.answers
        pending = {*map(self.key, np.flatnonzero(self._asked & ~self.settled & (weights > 0)))}
        covered = {digest for one in self.draws if pending.isdisjoint(one.asked) for digest in one.images}
        sampled = self.settled[weights > 0].all() or (self.answered.any() and covered >= self._starts.keys())
        crops, areas = (self.answered & own for own in (self.strata != AREAS, self.strata == AREAS))
        sizes = geometry.areas(self.boxes) * (self.strata == AREAS) * (weights > 0)
        signature = answers.signatures.get(self.name)
        holds = signature if signature and signature.state == self.content and self._setup is not False else None
        return CheckState(
            asked=int((self._asked | self.answered).sum()),
            answered=int((self._asked | self.answered).sum()) - len(pending),
            sampled=bool(sampled),
            setup=self._setup,
            crops=int(crops.sum()),
            corrected=int((crops & (self._named != self._counted_as)).sum()),
            areas=int(areas.sum()),
            area_share=float(sizes @ areas / max(sizes.sum(), 1)),
            missed=int(np.append(areas, False)[self._seen_columns[0]].sum()),
            answered_at=max(
                (answers.units[self.key(unit)].time for unit in np.flatnonzero(self.answered)), default=None
            ),
            signed_by=holds.name if holds else None,
            signed_at=holds.time if holds else None,
            voided=bool(signature and not holds),
        )

    def applied(self) -> Specimen:
        """Return the specimen with its check, and with the answers applied to the objects that it lists."""
        fields = list(self.specimen.fields)
        said = self.answered & ~self.edited
        for at in np.unique(self.places[said]).tolist():
            one, candidates, start = fields[at], self.images[at].candidates, self._starts[self.images[at].digest]
            seen = [row for row in self._seen if row[1] == at and row[0] != NOBODY and said[row[0]]]
            labels = dict.fromkeys(candidates.ids[said[start : start + len(candidates)]].tolist(), NOBODY)
            labels |= {candidates.ids[unit - start]: label for unit, _, label, _ in seen if self.strata[unit] != AREAS}
            dots = [row for row in seen if self.strata[row[0]] == AREAS and (row[3][:2] == row[3][2:]).all()]
            missed = Objects.of([box for *_, box in dots], [row[2] for row in dots], confirmed=[True] * len(dots))
            faint = candidates[np.isin(candidates.ids, [*labels.keys() - one.objects.ids.tolist()])]
            objects = Objects.join([one.objects, faint, missed])
            asked = np.isin(objects.ids, list(labels))
            classes = np.array([labels.get(*pair) for pair in zip(objects.ids, objects.classes, strict=True)], int)
            objects = replace(
                objects,
                classes=classes,
                scores=np.where(asked, 1, objects.scores),
                confirmed=objects.confirmed | asked,
                reasons=np.where(classes == objects.classes, objects.reasons, ""),
            )
            kept = (classes >= 0) & _inside(one, objects.boxes)
            findings = tuple(finding for finding, stays in zip(one.findings, kept, strict=False) if stays)
            fields[at] = replace(one.with_sample(objects=objects[kept]), findings=findings)
        return replace(self.specimen, fields=tuple(fields), check=self)

    def _set_aside(self) -> tuple[set[str], set[str]]:
        """Return the keys of what was known, and of what was chosen, when each image was first drawn from."""
        known, chosen, drawn = set[str](), set[str](), set[str]()
        for one in self.draws:
            known |= {key for key in one.known if key.split(".")[0] not in drawn}
            chosen |= {key for key in one.chosen if key.split(".")[0] not in drawn}
            drawn |= one.images.keys()
        return known, chosen

    def _read_edits(self, at: int, field: Field) -> None:
        """Give each object that a person confirmed to the candidate that it settles, or else to its area."""
        image, start = self.images[at], self._starts[self.images[at].digest]
        assert field.edits
        count, confirmed = len(image.candidates), field.objects[field.objects.confirmed]
        self.edited[start : start + len(image.boxes)] = field.reviewed
        self.edited[start : start + count] = ~Proposals(image.candidates).unsettled(field.edits)
        owners, free = dict[int, int](), self.edited[start : start + count].copy()
        for seen, unit in design.same_objects(confirmed.boxes, image.candidates.boxes).T.tolist():
            if free[unit] and seen not in owners:
                owners[seen], free[unit] = start + unit, False
        is_drawn = any(image.digest in one.images for one in self.draws)
        for seen, (box, label) in enumerate(zip(confirmed.boxes, confirmed.classes.tolist(), strict=True)):
            if seen not in owners:
                self.added[key := f"{image.digest}.added.{digest_of(box.tolist())}"] = at, box
                areas = np.flatnonzero(geometry.contains(image.boxes[count:], geometry.centres(box[None]))[:, 0])
                if is_drawn and key not in self._known and len(areas):
                    owners[seen] = start + count + areas[0]
            self._seen.append((owners.get(seen, NOBODY), at, label, box))

    def _read_answers(self) -> None:
        """Add the objects of the answers. An edit of the same object wins, and so does a finished image."""
        for unit in np.flatnonzero(self.answered & ~self.edited).tolist():
            at, objects = int(self.places[unit]), self.source.answers.units[self.key(unit)].objects
            added = np.reshape([box for place, box in self.added.values() if place == at], (-1, 4))
            for x, y, name in objects:
                is_dot = self.strata[unit] == AREAS
                if not (is_dot and geometry.contains(added, np.array([[x, y]])).any()):
                    box = np.array([x, y, x, y], float) if is_dot else self.boxes[unit]
                    self._seen.append((unit, at, self.source.labels.get(name, NOBODY), box))

    @cached_property
    def _setup(self) -> bool | None:
        """Whether a person confirmed all that was inferred of its images, or None if they have not said."""
        facts = self.specimen.facts(with_layout=bool(self.specimen.layout.kinds))
        if self.source.said_of(self.specimen.facts(self._in_fields)) is False:
            return False
        return self.source.said_of([fact for fact in facts if fact.source == "inferred"])

    @cached_property
    def _named(self) -> np.ndarray:
        """The class that a person gave each candidate."""
        named, (units, _, classes) = np.full(len(self.lots) + 1, NOBODY), self._seen_columns
        named[units] = classes
        return named[:-1]

    @cached_property
    def _asked(self) -> np.ndarray:
        return self.mask(key for one in self.draws for key in one.asked)

    @cached_property
    def _seen_columns(self) -> np.ndarray:
        return np.array([row[:3] for row in self._seen], int).reshape(-1, 3).T

    def _weights(self, specimen: Specimen, edges: Edges) -> tuple[np.ndarray, np.ndarray]:
        """Return what each unit and each seen object counts for: 0 if it is cut, repeated or not examined."""
        if (key := (id(specimen.layout), edges, specimen.selection)) not in self._weighed:
            fields = [
                f.with_sample(objects=one.candidates) for f, one in zip(specimen.fields, self.images, strict=True)
            ]
            proposed = replace(specimen, fields=tuple(fields))
            counts = np.concatenate([np.zeros(0), *_counting(proposed, [one.boxes for one in self.images], edges)])
            weights = counts * specimen.weights[self.places]
            units, places, _ = self._seen_columns
            of_seen = np.append(weights, 0)[units]
            for at in np.flatnonzero(np.append(self.strata, AREAS)[units] == AREAS):
                one = fields[places[at]].with_sample(objects=Objects.of(self._seen[at][3]))
                alone = next(_counting(Specimen("", (one,), selection=specimen.selection), [one.objects.boxes], edges))[
                    0
                ]
                share = share_of_point(proposed, places[at], geometry.centres(one.objects.boxes)[0])
                of_seen[at] = alone * share * specimen.weights[places[at]]
            self._weighed[key] = weights, of_seen
        return self._weighed[key]


def _counting(specimen: Specimen, units: Sequence[np.ndarray], edges: Edges) -> Iterator[np.ndarray]:
    """Yield for each field what each of its objects counts for, and then each area that follows them in `units`."""
    for one, fates, boxes in zip(specimen.fields, fates_of(specimen, edges), units, strict=True):
        areas = np.ones(len(boxes) - len(fates), bool)
        if not one.is_wholly_examined:
            areas = shapely.area(shapely.intersection(one.examined, shapely.box(*boxes[len(fates) :].T))) > 0
        selected = specimen.selection.weights(
            one.with_sample(objects=Objects.join([one.objects, Objects.of(boxes[len(fates) :])]))
        )
        yield np.r_[(fates == COUNTED) & _inside(one, one.objects.boxes), areas] * selected


def _inside(field: Field, boxes: np.ndarray) -> np.ndarray:
    """Return which boxes are centred in a field's examined area."""
    if field.is_wholly_examined:
        return np.ones(len(boxes), bool)
    return np.asarray(shapely.intersects_xy(field.examined, geometry.centres(boxes)))
