import numpy as np
import pytest
from fakes import SIDE, fake_card, save, squares
from hypothesis import given
from hypothesis import strategies as st

from specks.core import geometry
from specks.images import ImageReader
from specks.inference.detection import TiledDetector
from specks.inference.runtime import OnnxNetwork
from specks.inference.tiling import tiles
from specks.model.folder import GRAPH

TILE = 256


@pytest.fixture(scope="module")
def find(square_model, tmp_path_factory):
    network, file = OnnxNetwork(square_model / GRAPH, 2, 1), tmp_path_factory.mktemp("tiles") / "image.bmp"

    def find(pixels, side=TILE, factor=1.0):
        with ImageReader().view(save(file, pixels)) as view:
            return TiledDetector(fake_card(), network, side).find(view, factor, np.array([0.6, 0.6]))

    return find


@given(st.integers(1, 3000), st.integers(1, 3000), st.floats(0.2, 2), st.integers(8, 200), st.integers(0, 99))
def test_every_object_lies_whole_in_a_tile_that_owns_it(width, height, factor, longest, seed):
    centres = np.random.default_rng(seed).random((50, 2)) * (width, height)
    boxes = geometry.clip(geometry.squares(centres, longest / factor), width, height)
    owners = np.zeros(len(boxes))
    for tile in tiles(width, height, factor, longest, 16, TILE):
        region = np.array(tile.region)
        owned = tile.owns((boxes - np.tile(region[:2], 2)) * np.tile(tile.size / geometry.extents(region), 2))
        assert (boxes[owned, :2] >= region[:2]).all() and (boxes[owned, 2:] <= region[2:]).all()
        owners += owned
    assert owners.min() >= 1


@pytest.mark.parametrize("across_corner", [False, True])
def test_an_object_moved_across_a_seam_is_always_one_whole_object(find, across_corner):
    grid = list(tiles(300, 300, 1, 20, 8, TILE))
    assert len(grid) == 4
    seam = int(grid[0].core[2])
    for x in [*range(seam - 30, seam + 10), *range(TILE - 20, TILE + 2, 3)]:
        y = x if across_corner else 40
        found = find(squares([(x, y)], (300, 300)))
        np.testing.assert_allclose(found.boxes, [[x, y, x + SIDE, y + SIDE]], atol=0.01)


@pytest.mark.parametrize("zoom", [1, 2])
def test_tiled_equals_whole(find, zoom):
    corners = [(x + y % 7, y + x % 5) for x in range(3, 480, 31) for y in range(3, 380, 29)]
    pixels = squares(corners, (510, 410), zoom=zoom)
    tiled, whole = (sorted(find(pixels, side, 1 / zoom).boxes.round(1).tolist()) for side in (TILE, 1024))
    assert len(whole) == len(corners) and tiled == whole
