import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import tifffile
from fakes import fake_model, save, squares
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from slides import field, labelled, table

import specks
from specks import LabelOptions, SpecksError, simulate
from specks.assays.analysis import AssayOptions, assess_source
from specks.assays.quantities import Quantities
from specks.assays.sources import AssayInput, read_counts
from specks.core.objects import Objects
from specks.core.stored import write_stored
from specks.images import ImageReader
from specks.labels.edits.digests import digest
from specks.labels.edits.records import ImageState, Item
from specks.labels.edits.store import Store
from specks.metrics.thresholds import Threshold
from specks.results.fields import Field
from specks.results.tables import Tables


@pytest.fixture
def flock(tmp_path):
    return labelled(tmp_path / "flock", {"ewe1/a.png": 20, "ewe1/b.png": 7, "ewe2/a.png": 0})


@pytest.fixture(scope="module")
def predicted(tmp_path_factory):
    """Two specimens, predicted below the stored threshold. One square in each image is faint, and scores 0.45."""
    folder = tmp_path_factory.mktemp("predicted")
    for name, corners in {"a/1.png": [(20, 20), (60, 70)], "a/2.png": [(100, 30)], "b/1.png": []}.items():
        save(folder / "images" / name, squares(corners) + squares([(120, 80 + len(corners))], colour=(128, 0, 0)))
    model = fake_model(folder / "model")
    card = json.loads((model / "model.json").read_text())
    card["thresholds"]["red"] = vars(Threshold(0.6, False, 20, 0.25, None))
    (model / "model.json").write_text(json.dumps(card))
    return specks.predict(model, folder / "images", folder / "results", min_score=0.42)


def red(report):
    return [result.rows[0].count for result in report.results]


def test_labels_to_a_result_with_no_torch(flock, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from specks.cli import main; main()"
    command = ["report", flock, "--assay", "faecal", "--factor", "50", "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True, check=True)
    assert "1,350 per gram (890 to 1,964)" in done.stdout and "Assumes that the images cover" in done.stderr
    first, second = table(tmp_path / "out/specimens.csv")
    assert ",".join(first).startswith("specimen,class,count,value,low,high,unit,status,flags")
    assert list(first.values())[:4] == ["ewe1", "oocyst", "27", "1350"] and first["flags"] == "coverage-assumed"
    assert (round(float(first["low"])), round(float(first["high"])), round(float(second["high"]))) == (890, 1964, 184)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    for expected in ("none seen, up to 184", "Over the flock", "--factor 50", specks.__version__, "all 27 counted"):
        assert expected in page
    assert len(table(tmp_path / "out/counted.csv")) == 27


def test_a_sheet_gives_quantities_and_agreement_and_its_text_stays_text(flock, tmp_path, run):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("specimen,folder,chamber,factor,manual_count\n=1+1,ewe1,mcmaster,,30\n<b>x</b>,ewe2,,25,1\n")
    code, output, _ = run("report", flock, "--assay", "faecal", "--sheet", sheet, "--out", tmp_path / "out")
    assert code == 0 and "bias -2.00, limits of agreement -4.77 to +0.77" in output
    rows = table(tmp_path / "out/specimens.csv")
    assert [(row["specimen"], row["value"]) for row in rows] == [("'=1+1", "1350"), ("<b>x</b>", "0")]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<b>x</b>" not in page and "&lt;b&gt;x" in page and "Bland-Altman" in page


@pytest.mark.parametrize("fault", ["unlabelled", "unreadable"])
def test_an_image_with_no_count_makes_its_specimen_incomplete(fault, flock, tmp_path, run):
    if fault == "unlabelled":
        (flock / "ewe1/b.txt").unlink()
    else:
        (flock / "ewe1/b.png").write_bytes(b"")
    code, _, messages = run(
        "report", flock, "--assay", "faecal", "--factor", 50, "--coverage", 1, "--out", tmp_path / "out"
    )
    first, second = table(tmp_path / "out/specimens.csv")
    assert code == 1 and "ewe1/b.png" in messages
    assert (first["status"], first["count"], first["value"], second["status"]) == ("incomplete", "20", "", "ok")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--assay", "faecal"], "--factor"),
        (["--assay", "faecal", "--chamber", "mcmaster", "--pixel-size", "1"], "whole grid of 200 mm2"),
        (["--assay", "urine", "--field-number", "20"], "--pixel-size"),
        (["--assay", "faecal", "--factor", "5", "--group-pattern", "^a"], "ewe1/b.png is in no specimen"),
        (["--assay", "faecal", "--factor", "5", "--min-score", "0.5"], "for a results folder"),
        (["--assay", "semen", "--sheet", "missing.csv"], "missing.csv is not a file"),
    ],
)
def test_a_refusal_writes_nothing(options, message, flock, tmp_path, run):
    code, _, messages = run("report", flock, *options, "--out", tmp_path / "out")
    assert code == 1 and message in messages and not (tmp_path / "out").exists()


