import cv2
import numpy as np
import pytest

from specks.images.hashing import HashIndex, perceptual_hashes
from specks.model.record import Record
from specks.simulate import field


@pytest.fixture(scope="module")
def pictures():
    return [field(seed, (320, 256))[0] for seed in range(12)]


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels: cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], cv2.IMREAD_COLOR),
        lambda pixels: cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
        lambda pixels: cv2.resize(pixels, (640, 640)),
        lambda pixels: (0.7 * pixels).astype(np.uint8),
        np.fliplr,
        np.rot90,
    ],
)
def test_a_copy_is_known_and_another_field_is_not(pictures, change):
    known = HashIndex(perceptual_hashes(pictures[:6]))
    assert [np.ascontiguousarray(change(pixels)) in known for pixels in pictures] == [True] * 6 + [False] * 6


def test_sparse_fields_that_share_a_burnt_in_number_are_not_copies():
    def sparse(seed):
        pixels = np.full((480, 640, 3), 170, np.uint8)
        for x, y in np.random.default_rng(seed).integers(60, 420, (3, 2)).tolist():
            cv2.circle(pixels, (x, y), 8, (145, 145, 145), -1)
        pixels[:6], pixels[:14, :14] = 0, 255
        return pixels

    known = HashIndex(perceptual_hashes(map(sparse, range(5))))
    assert [sparse(seed) in known for seed in range(3, 8)] == [True, True, False, False, False]


def test_a_blank_picture_is_like_nothing(pictures):
    blank = np.full((200, 300, 3), 128, np.uint8)
    assert perceptual_hashes([blank]) == () and blank not in HashIndex(perceptual_hashes(pictures))


def test_a_model_has_seen_what_its_parent_saw():
    def record(**images):
        return Record(plan={}, seed=0, steps=1, seconds=1, device="cpu", precision="float32", curve=(), images=images)

    child = record(train=("b",), val=("c",), test=("d",)).after(record(train=("a", "d"), val=(), test=("e",)))
    assert child.images == {"train": ("a", "b", "d"), "val": ("c",), "test": ("d",)}
