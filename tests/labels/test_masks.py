import cv2
import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage

from specks.labels.formats.mask_pixels import read_planes

A, B, C = (10, 10, 30, 30), (50, 40, 80, 70), (30, 10, 45, 30)
TWO = [("object", *A), ("object", *B)]


def drawn():
    pixels = np.zeros((80, 100), np.uint8)
    pixels[10:30, 10:30] = pixels[40:70, 50:80] = 1
    return pixels


def palette(pixels, colours):
    image = Image.fromarray(pixels).convert("P")
    image.putpalette(colours)
    return image


SAVED = {
    "ones.png": drawn,
    "bits.png": lambda: drawn() > 0,
    "deep.png": lambda: drawn().astype(np.uint16) * 65535,
    "float.tif": lambda: drawn().astype(np.float32),
    "palette.tif": lambda: palette(drawn(), [0, 0, 0, 255, 0, 0]),
    "black_second.png": lambda: palette(1 - drawn(), [255, 0, 0, 0, 0, 0]),
    "red.png": lambda: drawn()[..., None] * np.uint8([255, 0, 0]),
    "opaque.png": lambda: drawn()[..., None] * np.uint8([255, 0, 0, 0]) + np.uint8([0, 0, 0, 255]),
    "alpha.png": lambda: drawn()[..., None] * np.uint8([0, 0, 0, 255]),
    "inverted.png": lambda: 255 - drawn() * 255,
    "blurred.png": lambda: cv2.GaussianBlur(drawn() * 255, (5, 5), 1),
    "lossy.jpg": lambda: drawn() * 255,
}


@pytest.mark.parametrize("name", SAVED)
def test_masks_however_saved(lab, name):
    image = f"images/{name.split('.')[0]}.jpg"
    lab.images(image)
    lab.picture(f"masks/{name}", SAVED[name]())
    assert lab.found() == {image: TWO}


def test_specks_go_and_several_masks_join(lab):
    lab.images("a (1).jpg", "a (2).jpg", "a (3).jpg")
    lab.mask("a (1)_mask.png", A, (90, 5, 92, 7))
    lab.mask("a (1)_mask_1.png", B)
    lab.mask("a (2)_mask.png", (3, 3, 4, 4))
    lab.mask("a (9)_mask.png", A)
    assert lab.found() == {"a (1).jpg": TWO, "a (2).jpg": [], "a (3).jpg": None}
    assert len(lab.notes("stray-specks")) == 2
    assert "a (9)_mask.png" in lab.notes("missing-image")[0]


def test_tiny_regions_stay_where_the_class_is_small(lab):
    lab.images("images/a.jpg")
    lab.mask("masks/a.png", *[(12 * side, 5, 13 * side, 5 + side) for side in range(1, 7)])
    assert len(lab.found()["images/a.jpg"]) == 6


@pytest.mark.parametrize("layout", ["gt/{name}/a.png", "a_{name}.png", "masks/1. Kind {name}/a_{name}.tif"])
def test_a_mask_for_each_class(lab, layout):
    lab.images("a.jpg")
    lab.mask(layout.format(name="MA"), A)
    lab.mask(layout.format(name="EX"), B)
    assert lab.found() == {"a.jpg": [("EX", *B), ("MA", *A)]}


@pytest.mark.parametrize(
    ("image", "mask"),
    [("a.jpg", "a.png"), ("1_image.png", "1_mask.png"), ("7.png", "mask_7.png"), ("k/images/k.png", "k/masks/x.png")],
)
def test_mask_names(lab, image, mask):
    lab.images(image)
    lab.mask(mask, A, B)
    assert lab.found() == {image: TWO}


def test_instance_numbers_part_touching_objects(lab):
    lab.images("images/a.jpg")
    lab.mask("masks/a.png", (*A, 1), (*C, 2), (*B, 3), dtype=np.uint16)
    assert lab.found() == {"images/a.jpg": [("object", *A), ("object", *C), ("object", *B)]}
    assert lab.load(mask_values="classes").classes == ("1", "2", "3")


def test_values_that_recur_are_classes(lab):
    lab.images("images/a.jpg")
    lab.mask("masks/a.png", (*A, 1), (*C, 2), (*B, 1))
    assert lab.found() == {"images/a.jpg": [("1", *A), ("1", *B), ("2", *C)]}


def test_stack_with_a_stack_of_masks(lab):
    lab.root.mkdir()
    noise = np.random.default_rng(0).integers(0, 255, (2, 80, 100), np.uint8)
    tifffile.imwrite(lab.root / "a.tif", noise, photometric="minisblack")
    tifffile.imwrite(lab.root / "a_mask.tif", np.stack([0 * drawn(), drawn()]), photometric="minisblack")
    first, second = lab.load().samples
    assert (first.labelled, lab.objects(first), lab.objects(second)) == (True, [], TWO)
    assert first.group == second.group is not None
    assert lab.found(plane=1) == {"a.tif": TWO}