def test_urine_with_merged_classes_and_bands(tmp_path):
    data = labelled(tmp_path / "urine", {"a.png": [6, 4, 1]}, ("red", "broken red", "white"))
    (tmp_path / "bands.csv").write_text("class,unit,up_to,band\nred,HPF,2,normal\nred,HPF,,raised\n")
    merged = LabelOptions(rename=("broken red=red",))
    specks.report(
        data, "urine", tmp_path / "out", pixel_size=2.5, field_number=20, bands=tmp_path / "bands.csv", labels=merged
    )
    row = table(tmp_path / "out/specimens.csv")[0]
    assert (row["specimen"], row["class"], row["unit"], row["band"]) == ("urine", "red", "per HPF", "raised")
    assert float(row["value"]) == pytest.approx(10 * 0.19635 / 0.25, rel=1e-4)


def test_the_reduction_test_from_a_sheet(tmp_path, run):
    counts = {"before": (20, 20, 45, 45, 60, 7), "after": (6, 6, 10, 10, 16)}
    data = labelled(tmp_path / "data", {f"{t}/e{at}/a.png": n for t in counts for at, n in enumerate(counts[t])})
    lines = [f"e{at},{time},north" for time in counts for at in range(len(counts[time]))]
    (tmp_path / "sheet.csv").write_text("\n".join(["animal,timepoint,flock", *lines]))
    options = ["--assay", "faecal", "--factor", 50, "--coverage", 1, "--sheet", tmp_path / "sheet.csv"]
    code, output, _ = run("report", data, *options, "--lower-threshold", 90, "--out", tmp_path / "out")
    (row,) = table(tmp_path / "out/reduction.csv")
    assert ",".join(row).startswith("flock,class,reduction,low,high,verdict") and code == 0 and "74.7%" in output
    assert (row["flock"], row["verdict"], row["status"], row["animals"]) == ("north", "resistant", "ok", "5")
    assert float(row["low"]) < float(row["reduction"]) == pytest.approx(100 * (1 - 48 / 190))
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("under 99%", "over 90%", "both times: e5", "north, after"))


def test_a_plain_count_with_dilutions_shares_and_bands(tmp_path):
    data = labelled(tmp_path / "data", {"a.png": [95, 5], "b.png": [9, 1]}, ("clean", "infected"))
    (tmp_path / "sheet.csv").write_text("specimen,image,dilution\nmilk,a.png,1:10\nmilk,b.png,100\n")
    (tmp_path / "bands.csv").write_text("class,unit,up_to,band\ninfected,%,2,low\ninfected,%,,high\n")
    tables = {"sheet": tmp_path / "sheet.csv", "bands": tmp_path / "bands.csv"}
    (result,) = specks.report(
        data, "count", tmp_path / "out", volume_ul=100, mass_g=10, suspension_ml=100, **tables
    ).results
    rows = {row.unit: row for row in result.rows if row.name == "infected"}
    assert {unit: row.value for unit, row in rows.items()} == pytest.approx(
        {"per gram": 60 / 0.011, "per mL": 6 / 0.011, "% of objects": 600 / 110}
    )
    assert (result.status, rows["% of objects"].band) == ("ok", "high")


