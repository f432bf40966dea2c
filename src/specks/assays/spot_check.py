"""Ask a person about a random sample of each specimen, and store the answers that correct its counts."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np

from specks.assays.analysis import AssayOptions, assess_source, specimens_of, with_layouts
from specks.assays.candidates import digest_of
from specks.assays.checked import Check
from specks.assays.methods import ASSAYS
from specks.assays.results import Result
from specks.assays.sources import AssayInput, read_counts
from specks.assays.specimens import CheckState, Specimen
from specks.core import geometry
from specks.core.errors import SpecksError
from specks.labels import LabelOptions
from specks.labels.edits.answers import Answer, Record, SetupAnswer, Signature
from specks.labels.edits.digests import digest
from specks.labels.edits.patches import as_box
from specks.labels.edits.records import Box, printable
from specks.labels.names import listed
from specks.results.fields import Field
from specks.results.folder import RUN, open_results
from specks.results.setup import Fact
from specks.results.tables import OBJECTS
from specks.sampling.design import AREAS

Kind = Literal["setup", "crop", "area"]
QUESTIONS = 100
ON_A_PAGE = {"setup": 1, "crop": 50, "area": 33}
"""So that 100 questions never take more than five pages."""


@dataclass(frozen=True, eq=False)
class Question:
    """One question of a spot check. Boxes are x_min, y_min, x_max, y_max in the image's pixels."""

    id: str
    kind: Kind
    specimen: str
    image: str
    """The image's name in the tables. For a setup, it is that of the specimen's first image."""
    frame: int
    path: Path
    box: Box
    marks: np.ndarray
    """(N, 4). For an area, every candidate that touches it. For a crop, the better candidates that overlap it."""
    guess: str | None = None
    """The class that the model counts a crop as. None is a candidate under the threshold."""
    likeliest: str | None = None
    """A crop's likeliest class, also under the threshold."""
    specimens: tuple[str, ...] = ()
    """The specimens that a setup is asked for."""
    _field: Field = field(repr=False, kw_only=True)
    _check: "SpotCheck" = field(repr=False, kw_only=True)

    @property
    def facts(self) -> tuple[Fact, ...]:
        """The name, value and source of each fact of a setup."""
        return self._check.facts(self.specimens)

    @property
    def answered(self) -> bool:
        return self.given is not None if self.kind == "setup" else self.id in self._check.answers.units

    @property
    def given(self) -> Any:
        """The stored answer, as `answer` takes it, or None."""
        if self.kind == "setup":
            return self._check.source.said_of(self.facts) if self._check.answers.setups else None
        if not (stored := self._check.answers.units.get(self.id)):
            return None
        return list(stored.objects) if self.kind == "area" else next((name for *_, name in stored.objects), None)

    def answer(self, answer: Any) -> None:
        """Save the answer, in place of any earlier one.

        Args:
            answer: For a setup, whether its facts are right. For a crop, the class of the object in the box, or None
                if there is none or one of the marks already boxes it. For an area, the (x, y, class) of each object
                that is centred in it and has no mark of its own.
        """
        self._check.answer({self.id: answer})


