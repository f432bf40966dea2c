"""A specimen's spot check: what is known of each of its units, and the counts that follow."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import shapely

from specks.assays.candidates import digest_of
from specks.assays.grouping import usual_namer
from specks.assays.quantities import Edges
from specks.assays.sources import AssayInput
from specks.assays.specimens import CheckState, Specimen
from specks.assays.tally import COUNTED, Tally, fates_of, share_of_point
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

    def __init__(self, specimen: Specimen, source: AssayInput, in_fields: bool) -> None:
        assert source.candidates
        self.specimen, self._source, self._in_fields = specimen, source, in_fields
        self._candidates, self._answers = source.candidates, source.answers
        self.images = source.candidates.units(specimen.fields, joined=not in_fields)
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
        labels = np.array([*source.candidates.labels.values(), NOBODY])
        cutoffs = np.round(list(source.thresholds.values()), 5)
        self._counted_as = np.where(self.scores >= cutoffs[self.classes], labels[self.classes], NOBODY)

        draws = (one for one in source.answers.draws.values() if not self._starts.keys().isdisjoint(one.images))
        self.draws = sorted(draws, key=lambda one: one.number)
        keys = (f"{one.digest}.{at}" for one in self.images for at in range(len(one.boxes)))
        self._own_answers = {key: source.answers.units[key] for key in keys if key in source.answers.units}
        self.answered = self.mask(self._own_answers)
        self.edited = np.zeros(len(self.lots), bool)
        self.added: dict[str, tuple[int, np.ndarray]] = {}
        """The field and the box of each object that a person added by an edit, by its key."""
        self._seen: list[tuple[int, int, int, np.ndarray]] = []
        """The unit, field, class and box of each object that a person has seen."""
        self._known, self._chosen, self._drawn = set[str](), set[str](), set[str]()
        """The keys of what was known, and of what was chosen, when each image was first drawn from; and the images."""
        for draw in self.draws:
            self._known |= {key for key in draw.known if key.split(".")[0] not in self._drawn}
            self._chosen |= {key for key in draw.chosen if key.split(".")[0] not in self._drawn}
            self._drawn |= draw.images.keys()
        self._asked = self.mask(key for one in self.draws for key in one.asked)
        for at, one in enumerate(specimen.fields):
            if one.edits:
                self._read_edits(at, one)
        self._read_answers()
        self.settled = self.edited | self.answered
        undrawn = np.array([one.digest not in self._drawn for one in self.images])[self.places]
        self.aside = (self.edited & (undrawn | self.mask(self._known))) | self.mask(self._chosen)
        self._units, self._places, self._labels = np.array([row[:3] for row in self._seen], int).reshape(-1, 3).T
        self._named = np.full(len(self.lots), NOBODY)
        """The class that a person gave each candidate."""
        self._named[self._units[self._units != NOBODY]] = self._labels[self._units != NOBODY]
        self._weighed: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}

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
        labels = (printable(one.label) for one in self.specimen.fields)
        return Draw(
            number=len(self._answers.draws),
            most=most,
            images={one.digest: label for one, label in zip(self.images, labels, strict=True)},
            asked=tuple(map(self.key, order[(self._asked | ~self.edited)[order]][: most - 1])),
            chosen=tuple(map(self.key, units[chosen])),
            known=(*map(self.key, np.flatnonzero(self.edited)), *self.added),
        )

    def estimate(self, labels: Sequence[int], counted: Tally, used: np.ndarray) -> Estimate:
        """Estimate the objects of some classes, taken as one, in the `used` fields and by the rules of a tally."""
        weights, of_seen = self._weights(counted.specimen, counted.edges)
        weights, of_seen = weights * used[self.places], of_seen * used[self._places]
        totals = np.bincount(self._units + 1, of_seen * np.isin(self._labels, labels), len(weights) + 1)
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

    def found(self, label: int, counted: Tally) -> float:
        """Return the model's own count of a class, before any edit or answer."""
        weights = self._weights(counted.specimen, counted.edges)[0] * counted.used[self.places]
        return float(weights @ (self._counted_as == label))

    @cached_property
    def name(self) -> str:
        """A digest of its images, under which its draws and its signature are stored."""
        return digest_of(sorted(self._starts))

    @cached_property
    def content(self) -> str:
        """A digest of all that a person has said of it. A signature holds while this stays the same."""
        fields, sizes = self.specimen.fields, self._candidates.pixel_sizes
        answers = [(key, answer.objects) for key, answer in self._own_answers.items()]
        edits = [(f.key, f.edits and (f.edits.items, f.edits.done), f.examined_wkt, sizes.get(f.key)) for f in fields]
        name_of = usual_namer(self._source.options, self._source.root)
        names = {self.specimen.entry, *map(name_of, self.specimen.read)}
        entered = [
            (assay, *item)
            for assay, own in self._source.quantities.items()
            for name in own.keys() & names
            for item in own[str(name)].items()
        ]
        return digest_of(sorted(answers), sorted(map(ascii, edits)), sorted(map(ascii, entered)))

    @cached_property
    def state(self) -> CheckState:
        """Return how far the check has come."""
        counts, asked = self._weights(self.specimen, "all")[0] > 0, int((self._asked | self.answered).sum())
        pending = {*map(self.key, np.flatnonzero(self._asked & ~self.settled & counts))}
        covered = {digest for one in self.draws if pending.isdisjoint(one.asked) for digest in one.images}
        sampled = bool(self.settled[counts].all() or (self.answered.any() and covered >= self._starts.keys()))
        crops, areas = (self.answered & own for own in (self.strata != AREAS, self.strata == AREAS))
        sizes, setup = geometry.areas(self.boxes) * (self.strata == AREAS) * counts, self._setup()
        signature = self._answers.signatures.get(self.name)
        holds = signature if signature and signature.state == self.content and setup is not False else None
        return CheckState(
            asked=asked,
            answered=asked - len(pending),
            sampled=sampled,
            setup=setup,
            crops=int(crops.sum()),
            corrected=int((crops & (self._named != self._counted_as)).sum()),
            areas=int(areas.sum()),
            area_share=float(sizes @ areas / max(sizes.sum(), 1)),
            missed=int(np.append(areas, False)[self._units].sum()),
            answered_at=max((one.time for one in self._own_answers.values()), default=None),
            signed_by=holds.name if holds else None,
            signed_at=holds.time if holds else None,
            voided=bool(signature and not holds),
            done=sampled and bool(setup),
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
            reasons = np.where(classes == objects.classes, objects.reasons, "")
            scores, confirmed = np.where(asked, 1, objects.scores), objects.confirmed | asked
            objects = replace(objects, classes=classes, scores=scores, confirmed=confirmed, reasons=reasons)
            kept = (classes >= 0) & _inside(one, objects.boxes)
            findings = tuple(finding for finding, stays in zip(one.findings, kept, strict=False) if stays)
            fields[at] = replace(one.with_sample(objects=objects[kept]), findings=findings)
        return replace(self.specimen, fields=tuple(fields), check=self)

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
        for seen, (box, label) in enumerate(zip(confirmed.boxes, confirmed.classes.tolist(), strict=True)):
            if seen not in owners:
                self.added[key := f"{image.digest}.added.{digest_of(box.tolist())}"] = at, box
                areas = np.flatnonzero(geometry.contains(image.boxes[count:], geometry.centres(box[None]))[:, 0])
                if image.digest in self._drawn and key not in self._known and len(areas):
                    owners[seen] = start + count + areas[0]
            self._seen.append((owners.get(seen, NOBODY), at, label, box))

    def _read_answers(self) -> None:
        """Add the objects of the answers. An edit of the same object wins, and so does a finished image."""
        for unit in np.flatnonzero(self.answered & ~self.edited).tolist():
            at, objects = int(self.places[unit]), self._own_answers[self.key(unit)].objects
            added = np.reshape([box for place, box in self.added.values() if place == at], (-1, 4))
            for x, y, name in objects:
                is_dot = self.strata[unit] == AREAS
                if not (is_dot and geometry.contains(added, np.array([[x, y]])).any()):
                    box = np.array([x, y, x, y], float) if is_dot else self.boxes[unit]
                    self._seen.append((unit, at, self._candidates.labels.get(name, NOBODY), box))

    def _setup(self) -> bool | None:
        """Return whether a person confirmed all that was inferred of its images, or None if they have not said."""
        facts = self.specimen.facts(with_layout=bool(self.specimen.layout.kinds))
        if self._source.said_of(self.specimen.facts(self._in_fields)) is False:
            return False
        return self._source.said_of([fact for fact in facts if fact.source == "inferred"])

    def _weights(self, specimen: Specimen, edges: Edges) -> tuple[np.ndarray, np.ndarray]:
        """Return what each unit and each seen object counts for: 0 if it is cut, repeated or not examined."""
        key = tuple(one.examined_wkt for one in specimen.fields), specimen.layout, specimen.selection, edges
        if key not in self._weighed:
            pairs, shares = list(zip(specimen.fields, self.images, strict=True)), specimen.weights
            proposed = replace(specimen, fields=tuple(f.with_sample(objects=one.candidates) for f, one in pairs))
            weights = np.concatenate(list(_counting(proposed, [one.boxes for one in self.images], edges)))
            weights = weights * shares[self.places]
            of_seen = np.append(weights, 0)[self._units]
            for index in np.flatnonzero(np.append(self.strata, AREAS)[self._units] == AREAS):
                _, at, _, box = self._seen[index]
                one = specimen.fields[at].with_sample(objects=Objects.of(box))
                (alone,) = next(_counting(Specimen("", (one,), selection=specimen.selection), [box[None]], edges))
                of_seen[index] = alone * share_of_point(proposed, at, geometry.centres(box)) * shares[at]
            self._weighed[key] = weights, of_seen
        return self._weighed[key]


def _counting(specimen: Specimen, units: Sequence[np.ndarray], edges: Edges) -> Iterator[np.ndarray]:
    """Yield for each field what each of its objects counts for, and then each area that follows them in `units`."""
    for one, fates, boxes in zip(specimen.fields, fates_of(specimen, edges), units, strict=True):
        areas = np.full(len(boxes) - len(fates), specimen.selection.share)  # What an area holds has no measures.
        if not one.is_wholly_examined:
            areas = areas * (shapely.area(shapely.intersection(one.examined, shapely.box(*boxes[len(fates) :].T))) > 0)
        yield np.append((fates == COUNTED) * _inside(one, one.objects.boxes) * specimen.selection.weights(one), areas)


def _inside(field: Field, boxes: np.ndarray) -> np.ndarray:
    """Return which boxes are centred in a field's examined area."""
    if field.is_wholly_examined:
        return np.ones(len(boxes), bool)
    return np.asarray(shapely.intersects_xy(field.examined, geometry.centres(boxes)))
