"""The spot check, through the public functions, on stored results whose truth is known."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from fakes import fake_results, save
from slides import grid, table

import specks
from specks import LabelOptions, SpecksError
from specks.assays.spot_check import SpotCheck
from specks.core import geometry
from specks.core.dataset import Sample
from specks.core.objects import Objects
from specks.core.output import checksum
from specks.labels import load
from specks.labels.edits.digests import digest
from specks.labels.edits.records import ImageState, Item, place_ids
from specks.labels.edits.store import DEFAULT_PLACE, Store
from specks.results.fields import Field
from specks.results.setup import Setup

CLASSES = ("red", "green", "rare")
COUNTED, FAINT, MISSED, FALSE = range(4)


class Lab:
    """Images with `objects` places each. A model counts, overlooks, misses or invents them with the chances `fates`.

    A file's bytes seed the draw of its questions, so the images are of a format that no encoder compresses.
    """

    def __init__(self, folder, specimens=("a",), images=12, objects=40, fates=(0.6, 0.15, 0.1, 0.15), seed=0, **facts):
        random, self.folder, self.truth, self.fields = np.random.default_rng(seed), folder, {}, []
        for name in (f"{specimen}/{at}.bmp" for specimen in specimens for at in range(images)):
            path = save(
                folder / "images" / name, random.integers(0, 255, (25, 25, 3), np.uint8).repeat(8, 0).repeat(8, 1)
            )
            boxes = grid(144)[random.permutation(144)[:objects]]
            fate, classes = random.choice(4, objects, p=fates), random.choice(2, objects, p=(0.8, 0.2))
            named = np.where(random.random(objects) < 0.2, 1 - classes, classes)
            found = Objects.of(boxes, named, np.where(fate == FAINT, random.uniform(0.05, 0.5, objects), 0.9))
            self.truth[name] = Objects.of(boxes, classes)[fate != FALSE]
            sample = Sample(name, path, 200, 200, found[np.isin(fate, (COUNTED, FALSE))])
            own = {"setup": Setup(layout="fields"), "faint": found[fate == FAINT], "sha256": checksum(path)} | facts
            self.fields.append(Field(sample, **own))
        self.results = self.predict()

    def predict(self, **record):
        (self.folder / "results").mkdir(exist_ok=True)
        return fake_results(
            self.folder / "results", self.fields, CLASSES, inputs=[str(self.folder / "images")], **record
        )

    def true(self, specimen="a"):
        return sum(own.counts(3) for name, own in self.truth.items() if name.startswith(specimen)).tolist()

    def right(self, question):
        truth, box = self.truth[question.image], np.array([question.box])
        if question.kind == "crop":
            return next((CLASSES[one] for one in truth.classes[geometry.ious(truth.boxes, box)[:, 0] > 0.5]), None)
        missed = truth[geometry.ious(truth.boxes, question.marks).max(1, initial=0) < 0.5]
        centres = geometry.centres(missed.boxes)
        inside = ((centres >= box[0, :2]) & (centres < box[0, 2:])).all(1)
        found = [(x, y, CLASSES[one]) for (x, y), one in zip(centres[inside], missed.classes[inside], strict=True)]
        return question.kind == "setup" or found

    def check(self, questions=100, **options):
        """Answer every question at once, and return the open check."""
        check = SpotCheck.open(self.results.folder, **options)
        for name in check.specimens:
            check.answer({one.id: self.right(one) for one in check.questions(name, questions)})
        return check

    def report(self, assay="count", **options):
        return specks.report(self.results, assay, self.folder / "report", overwrite=True, **options)

    def counts(self, specimen="a"):
        """Return the count, its lower and its upper limit for each class."""
        rows = [own[0] for own in SpotCheck.open(self.results.folder).result(specimen).by_class]
        return np.array([(row.count, row.count_low, row.count_high) for row in rows], float).T

    def edit(self, field, done=False, only_false=False):
        """Reject an image's false alarms, and unless `only_false` mark all its objects, as a person in the review."""
        truth, found = self.truth[field.name], field.objects
        false = geometry.ious(found.boxes, truth.boxes).max(1) < 0.5
        items = [
            Item(name, "red", tuple(box), "rejected", "model")
            for name, box in zip(place_ids(found.boxes[false]), found.boxes[false].tolist(), strict=True)
        ]
        for name, box, label in (
            () if only_false else zip(place_ids(truth.boxes), truth.boxes, truth.classes, strict=True)
        ):
            items.append(Item(name, CLASSES[label], tuple(box.tolist()), "accepted", "person"))
        blank = ImageState(field.name, 0, 0, 200, 200, digest=digest(field.sample.path))
        with Store(self.results.folder / DEFAULT_PLACE, create=True) as store, store.transaction():
            store.write(blank, replace(blank, items=tuple(items), done=done, edited=True, revision=1))


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def holds(lab, specimen="a"):
    _, low, high = lab.counts(specimen)
    return bool(((low <= lab.true(specimen)) & (lab.true(specimen) <= high)).all())