def test_class_folders_are_one_semen_specimen(tmp_path):
    for at, name in enumerate(["01_Normal"] + ["02_Tapered"] * 3 + ["Non-Sperm"]):
        save(tmp_path / "heads" / name / f"{at}.png", np.random.default_rng(at).integers(0, 255, (64, 64), np.uint8))
    report = specks.report(tmp_path / "heads", "semen", tmp_path / "out")
    (result,) = report.results
    assert (result.specimen.name, [row.value for row in result.rows]) == ("heads", [25, 75, None])
    assert "normal heads" in report.page.read_text(encoding="utf-8") and result.flags == ("under-200",)
    with pytest.raises(SpecksError, match="specks predict"):
        specks.report(tmp_path / "heads", "faecal", tmp_path / "other", factor=50)


def test_predictions_count_at_the_stored_thresholds_unless_told(predicted, tmp_path):
    report = specks.report(predicted.folder, "faecal", tmp_path / "stored", factor=50)
    assert red(report) == [3, 0] and [r.rows[0].expected_false for r in report.results] == pytest.approx([0.5, 0])
    page = report.page.read_text(encoding="utf-8")
    assert "model (squares" in page and "red 0.6, green 0.6: stored in the model" in page
    assert red(specks.report(predicted, "faecal", tmp_path / "low", factor=50, min_score=0.42)) == [5, 1]
    with pytest.raises(SpecksError, match=r"only objects that score 0\.42"):
        specks.report(predicted, "faecal", tmp_path / "lower", factor=50, min_score=0.1)


def rewritten(results, folder, fields, **changes):
    """The results of the same run, had it found these fields."""
    folder.mkdir()
    card = changes.get("model", results.run.model)
    with Tables(folder, card.classes) as tables:
        for one in fields:
            tables.add(one)
    counts = dict(zip(card.classes, tables.counts.tolist(), strict=True))
    changes |= {"checksums": tables.checksums, "counts": counts, "images": len(fields)}
    write_stored(folder / "run.json", results.run.model_copy(update=changes))
    return folder


def test_flags_and_failures_of_a_run_reach_the_report(predicted, tmp_path):
    *usual, last = predicted.fields()
    fields = [*usual, replace(last, flags=("blank",)), Field.failed("a/3.png", "cut short")]
    results = rewritten(predicted, tmp_path / "results", fields)
    report = specks.report(results, "faecal", tmp_path / "out", factor=50)
    assert [(r.status, r.flags[:2], r.rows[0].value) for r in report.results] == [
        ("incomplete", ("failed-image", "not-checked"), None),
        ("doubtful", ("not-checked", "blank"), None),
    ]
    assert "cut short" in report.page.read_text(encoding="utf-8")
    (results / "objects.csv").write_text("image;class\na/1.png;red\n")
    with pytest.raises(SpecksError, match=r"objects\.csv .* not as specks wrote it"):
        specks.report(results, "faecal", tmp_path / "again", factor=50)


def test_a_sperm_models_results_give_shares_sizes_and_replicates(predicted, tmp_path):
    card = predicted.run.model.with_classes(["normal", "tapered", "unclassified"])
    ring, fields = [(20, 32.5), (40, 20), (60, 32.5), (40, 45)], []
    for one, labels in zip(predicted.fields(), ([0], [1], [1, 2]), strict=True):
        count = len(labels)
        heads = Objects.of([20, 20, 60, 45] * count, labels, None, [[ring]] * count, probabilities=[[0.5, 0.5]] * count)
        fields.append(one.with_sample(objects=heads))
    folder = rewritten(predicted, tmp_path / "results", fields, model=card)
    (tmp_path / "sheet.csv").write_text("specimen,replicate,folder\nS1,A,a\nS1,B,b\n")
    report = specks.report(folder, "semen", tmp_path / "out", sheet=tmp_path / "sheet.csv", pixel_size=0.1)
    (specimen,) = json.loads((tmp_path / "out/report.json").read_text())["specimens"]
    assert [row["value"] for row in specimen["rows"]] == pytest.approx([100 / 3, 200 / 3, None])
    assert specimen["replicates"][0]["shares"] == {"A": 50, "B": 0}
    assert (specimen["sizes"][0]["length"][0], specimen["sizes"][0]["width"][0]) == pytest.approx((4, 2.5))
    assert "Chance allows" in report.page.read_text(encoding="utf-8")