def test_broken_mask_is_no_negative(lab):
    lab.images("a.jpg")
    lab.mask("a_mask.png", A)
    lab.text("a_mask_1.png", "broken")
    assert lab.found() == {"a.jpg": None}


def test_class_folders_with_equal_names_are_not_masks_of_each_other(lab):
    lab.images("train/round/1.bmp", "train/oval/1.bmp", "test/oval/1.bmp")
    saturated = np.random.default_rng(0).integers(0, 200, (80, 100, 3), np.uint8) | np.uint8([0, 0, 255])
    lab.picture("train/blue/1.bmp", saturated)
    dataset = lab.load(rename=("blue=oval",))
    assert sorted((s.split, s.tag) for s in dataset.labelled()) == [
        ("test", "oval"),
        ("train", "oval"),
        ("train", "oval"),
        ("train", "round"),
    ]
    assert (dataset.classes, dataset.formats) == (("oval", "round"), ("folders",))


def test_folders_name_the_class_of_masks_only_where_files_repeat_them(lab):
    for name in ("a/benign/benign 1", "a/malignant/malignant 1", "b/monday/1", "b/friday/1"):
        lab.images(f"{name}.jpg")
        lab.mask(f"{name}_mask.png", A)
    assert lab.load("a").classes == ("benign", "malignant")
    assert lab.load("b").classes == ("object",)


@given(arrays(bool, (9, 11)))
def test_pieces_are_the_connected_regions_and_outlines_follow_their_edges(new_lab, pixels):
    lab, pixels = new_lab(), np.pad(pixels, 1)
    lab.picture("m.png", pixels)
    pieces = read_planes(lab.root / "m.png")[0].components
    numbers, _ = ndimage.label(pixels, np.ones((3, 3)))
    expected = [
        ((x.start, y.start, x.stop, y.stop), (numbers == index).sum())
        for index, (y, x) in enumerate(ndimage.find_objects(numbers), 1)
    ]
    assert sorted((piece.box, shapely.Polygon(piece.outline).area) for piece in pieces) == sorted(expected)


@pytest.mark.parametrize("values", [(1, 2, 4, 5), (1, 2, 5, 9, 10, 14), (3, 7, 12), (301, 304, 310, 322)])
def test_instance_numbers_may_have_gaps(lab, values):
    lab.images("a.jpg")
    lab.mask("a_masks.png", *[(15 * at, 10, 15 * at + 15, 30, n) for at, n in enumerate(values)], dtype=np.uint16)
    assert (lab.load().classes, len(lab.samples["a.jpg"].objects)) == (("object",), len(values))


@pytest.mark.parametrize("values", [(85, 170, 255), (128, 255), (12, 15)])
def test_shades_and_a_few_codes_are_classes(lab, values):
    lab.images("a.jpg")
    lab.mask("a_masks.png", *[(15 * at, 10, 15 * at + 15, 30, n) for at, n in enumerate(values)])
    assert lab.load().classes == tuple(map(str, values))


def test_a_void_rim_is_no_object_and_a_solid_void_is_ignored(lab):
    lab.images("a.jpg")
    lab.mask("a_mask.png", (8, 8, 32, 32), (*A, 1), (48, 38, 82, 72), (*B, 1), (60, 5, 90, 25))
    assert lab.found() == {"a.jpg": TWO}
    assert lab.samples["a.jpg"].ignore.tolist() == [[60, 5, 90, 25]]


def test_touching_cells_are_parted_or_ignored(lab):
    pixels = np.zeros((120, 200), np.uint8)
    for centre in [*((15 + 30 * n, 15) for n in range(6)), (30, 60), (47, 60), (39, 75)]:
        cv2.circle(pixels, centre, 9, 255, -1)
    pixels[50:110, 120:126] = pixels[104:110, 120:190] = 255
    lab.images("a.jpg", size=(200, 120))
    lab.picture("a_mask.png", pixels)
    (sample,) = lab.load().samples
    assert (len(sample.objects), sample.ignore.tolist()) == (9, [[120, 50, 190, 110]])
    assert np.allclose(sample.objects.boxes[:, 2:] - sample.objects.boxes[:, :2], 19, atol=2)
    assert "1 were parted, and 1 could not be" in lab.notes("touching-cells")[0]


def test_masks_of_dots_are_points(lab):
    lab.images("a.jpg")
    lab.mask("a_mask.png", (5, 6, 6, 7), (20, 30, 21, 31))
    assert (lab.load().is_points, lab.dataset.classes) == (True, ("object",))
    assert sorted(lab.samples["a.jpg"].points.tolist()) == [[5.5, 6.5], [20.5, 30.5]]


def test_a_mask_that_fits_two_images_makes_neither_a_negative(lab):
    lab.images("images/p1/a.jpg", "images/p2/a.jpg", "images/p1/b.jpg")
    for name in "ab":
        lab.mask(f"masks/{name}.png", (10, 10, 30, 30))
    found = lab.found(missing_labels="negative")
    assert lab.notes("ambiguous-image") and found["images/p1/a.jpg"] is found["images/p2/a.jpg"] is None