def test_from_unchecked_to_a_corrected_count_that_is_ok(lab):
    before = lab.report().results[0]
    for question in specks.spot_check(lab.results, checked_by="A. <b>Name"):
        question.answer(lab.right(question))
    report = lab.report()
    rows = [row for row in table(report.folder / "specimens.csv") if row["unit"] == "per image"]
    assert (before.status, report.results[0].status) == ("unchecked", "ok") and holds(lab)
    assert [int(row["found"]) for row in rows] == [own[0].count for own in before.by_class]
    assert abs(int(rows[0]["count"]) - lab.true()[0]) < abs(int(rows[0]["found"]) - lab.true()[0])
    assert (rows[2]["count"], rows[2]["count_low"], rows[2]["checked"]) == ("0", "0", "99")
    assert float(rows[0]["value"]) == pytest.approx(int(rows[0]["count"]) / 12)
    assert (
        float(rows[0]["low"])
        < int(rows[0]["count_low"]) / 12
        < int(rows[0]["count_high"]) / 12
        < float(rows[0]["high"])
    )
    assert sum(own[1].value for own in report.results[0].by_class) == pytest.approx(100)
    assert "A. &lt;b&gt;Name" in report.page.read_text(encoding="utf-8")
    assert json.loads((report.folder / "report.json").read_text())["specimens"][0]["check"]["answered"] == 99
    assert (
        not list(specks.spot_check(lab.results))
        and lab.report(labels=LabelOptions(no_edits=True)).results[0].status == "unchecked"
    )


def test_more_questions_extend_the_draw_narrow_the_interval_and_end_exact(lab):
    first = [one.id for one in specks.spot_check(lab.results, 30)]
    shutil.rmtree(lab.results.folder / ".specks")
    assert [one.id for one in specks.spot_check(lab.results, 60)][:30] == first and len(first) == 30
    widths = []
    for questions in (30, 100, 300, 10_000):
        lab.check(questions)
        count, low, high = lab.counts()
        widths.append(high[0] - low[0])
    assert widths == sorted(widths, reverse=True) and count.tolist() == low.tolist() == high.tolist() == lab.true()


@pytest.mark.slow
@pytest.mark.parametrize("fates", [(0.6, 0.15, 0.1, 0.15), (0.05, 0.1, 0.8, 0.05), (0.1, 0, 0, 0.9)])
def test_the_interval_holds_for_any_model(fates, tmp_path):
    lab = Lab(tmp_path, [f"{at}_" for at in range(16)], images=30, objects=12, fates=fates)
    check, covered = lab.check(40), []
    for name in check.specimens:
        rows = [own[0] for own in check.result(name).by_class][:2]
        covered += [row.count_low <= true <= row.count_high for row, true in zip(rows, lab.true(name), strict=False)]
    assert np.mean(covered) >= 0.9


def test_a_check_that_stopped_half_way_is_unchecked_and_goes_on(lab):
    questions = list(specks.spot_check(lab.results))
    for question in questions[:50]:
        question.answer(lab.right(question))
    (result,) = lab.report().results
    assert result.status == "unchecked" and "50 questions to go" in result.notes[0].text and holds(lab)
    assert [one.id for one in specks.spot_check(lab.results)] == [one.id for one in questions[50:]]