def reviewed(file, image, name, size, items):
    before = ImageState(name, 0, 0, *size, digest=digest(image))
    with Store(file, create=True) as store, store.transaction():
        store.write(before, replace(before, items=tuple(items), done=True, revision=1, edited=True))
    return file


def test_a_reviews_corrections_are_counted_and_said(predicted, tmp_path, run):
    items = [
        Item("1", "red", (20, 20, 35, 35), "rejected", "model", score=0.9),
        Item("2", "red", (60, 70, 75, 85), "accepted", "model", score=0.9),
        Item("3", "red", (120, 82, 135, 97), "accepted", "model", score=0.45),
        Item("4", "red", (5, 90, 20, 105), "accepted", "person"),
    ]
    image = predicted.folder.parent / "images/a/1.png"
    edits = reviewed(tmp_path / "edits.sqlite", image, "a/1.png", (160, 120), items)
    options = ["--assay", "faecal", "--factor", 50, "--edits", edits]
    code, _, messages = run("report", predicted.folder, *options, "--out", tmp_path / "out")
    first = table(tmp_path / "out/specimens.csv")[0]
    assert (code, first["count"], first["reviewed_images"], first["expected_false"]) == (0, "4", "1", "0.25")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "reviewed 1 of 3 images" in messages and "reviewed 1 of 3 images" in page and "reviewed 1 of 2" in page


def test_a_bare_folder_reviewed_in_part(flock, tmp_path):
    for labels in flock.rglob("*.txt"):
        labels.unlink()
    drawn = [Item("1", "egg", (20, 20, 35, 35), "accepted", "person")]
    for name in ("ewe1/a.png", "ewe2/a.png"):
        reviewed(flock / ".specks/review.sqlite", flock / name, name, (200, 200), drawn)
    report = specks.report(flock, "faecal", tmp_path / "out", factor=50, coverage=1)
    assert [(r.status, r.rows[0].value) for r in report.results] == [("incomplete", None), ("ok", 50)]
    assert "reviewed 2 of 3 images" in report.page.read_text(encoding="utf-8")


def test_images_that_have_moved(square_model, tmp_path):
    save(tmp_path / "images/a.png", squares([(20, 20)]))
    results = specks.predict(square_model, tmp_path / "images", tmp_path / "results")
    (tmp_path / "images").rename(tmp_path / "moved")
    without = specks.report(results, "faecal", tmp_path / "without", factor=50)
    found = specks.report(results, "faecal", tmp_path / "found", factor=50, images=tmp_path / "moved")
    assert red(without) == red(found) == [1] and "--images" in without.warnings[-1] and not found.warnings
    assert ["image/jpeg" in one.page.read_text(encoding="utf-8") for one in (without, found)] == [False, True]


@pytest.fixture(scope="module")
def smear(tmp_path_factory):
    """Three fields of one slide, two of which overlap, and one of another slide. With their result."""
    slide = simulate.field(3, (900, 400), count=40)[0]
    fields = [slide[:300, :320], slide[60:360, 220:540], slide[90:390, 570:890], simulate.field(4, (320, 300))[0]]
    return fields, by_area(tmp_path_factory.mktemp("smear"), {f"ewe/{at}.png": fields[at] for at in range(3)})


def by_area(folder, images, move=False):
    for name, pixels in images.items():
        save(folder / "images" / name, pixels)
    results = specks.predict("simulated-oocysts", folder / "images", folder / "results")
    if move:
        (folder / "images").rename(folder / "moved")
    quantities = {"faeces_g": 4, "suspension_ml": 60, "depth_mm": 1.5, "pixel_size": 0.7}
    (result,) = (
        r for r in specks.report(results, "faecal", folder / "out", **quantities).results if r.specimen.name == "ewe"
    )
    row = result.rows[0]
    return row.count, row.value, result.area, result.factor, result.status, *result.flags