class SpotCheck:
    """The spot check of one results folder. Its `source` is read once, so open it again after an edit."""

    def __init__(
        self, source: AssayInput, options: AssayOptions, cache: dict[Hashable, Any], checked_by: str | None = None
    ) -> None:
        """`cache` is as for `assess_source`. With `checked_by`, a specimen is signed so after its last answer."""
        assert source.candidates
        self.source, self.answers, self._options, self._checked_by = source, source.answers, options, checked_by
        self._results, self.classes = source.candidates.results, tuple(source.candidates.labels)
        self._cache, self._written, self._in_fields = cache, self._files(), ASSAYS[options.assay].in_fields
        self._specimens = {one.name: one for one in specimens_of(source, options)[0]}
        self._drawn = source.drawn_images()
        self._settled: dict[str, Specimen] = {}
        self._checks: dict[Specimen, Check] = {}
        self._asked: dict[str, list[Question]] = {}
        self._by_id: dict[str, Question] = {}

    @classmethod
    def open(
        cls,
        folder: Path,
        labels: LabelOptions = LabelOptions(),
        images: Path | None = None,
        assay: str | None = None,
        checked_by: str | None = None,
        **options: Any,
    ) -> Self:
        """Open a results folder, with the arguments of `specks.spot_check`. `options` go to `AssayOptions`."""
        source = read_counts(open_results(folder).folder, replace(labels, no_edits=False), None, images)
        scans = any(one.study or one.affine is not None for one in source)
        return cls(source, AssayOptions(assay or ("lesion" if scans else "count"), **options), {}, checked_by)

    @property
    def specimens(self) -> list[str]:
        return list(self._specimens)

    def questions(self, name: str, most: int | None = None) -> list[Question]:
        """Return a specimen's questions, answered ones too, and store their draw.

        `most` is by default the most that were ever drawn for it, or else 100. More questions extend fewer.
        """
        if most is not None and (not isinstance(most, int | np.integer) or most < 1):
            raise SpecksError(f"The number of questions must be a whole number of 1 or more, not {most!r}.")
        if not (specimen := self._specimen(name)).read:
            return []
        # Finding a layout takes longer than predicting, and single images overlap too little to waste many questions.
        is_stack = specimen.stated_layout or any(one.number is not None for one in specimen.read)
        check = self._check(self._with_layout(name) if is_stack else specimen)
        most = int(most or max((one.most for one in check.draws), default=QUESTIONS))
        draw, key = check.draw(most), f"{check.name}/{most}"
        if key not in self.answers.draws:
            self._put({key: draw})
            self._drawn.update(draw.images.values())
        units = {check.key(unit): unit for unit in np.flatnonzero(check.mask(draw.asked) & ~check.edited).tolist()}
        asked = [self._setup([name]), *(self._question(check, units[key]) for key in draw.asked if key in units)]
        self._asked[name] = asked
        return asked

    def pages(self, name: str) -> list[list[Question]]:
        """Return a specimen's unanswered questions in pages of one kind: the setup, crops by their class, and areas."""
        waiting, pages = [one for one in self.questions(name) if not one.answered], []
        for kind, size in ON_A_PAGE.items():
            own = [one for one in waiting if one.kind == kind]
            for part in np.array_split(np.arange(len(own)), -(-len(own) // size)) if own else ():
                pages.append(sorted((own[at] for at in part), key=lambda one: (not one.guess, one.likeliest or "")))
        return pages

    def pending(self, most: int) -> Iterator[Question]:
        """Yield the unanswered among each specimen's first questions. A setup comes once for all that share it."""
        sharing = defaultdict(list)
        for name, specimen in self._specimens.items():
            if specimen.read:
                sharing[frozenset(specimen.facts(with_layout=False))].append(name)
        first_of = {names[0]: names for names in sharing.values()}
        for name in self._specimens:
            asked = self.questions(name, most)[1:]
            if name in first_of:
                asked.insert(0, self._setup(first_of[name]))
            yield from (one for one in asked if not one.answered)

    def facts(self, names: Iterable[str]) -> tuple[Fact, ...]:
        """Return the facts of some specimens' setup, with each layout that one of them has."""
        return tuple(dict.fromkeys(fact for name in names for fact in self._with_layout(name).facts(self._in_fields)))

    def answer(self, answers: Mapping[str, Any]) -> None:
        """Save answers by their questions' ids. If one is refused, none is saved."""
        if unknown := [key for key in answers if key not in self._by_id]:
            raise SpecksError(
                f"{unknown[0]} is no question about {self._results.folder} as it is now. Start the check again."
            )
        questions, records = [self._by_id[key] for key in answers], dict[str, Record]()
        for one, given in zip(questions, answers.values(), strict=True):
            records |= self._said_of_setup(one, given) if one.kind == "setup" else {one.id: self._record(one, given)}
        self._put(records)
        for name in {name for one in questions for name in one.specimens or [one.specimen]} if self._checked_by else ():
            if all(one.answered for one in self._asked.get(name, ())) and self.state(name).done:
                self.sign(name, str(self._checked_by))

    def state(self, name: str) -> CheckState:
        is_begun = any(printable(one.label) in self._drawn for one in self._specimen(name).read)
        return self._check(self._with_layout(name)).state if is_begun else CheckState()

    def result(self, name: str) -> Result:
        """Return the result of a specimen that has images, as a report would give it now."""
        image = printable(self._specimen(name).fields[0].name)
        return assess_source(self.source, self._options, cache=self._cache, image=image)[0][0]

    def sign(self, name: str, checked_by: str) -> None:
        """Record who checked a specimen, and when. Any later edit, answer or quantity of it voids that."""
        if not checked_by.strip():
            raise SpecksError("Give the name of the person who checked the specimen.")
        if not self.state(name).done:
            raise SpecksError(f"{name} cannot be signed yet. Answer its questions, and confirm its setup.")
        check = self._check(self._with_layout(name))
        self._put({check.name: Signature(name=" ".join(checked_by.split()), time=_now(), state=check.content)})

    def _specimen(self, name: str) -> Specimen:
        if name not in self._specimens:
            raise SpecksError(f"There is no specimen called {name}. There are {listed(self.specimens, 8)}.")
        return self._specimens[name]

    def _with_layout(self, name: str) -> Specimen:
        if self._in_fields and name not in self._settled:
            (self._settled[name],) = with_layouts([self._specimen(name)], self.source.reader, cache=self._cache)
        return self._settled.get(name) or self._specimen(name)

    def _check(self, specimen: Specimen) -> Check:
        if specimen not in self._checks:
            self._checks[specimen] = Check(specimen, self.source, self._in_fields)
        return self._checks[specimen]

    def _ask(self, key: str, kind: Kind, specimen: str, image: Field, box: np.ndarray, **shown: Any) -> Question:
        place = *image.key, image.sample.path, as_box(box)
        self._by_id[key] = Question(key, kind, specimen, *place, **shown, _field=image, _check=self)
        return self._by_id[key]

    def _setup(self, names: list[str]) -> Question:
        first, key = self._specimen(names[0]).read[0], digest_of(self._results.stamp, names)
        whole = np.array([0.0, 0, *first.size])
        return self._ask(key, "setup", names[0], first, whole, marks=first.objects.boxes, specimens=tuple(names))

    def _said_of_setup(self, question: Question, given: Any) -> dict[str, Record]:
        """Return an answer about a setup as it is stored: once for each set of facts that its specimens have."""
        if not isinstance(given, bool | np.bool_):
            raise SpecksError(f"A setup is answered with True or False, not {given!r}.")
        run, sets = self._results.stamp, {frozenset(self.facts([name])) for name in question.specimens}
        sets |= {one.facts for one in self.answers.setups.values() if given and one.facts.issubset(question.facts)}  # type: ignore[misc]
        return {
            digest_of(run, sorted(map(tuple, own))): SetupAnswer(run=run, facts=own, right=bool(given)) for own in sets
        }

    def _question(self, check: Check, unit: int) -> Question:
        at, box, stratum, shown = check.places[unit], check.boxes[unit], check.strata[unit], dict[str, Any]()
        if stratum == AREAS:
            marks = np.vstack([check.images[at].marks, *(box for place, box in check.added.values() if place == at)])
        else:
            candidates, name = check.images[at].candidates, self.classes[check.classes[unit]]
            marks = candidates.boxes[candidates.scores > check.scores[unit]]
            shown = {"guess": name if stratum >= 0 else None, "likeliest": name}
        shown["marks"] = marks[geometry.intersections(marks, box[None])[:, 0] > 0]
        kind: Kind = "area" if stratum == AREAS else "crop"
        return self._ask(check.key(unit), kind, check.specimen.name, check.specimen.fields[at], box, **shown)

    def _record(self, question: Question, given: Any) -> Answer:
        """Return an answer about a crop or an area as it is stored, or refuse it."""
        image, (x0, y0, x1, y1) = question._field, question.box
        if question.kind == "crop":
            objects = [] if given is None else [((x0 + x1) / 2, (y0 + y1) / 2, given)]
        else:
            try:
                objects = [(float(x), float(y), name) for x, y, name in given]
            except (TypeError, ValueError):
                raise SpecksError(
                    f"An area is answered with a list of (x, y, class), or [] if nothing is missed, not {given!r}."
                ) from None
        for x, y, name in objects:
            if not isinstance(name, str) or name not in self.classes:
                raise SpecksError(f"There is no class called {name!r}. The classes are {listed(self.classes, 20)}.")
            if not (x0 <= x <= x1 and y0 <= y <= y1):
                raise SpecksError(f"({x:g}, {y:g}) is outside the area, from ({x0:g}, {y0:g}) to ({x1:g}, {y1:g}).")
        place: dict[str, Any] = {"image": printable(image.name), "frame": question.frame, "page": image.sample.frame}
        place |= {"size": image.size, "digest": digest(question.path) if image.unchanged() else ""}
        return Answer(time=_now(), kind=cast(Any, question.kind), box=question.box, objects=tuple(objects), **place)

    def _files(self) -> list[tuple[int, int]]:
        paths = (self._results.folder / name for name in (RUN, OBJECTS))
        return [(file.st_size, file.st_mtime_ns) for file in (path.stat() for path in paths if path.is_file())]

    def _put(self, records: Mapping[str, Record]) -> None:
        if self._files() != self._written:
            raise SpecksError(
                f"{self._results.folder} has changed since these questions were drawn, so this was not saved. Start "
                "the check again. Earlier answers still hold for each image whose objects are the same."
            )
        self.answers.put(records, self._results.run.inputs)
        self._checks.clear()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