def test_a_setup_is_asked_once_and_a_wrong_one_gives_no_value(tmp_path):
    lab = Lab(tmp_path, "ab", images=2)
    (setup,) = (one for one in specks.spot_check(lab.results) if one.kind == "setup")
    check = lab.check()
    assert [check.result(name).status for name in "ab"] == ["ok", "ok"]
    setup.answer(False)
    assert [(one.status, one.rows[0].value) for one in lab.report().results] == [("doubtful", None)] * 2
    assert lab.check().result("b").status == "ok"


def test_the_setup_shows_and_confirms_a_layout_that_was_inferred(tmp_path):
    lab = Lab(tmp_path, "ab", images=2, setup=Setup())
    lab.fields[3] = replace(lab.fields[2].with_sample(name="b/1.bmp"))
    shutil.copy(tmp_path / "images/b/0.bmp", tmp_path / "images/b/1.bmp")
    lab.results, lab.truth["b/1.bmp"] = lab.predict(), lab.truth["b/0.bmp"]
    setup, *others = specks.spot_check(lab.results, 200)
    assert [fact.value for fact in setup.facts if fact.name == "Layout"] == [
        "separate fields",
        "repeats or planes of focus",
    ]
    for question in [*others, setup]:
        question.answer(lab.right(question))
    assert [one.status for one in lab.report().results] == ["ok"] * 2
    assert lab.counts("b")[0].tolist() == lab.truth["b/0.bmp"].counts(3).tolist()


@pytest.mark.parametrize("objects", [0, 3, 6, 40])
def test_a_hundred_questions_take_five_pages_at_most(objects, tmp_path):
    pages = SpotCheck.open(Lab(tmp_path, images=12 if objects else 120, objects=objects).results.folder).pages("a")
    assert len(pages) <= 5 and all(len({one.kind for one in page}) == 1 for page in pages)


def test_a_check_settles_a_doubt_of_scale_and_too_few_answers_do_not_make_it_ok(tmp_path):
    lab = Lab(tmp_path, setup=Setup(layout="fields", other_scale=2, scale_source="inferred"), flags=("scale",))
    assert lab.report().results[0].rows[0].value is None
    few = lab.check(6).result("a")
    assert (few.status, few.rows[0].flags) == ("doubtful", ("wide-interval",)) and lab.check().result(
        "a"
    ).status == "ok"


def test_a_rare_class_among_thousands_is_not_ok_while_many_more_could_hide(tmp_path):
    lab = Lab(tmp_path, images=30, objects=120, fates=(1, 0, 0, 0))
    for name in lab.truth:
        lab.truth[name] = lab.truth[name].with_columns(classes=np.zeros(120))
    first = lab.fields[0].objects.with_columns(classes=[2] * 10 + [0] * 110)
    lab.fields[0], lab.truth["a/0.bmp"] = lab.fields[0].with_sample(objects=first), first
    lab.results = lab.predict()
    red, green, rare = (own[0] for own in lab.check().result("a").by_class)
    assert (red.status, green.status, rare.status, rare.count, rare.count_low) == ("ok", "doubtful", "doubtful", 10, 10)
    assert lab.check(400).result("a").status == "ok"


@pytest.mark.parametrize("before", [True, False])
@pytest.mark.parametrize("how", [{"only_false": True}, {}, {"done": True}])
def test_chosen_edits_are_known_objects_and_never_the_sample(before, how, tmp_path):
    lab = Lab(tmp_path, fates=(0.3, 0.1, 0.1, 0.5))
    if not before:
        lab.check()
    for field in lab.fields[:9]:
        lab.edit(field, **how)
    if before:
        assert lab.report().results[0].status == "unchecked"
        crops = [one for one in specks.spot_check(lab.results) if one.kind == "crop" and int(one.image[2:-4]) < 9]
        assert all(map(lab.right, crops)) and bool(crops) == ("only_false" in how)
        lab.check()
    (result,) = lab.report().results
    assert result.status == "ok" and holds(lab)
    assert result.rows[0].found == sum((one.objects.classes == 0).sum() for one in lab.fields)
    for field in lab.fields:
        lab.edit(field, done=True)
    assert lab.counts().tolist() == [lab.true()] * 3