@pytest.mark.slow
@settings(max_examples=3, deadline=None)
@given(st.permutations(["a", "Z 9", "10"]), st.booleans(), st.booleans(), st.sampled_from([0, 24, 60]))
@example(["a", "Z 9", "10"], True, True, 40)
def test_a_result_does_not_depend_on_names_order_place_company_or_border(
    smear, tmp_path_factory, names, moved, company, border
):
    fields, expected = smear
    fields = [np.pad(one, ((border, border), (2 * border, border), (0, 0))) for one in fields]
    images = {f"ewe/{name}.png": one for name, one in zip(names, fields, strict=False)}
    images |= {"a ram/1.png": fields[3]} if company else {}
    assert expected[0] > 10 and expected[4:] == ("unchecked", "not-checked", "overlapping-fields")
    again = by_area(tmp_path_factory.mktemp("again"), images, moved)
    assert again[:4] == pytest.approx(expected[:4], rel=0.002) and again[4:] == expected[4:]


def test_the_planes_of_a_stack_count_once(tmp_path):
    pixels, objects = simulate.field(2, (320, 240), count=4)
    planes = [cv2.GaussianBlur(pixels, (0, 0), sigma) for sigma in (4, 1, 0.1, 1, 4)]
    tifffile.imwrite(tmp_path / "stack.tif", np.array(planes), imagej=True, metadata={"axes": "ZYXS"})
    results = specks.predict("simulated-oocysts", tmp_path / "stack.tif", tmp_path / "results")
    (result,) = specks.report(results, "faecal", tmp_path / "out", factor=50, coverage=1).results
    assert (result.rows[0].count, result.status) == (len(objects), "unchecked") and results.counts["oocyst"] > 2 * len(
        objects
    )


def test_two_patients_in_one_folder_are_two_specimens():
    scans = [field(1, name=f"{study}{at}.dcm", study=study, volume=study, number=at) for study in "ab" for at in (0, 1)]
    source = AssayInput(tuple(scans), ("nodule",), root="scans", reader=ImageReader(), run=SimpleNamespace(checksums=1))
    results, _ = assess_source(source, AssayOptions("lesion", Quantities()))
    assert [(one.specimen.name, one.rows[0].count) for one in results] == [("scans: a0.dcm", 1), ("scans: b0.dcm", 1)]


def test_a_cache_changes_no_result(predicted, tmp_path):
    source, cache = read_counts(predicted.folder, LabelOptions(), None, None), {}
    expected = [one.rows for one in specks.report(predicted, "count", tmp_path / "out").results]
    for _ in range(2):
        results, _ = assess_source(source, AssayOptions("count", Quantities()), cache=cache)
        assert [one.rows for one in results] == expected


def test_a_volume_gives_one_finding_for_a_lesions_slices(tmp_path):
    nibabel = pytest.importorskip("nibabel")
    (tmp_path / "scans").mkdir()
    nibabel.save(
        nibabel.Nifti1Image(np.zeros((40, 40, 6), np.int16), np.diag([-2, -2, 3, 1])), tmp_path / "scans/a.nii"
    )
    Image.new("L", (40, 40)).save(tmp_path / "scans/b.png")
    boxes = ["a.nii,1,12,12,16,16", "a.nii,2,10,10,18,18", "a.nii,3,12,12,16,16", "b.png,0,5,5,15,11"]
    (tmp_path / "scans/boxes.csv").write_text("\n".join(["image,frame,x_min,y_min,x_max,y_max", *boxes]))
    report = specks.report(
        tmp_path / "scans", "lesion", tmp_path / "out", by="image", labels=LabelOptions(missing_labels="negative")
    )
    assert [(r.specimen.name, r.rows[0].text) for r in report.results] == [
        ("a.nii", "1 finding"),
        ("b.png", "1 finding"),
    ]
    in_volume, flat = table(tmp_path / "out/findings.csv")
    assert [in_volume[key] for key in ("first_frame", "last_frame", "diameter_mm", "x_mm", "z_mm")] == [
        "1",
        "3",
        "16",
        "27",
        "6",
    ]
    assert [flat[key] for key in ("x_px", "y_px", "diameter_px", "diameter_mm")] == ["10", "8", "8", ""]


@pytest.mark.slow
def test_hushem_is_one_specimen_with_its_repeated_cells_named(shared_data, tmp_path):
    (result,) = specks.report(shared_data / "hushem", "semen", tmp_path / "out").results
    assert [row.count for row in result.rows] == [54, 53, 57, 52] and result.rows[0].value == 25
    assert sum(len(own) - 1 for own in result.specimen.layout.repeated_crops) >= 3
