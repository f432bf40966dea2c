import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

import specks
from specks.core.dataset import Dataset, Sample
from specks.core.objects import Objects
from specks.labels import load
from specks.labels.writing import WRITERS, write_dataset

CLASSES = ("=1+1", 'red, "cell"; <b>', "细胞", "no")
NAMES = ("a.jpg", "sub/a.jpg", "=b é.jpg", "train.jpg", "classes.png")

boxes = st.builds(
    lambda x, y, width, height: [x, y, x + width, y + height],
    *[st.integers(0, 4000).map(lambda value: value / 100)] * 2,
    *[st.floats(4, 35).map(lambda value: round(value, 3))] * 2,
)
objects = st.tuples(boxes, st.integers(0, 3), st.sampled_from([1, 0.25]), st.booleans(), st.integers(-1, 2))
contents = st.fixed_dictionaries(
    {
        "objects": st.none() | st.lists(objects, max_size=4),
        "ignore": st.lists(boxes, max_size=2),
        "points": st.lists(st.tuples(st.integers(0, 70), st.integers(0, 70)), max_size=2),
        "split": st.sampled_from([None, "train", "val", "test"]),
        "group": st.sampled_from([None, "-p", "q"]),
        "pixel_size": st.sampled_from([None, 0.25, 703.125]),
        "orientation": st.sampled_from([1, 6]),
    }
)


def build(lab, name, objects, ignore, points, orientation, **facts):
    lab.images(name, orientation=orientation)
    sample = Sample(name, lab.root / name, *((100, 80) if orientation == 1 else (80, 100)), labelled=False, **facts)
    if objects is None:
        return sample
    corners, classes, scores, outlined, groups = zip(*objects, strict=True) if objects else [()] * 5
    triangles = [np.array([[a, b], [c, b], [a, d]]) for a, b, c, d in corners]
    outlines = [[ring] * has for ring, has in zip(triangles, outlined, strict=True)]
    return replace(
        sample,
        labelled=True,
        objects=Objects.of(corners, classes, scores, outlines, groups),
        ignore=np.reshape(ignore, (-1, 4)),
        points=np.reshape(points, (-1, 2)),
        point_classes=("dot",) * len(points),
    )


@pytest.mark.parametrize("target", [name for name in WRITERS if name != "masks"])  # Masks round to pixels.
@settings(max_examples=12)
@given(st.lists(contents, min_size=1, max_size=5).filter(lambda items: any(item["objects"] for item in items)))
def test_round_trip(new_lab, target, items):
    lab = new_lab()
    before = Dataset(tuple(build(lab, name, **item) for name, item in zip(NAMES, items, strict=False)), CLASSES)
    for index, sample in enumerate(before.samples):
        with sample.path.open("ab") as file:
            file.write(bytes([index]))
    write_dataset(before, target, lab.root.parent / "out")
    after = load(lab.root.parent / "out")
    assert (after.classes, after.notes, len(after.samples)) == (CLASSES, (), len(items))
    holds = WRITERS[target].holds
    for new in after.samples:
        old = before.samples[new.path.read_bytes()[-1]]
        for field in ("labelled", "split", "group", "pixel_size", "point_classes"):
            assert getattr(new, field) == getattr(old, field)
        for field in ("boxes", "classes", "scores", *["groups"] * ("parts" in holds)):
            np.testing.assert_allclose(getattr(new.objects, field), getattr(old.objects, field), atol=1e-3)
        np.testing.assert_allclose(new.ignore, old.ignore, atol=1e-3)
        np.testing.assert_allclose(new.points, old.points, atol=1e-3)
        if "outlines" in holds:
            areas = [[sum(shapely.Polygon(r).area for r in o) for o in s.objects.outlines] for s in (new, old)]
            np.testing.assert_allclose(*areas, atol=0.01)


@pytest.fixture
def masked(lab):
    lab.images("images/a.jpg")
    lab.mask("masks/a.png", (10, 10, 20, 20), (20, 20, 30, 30))
    return lab.root


def test_command_says_what_was_lost_and_never_replaces_unasked(masked, run, tmp_path):
    command = ("convert", masked, "--to", "voc", "--out", tmp_path / "out", "--one-class", "egg")
    code, out, err = run(*command)
    assert (code, load(tmp_path / "out").classes) == (0, ("egg",))
    assert "1 objects" in out
    assert "no outlines" in err
    assert "--overwrite" in run(*command)[2]
    assert run(*command, "--overwrite")[0] == 0
    assert "holds the input" in run("convert", masked, "--to", "voc", "--out", masked, "--overwrite")[2]


def test_broken_file_gives_a_failing_exit_code(masked, lab, run, tmp_path):
    lab.text("images/b.jpg", "broken")
    code, _, err = run("convert", masked, "--to", "csv", "--out", tmp_path / "out")
    assert code == 1
    assert "images/b.jpg" in err


def test_output_inside_the_data_is_not_read_as_more_data(masked):
    specks.convert(masked, "yolo", masked / "yolo")
    assert [sample.name for sample in load(masked).samples] == ["images/a.jpg"]


def test_pycocotools_reads_coco(masked, tmp_path):
    specks.convert(masked, "coco", tmp_path / "out")
    coco = COCO(tmp_path / "out/annotations/instances.json")
    assert coco.annToMask(coco.anns[1]).sum() == coco.anns[1]["area"] == 200


def test_geojson_rings_are_closed_and_simple(masked, tmp_path):
    specks.convert(masked, "geojson", tmp_path / "out")
    (feature,) = json.loads((tmp_path / "out/annotations/a.geojson").read_text())["features"]
    shape = shapely.geometry.shape(feature["geometry"])
    assert (shape.is_valid, shape.area) == (True, 200)
    assert feature["properties"]["classification"].keys() == {"name", "color"}


def test_frames_survive_or_are_refused(lab, tmp_path):
    lab.text("boxes.csv", "image,frame,x,y,w,h\na.tif,1,0,0,10,10")
    tifffile.imwrite(lab.root / "a.tif", np.zeros((2, 20, 20), np.uint8), photometric="minisblack")
    for target in ("csv", "coco"):
        specks.convert(lab.root, target, tmp_path / target)
        assert [(s.frame, len(s.objects)) for s in load(tmp_path / target).labelled()] == [(1, 1)]
    with pytest.raises(specks.SpecksError, match="frames"):
        specks.convert(lab.root, "yolo", tmp_path / "yolo")
    assert not (tmp_path / "yolo").exists()


def test_folds_keep_copies_together_and_can_be_chosen(lab, run, tmp_path):
    for number in range(12):
        lab.text(f"{number}.txt", "0 0.5 0.5 0.2 0.2")
        lab.picture(f"{number}.png", np.random.default_rng(number // 2).integers(0, 256, (80, 100), np.uint8))
    assert run("convert", lab.root, "--to", "yolo", "--out", tmp_path / "out", "--folds", 3)[0] == 0
    tested = []
    for fold in (1, 2, 3):
        dataset = load(tmp_path / "out", specks.LabelOptions(split_column=f"fold={fold}"))
        numbers = [int(sample.path.stem) for sample in dataset.labelled("test")]
        assert (len(numbers), len({number // 2 for number in numbers})) == (4, 2)
        tested += numbers
    assert sorted(tested) == list(range(12))