def test_a_later_edit_or_answer_voids_the_signature(tmp_path):
    lab = Lab(tmp_path, "abc", images=4)
    with pytest.raises(SpecksError, match="a cannot be signed yet"):
        SpotCheck.open(lab.results.folder).sign("a", "Kim")
    check = lab.check(40)
    for name in "abc":
        check.sign(name, "Kim")
    lab.edit(lab.fields[0], only_false=True)
    crop = next(one for one in check.questions("b") if one.kind == "crop")
    crop.answer("rare")
    report = lab.report(pixel_size=2, labels=LabelOptions(rename=("rare=green",)))
    assert [(one.check.signed_by, one.check.voided) for one in report.results] == [(None, True)] * 2 + [("Kim", False)]


def test_a_bad_answer_is_refused_by_name_and_loses_nothing(lab):
    check = SpotCheck.open(lab.results.folder)
    setup, crop, area = (
        next(one for one in check.questions("a") if one.kind == kind) for kind in ("setup", "crop", "area")
    )
    crop.answer("green")
    for question, given, message in [
        (crop, "blue", "no class called 'blue'"),
        (crop, True, "no class called True"),
        (area, [(*area.box[:2], "Red")], "no class called 'Red'"),
        (area, [(-5, np.nan, "red")], "outside the area"),
        (area, "red", "list of"),
        (setup, "yes", "True or False"),
    ]:
        with pytest.raises(SpecksError, match=message):
            check.answer({crop.id: None, question.id: given})
    lab.fields[-1] = lab.fields[-1].with_sample(objects=Objects.of())
    lab.predict(seconds=10)
    with pytest.raises(SpecksError, match="results has changed"):
        area.answer([])
    kept = [one.given for one in SpotCheck.open(lab.results.folder).questions("a") if one.answered]
    assert kept == ["green"] or crop.image == lab.fields[-1].name


def test_the_answers_hold_under_other_groupings_classes_and_thresholds(tmp_path):
    lab = Lab(tmp_path, "ab", images=6)
    lab.check()
    usual = lab.report().results[0].rows[0]
    assert lab.report(min_score=0.95).results[0].rows[0].count == usual.count
    (tmp_path / "sheet.csv").write_text("specimen,images\nboth,a\nboth,b\n")
    both = lab.report(sheet=tmp_path / "sheet.csv", labels=LabelOptions(one_class="cell")).results[0]
    assert both.status == "ok" and both.rows[0].count_low <= sum(lab.true("")) <= both.rows[0].count_high
    red = lab.report(labels=LabelOptions(drop=("green",))).results[0].rows[0]
    assert (red.count, red.count_low, red.count_high) == (usual.count, usual.count_low, usual.count_high)


def test_time_points_give_the_corrected_mean_of_a_frame(tmp_path):
    lab = Lab(tmp_path, images=4, setup=Setup(layout="time"))
    lab.check(1000)
    assert lab.counts()[0] == pytest.approx(np.divide(lab.true(), 4))


def test_planes_of_focus_count_a_missed_object_once(tmp_path):
    lab = Lab(tmp_path, images=3, setup=Setup(layout="focus"))
    first = lab.fields[0]
    lab.fields = [replace(one.with_sample(objects=first.objects), faint=first.faint) for one in lab.fields]
    lab.truth = dict.fromkeys(lab.truth, lab.truth[first.name])
    lab.results = lab.predict()
    lab.check(1000)
    assert lab.counts()[0].tolist() == lab.truth[first.name].counts(3).tolist()


def test_the_objects_that_are_listed_and_measured_follow_the_answers(lab):
    lab.check(10_000)
    rows = table(lab.report().folder / "counted.csv")
    assert [sum(row["class"] == name for row in rows) for name in CLASSES] == lab.true()


