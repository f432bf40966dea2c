import csv

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specks.core.dataset import Dataset, Sample
from specks.images import open_image
from specks.images.registration import close_pairs
from specks.labels.audit import duplicates, find_duplicates
from specks.labels.splits import join_groups, with_splits


def field(seed, cells=40, size=(400, 300)):
    """Round cells that all look alike, on a noisy background."""
    random = np.random.default_rng(seed)
    pixels = np.full(size[::-1], 190, np.uint8)
    for x, y in random.integers(0, size, (cells, 2)).tolist():
        cv2.circle(pixels, (x, y), 11, 140, -1)
        cv2.circle(pixels, (x, y), 11, 90, 2)
    return exposed(cv2.GaussianBlur(pixels, (0, 0), 1), random)


def exposed(pixels, random):
    return (pixels + random.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def dataset_of(paths):
    samples = []
    for path in paths:
        with open_image(path) as source:
            samples += [Sample(path.name, path, source.width, source.height, frame=n) for n in range(source.frames)]
    return Dataset(tuple(samples), ())


@pytest.fixture
def saved(tmp_path):
    def saved(pictures):
        paths = [tmp_path / f"{number}.jpg" for number in range(len(pictures))]
        for path, pixels in zip(paths, pictures, strict=True):
            cv2.imwrite(str(path), pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])
        return dataset_of(paths)

    return saved


def pairs(dataset, **options):
    return [(pair.a, pair.b) for pair in find_duplicates(dataset, **options)]