def test_a_lesion_is_one_question_in_all_its_slices(tmp_path):
    lab = Lab(tmp_path, images=3, objects=0, volume="a")
    boxes = np.array([[10, 10, 30, 30], [100, 100, 120, 120], [150, 20, 170, 40]])
    for at, one in enumerate(lab.fields):
        found = Objects.of(boxes + np.array([0, 0, 1, 1]) * (at == 1), scores=[0.9, 0.9 if at else 0.3, 0.3])
        lab.fields[at] = replace(
            one.with_sample(objects=found[found.scores > 0.5]), faint=found[found.scores < 0.5], number=at
        )
        lab.truth[one.name] = Objects.of(boxes[1:])
    lab.results = lab.predict()
    crops = [one for one in lab.check(assay="lesion").questions("a") if one.kind == "crop"]
    report = lab.report("lesion")
    assert (len(crops), report.results[0].status, report.results[0].rows[0].text) == (3, "ok", "2 findings")
    assert [round(float(row["x_px"])) for row in table(report.folder / "findings.csv")] == [110, 160]


def test_the_reduction_test_uses_the_corrected_counts(tmp_path):
    animals = [f"{time}/{at}" for time in ("before", "after") for at in range(5)]
    lab = Lab(tmp_path, animals, images=2, objects=50, fates=(0.9, 0, 0, 0.1))
    lab.truth |= {name: Objects.of() for name in lab.truth if name.startswith("after")}
    (tmp_path / "sheet.csv").write_text("timepoint,animal\n" + "\n".join(animals).replace("/", ","))
    options = {"sheet": tmp_path / "sheet.csv", "factor": 50, "coverage": 1}
    assert lab.report("faecal", **options).reductions[0].status == "unchecked"
    lab.check(80)
    report = lab.report("faecal", **options)
    assert (report.reductions[0].reduction, report.reductions[0].verdict) == (100, "susceptible")
    assert [one.mean for one in report.flocks if one.timepoint == "after"] == [0, 0, 0]


def test_the_answers_serve_as_examples(lab):
    questions = lab.check().questions("a")
    data = load(lab.results.folder, LabelOptions(), examples=True)
    crops = [one.given for one in questions if one.kind == "crop"]
    assert sum(len(one.objects) for one in data.samples) == len(crops) - crops.count(None) > 0
    assert sum(len(one.rejected) for one in data.samples) == crops.count(None) and not data.labelled()
    assert sum(len(one.points) for one in data.samples) == sum(
        len(one.given) for one in questions if one.kind == "area"
    )


def test_a_plate_is_chosen_and_counted_by_its_corrected_colonies(tmp_path):
    lab = Lab(tmp_path, images=3, objects=60, fates=(0.3, 0.2, 0.5, 0))
    lab.truth["a/2.bmp"] = Objects.of()  # All that the model found on this plate is false.
    options = {"dilution": 100, "volume_ul": 100, "countable": "40,250", "labels": LabelOptions(one_class="colony")}
    assert "outside-range" in lab.report("plate", **options).results[0].flags
    lab.check(1000)
    (result,) = lab.report("plate", **options).results
    assert (result.status, result.rows[0].count, result.rows[0].value) == ("ok", 120, 60_000)
    assert result.rows[0].found == sum(len(one.objects) for one in lab.fields[:2])
    assert "under 40 colonies: a/2.bmp (0)" in " ".join(note.text for note in result.notes)


def test_a_sample_of_the_plates_gives_an_interval_that_holds_their_colonies(tmp_path):
    lab = Lab(tmp_path, images=4, objects=120)
    lab.check()
    options = {"dilution": 10, "volume_ul": 100, "labels": LabelOptions(one_class="colony")}
    row = lab.report("plate", **options).results[0].rows[0]
    assert row.count_low <= sum(lab.true()) <= row.count_high and row.low < row.value < row.high
    assert row.value == pytest.approx(row.count / 0.04, rel=0.05)