@pytest.mark.parametrize(
    ("edit", "place"),
    [
        (lambda p: p, (100, 80)),
        (lambda p: cv2.imdecode(cv2.imencode(".jpg", p, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], 0), (100, 80)),
        (lambda p: p[30:280, 50:390], (50, 50)),
        (lambda p: p[60:220, 40:240], (60, 20)),
        (lambda p: cv2.resize(p, (200, 150), interpolation=cv2.INTER_AREA), (50, 40)),
        (lambda p: cv2.resize(p, (320, 320)), (80, 85.3)),
        (lambda p: p[10:, ::-1], (300, 70)),
        (lambda p: np.rot90(p), (80, 300)),
        (lambda p: p[20:] // 2, (100, 60)),
    ],
    ids=["same", "re-saved", "cropped", "quarter", "halved", "squeezed", "mirrored", "turned", "darker"],
)
def test_a_copy_is_found_and_aligned(saved, edit, place):
    (pair,) = find_duplicates(saved([field(1), field(0), field(2), field(3), edit(field(0))]))
    assert (pair.a, pair.b) == (1, 4)
    assert pair.matrix @ (100, 80, 1) == pytest.approx(place, abs=2)


def test_copies_are_never_dealt_to_two_splits(saved):
    dataset = saved([field(n) for n in range(8)] + [field(n)[25:, 30:] for n in range(8)])
    joined = join_groups(dataset, pairs(dataset))
    for seed in range(5):
        splits = [sample.split for sample in with_splits(joined, seed, test=True).samples]
        assert splits[:8] == splits[8:]
        assert len(set(splits)) == 3


def test_many_copies_are_all_linked(saved):
    dataset = saved([field(0)[n:, n:] for n in range(0, 40, 2)] + [field(0)] * 10)
    assert {sample.group for sample in join_groups(dataset, pairs(dataset)).samples} == {"0.jpg"}


def test_fields_of_noise_alone_are_distinct(saved):
    assert pairs(saved([field(seed, 0) for seed in range(12)])) == []


@pytest.mark.parametrize("cells", [1, 3])
def test_near_empty_fields_are_distinct_but_their_copies_are_not(saved, cells):
    fields = [field(seed, cells) for seed in range(12)]
    assert pairs(saved([*fields, fields[5][12:, 20:]])) == [(5, 12)]


@pytest.mark.parametrize("specks", [4, 60])
def test_dust_and_a_field_stop_do_not_make_empty_fields_copies(saved, specks):
    random = np.random.default_rng(0)
    optics = cv2.circle(np.zeros((300, 400), np.uint8), (200, 150), 190, 190, -1)
    for x, y in random.integers(0, (400, 300), (specks, 2)).tolist():
        cv2.circle(optics, (x, y), 3, 110, -1)
    assert pairs(saved([exposed(optics, random) for _ in range(10)])) == []


def test_eyepiece_photographs_are_not_copies_because_their_discs_line_up(saved):
    random = np.random.default_rng(0)
    disc = cv2.circle(np.zeros((300, 400), np.uint8), (200, 150), 145, 1, -1)
    dirt = cv2.GaussianBlur(random.normal(0, 25, disc.shape), (0, 0), 2)
    shots = [((190 + (field(seed, 12) - 190.0) / 6 + dirt) * disc).astype(np.uint8) for seed in range(6)]
    assert pairs(saved([*shots, shots[2][10:, 20:]])) == [(2, 6)]


def test_a_second_photograph_of_a_field_is_found(saved):
    scene = cv2.GaussianBlur(field(0, 15), (0, 0), 1.5)
    shots = [exposed(np.roll(scene, 3 * n, 1), np.random.default_rng(n)) for n in range(2)]
    assert pairs(saved([*shots, field(1, 15)])) == [(0, 1)]


def test_blank_tiny_and_neighbouring_pictures_are_not_copies(saved):
    wide = field(0, 80, (720, 300))
    blanks = [np.full((300, 400), 128, np.uint8)] * 2
    assert pairs(saved([*blanks, wide[:1, :1], wide[:2], wide[:, :400], wide[:, 320:]])) == []
    assert pairs(saved(blanks)) == pairs(saved([])) == []


def test_frames_of_one_file_are_not_copies_of_each_other(tmp_path):
    cv2.imwritemulti(str(tmp_path / "stack.tif"), [field(0), field(0), field(1)])
    cv2.imwrite(str(tmp_path / "still.png"), field(1))
    assert pairs(dataset_of([tmp_path / "stack.tif", tmp_path / "still.png"])) == [(2, 3)]


def test_a_broken_image_is_named_and_the_rest_go_on(saved):
    dataset = saved([field(0), field(1), field(0)])
    broken = dataset.samples[1].path
    broken.write_bytes(broken.read_bytes()[:2000])
    notes = []
    assert pairs(dataset, unreadable=notes.append) == [(0, 2)]
    assert [(note.level, note.file) for note in notes] == [("error", "1.jpg")]


def test_thumbnails_that_were_not_held_are_read_again(saved, monkeypatch):
    monkeypatch.setattr(duplicates, "HELD_THUMBNAILS", 1)
    assert pairs(saved([field(1), field(0), field(0)[20:]])) == [(1, 2)]


@given(st.integers(0, 2**32), st.integers(0, 8))
def test_close_codes_meet_and_far_ones_do_not(seed, flips):
    random = np.random.default_rng(seed)
    bits = random.integers(0, 2, (300, 256), np.uint8)
    bits[299] = bits[7]
    bits[299, random.permutation(256)[:flips]] ^= 1
    assert close_pairs(np.packbits(bits, 1), np.arange(300)).tolist() == [[7, 299]]


def test_a_code_that_recurs_does_not_pair_with_every_other():
    found = close_pairs(np.zeros((2000, 32), np.uint8), np.arange(2000))
    assert 1999 <= len(found) <= 2000 * 48


@pytest.mark.slow
def test_the_twins_of_hushem(shared_data):
    dataset = dataset_of(sorted(shared_data.glob("hushem/*/*.BMP")))
    found = [[dataset.samples[index].path.stem[-3:] for index in pair] for pair in pairs(dataset)]
    assert found == [["032", "033"], ["031", "032"], ["042", "043"]]


@pytest.mark.slow
def test_only_the_true_copies_of_yeast(shared_data):
    found = find_duplicates(dataset_of(sorted(shared_data.glob("yeast/*/*.jpg"))))
    assert [round(pair.similarity, 2) for pair in found] == [1] * 7


@pytest.mark.slow
def test_the_repeated_frames_of_busi(shared_data):
    dataset = dataset_of(sorted(shared_data.glob("busi/*/*.jpg")))
    found = {frozenset(dataset.samples[index].name for index in pair) for pair in pairs(dataset)}
    rows = csv.DictReader((shared_data / "busi/duplicates.csv").read_text().splitlines())
    listed = {frozenset(row[side].split("/")[1] for side in ("image_a", "image_b")): row["kind"] for row in rows}
    assert sum(listed.get(pair) == "same_frame" for pair in found) >= 0.9 * 204
    assert len(found - set(listed)) <= 3
