"""Link the objects of successive frames into tracks, across short gaps and allowing for drift of the whole field.

Lengths are in units of an object's size, so that the rules hold at any magnification.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from specks.core import geometry

LONGEST_GAP = 25
"""The frames for which an object may go unseen and keep its track."""
REACH = 2.0
"""The farthest that an object is sought from where it was expected."""
JITTER = 0.1
"""How far the box of an object at rest strays."""
MEMORY = 20
"""The frames over which a track's place, velocity and unsteadiness are averaged."""
AT_REST = 4, 0.2
"""Drift is what at least this number, and this share, of the objects do in common."""
_NEIGHBOURS = 6
"""The objects round its home among which each is sought after a jolt."""
_UNSEEN = 15.0
"""The cost of leaving a track without an object."""
_TRACK = np.dtype(
    [("id", int), ("seen", int), ("age", int), ("variance", float), *((n, float, 2) for n in ("at", "home", "step"))]
)
"""`seen` is its last frame and `at` its place there. `home`, `step` and the `variance` of a step are running means."""


class Linker:
    """Follows the objects of one clip. It looks at no later frame, and keeps only the tracks that may go on."""

    def __init__(self, numbers: Iterator[int]) -> None:
        """`numbers` are given to new tracks in turn, and are above 0."""
        self.drift = np.zeros(2)
        """How far the whole field has moved since the first frame, in pixels."""
        self._tracks, self._numbers = np.zeros(0, _TRACK), numbers

    @property
    def open(self) -> set[int]:
        """The tracks that may still go on."""
        return set(self._tracks["id"].tolist())

    def link(self, frame: int, boxes: np.ndarray) -> np.ndarray:
        """Return the track of each of a frame's (N, 4) boxes. Frames must rise."""
        tracks = self._tracks[frame - self._tracks["seen"] <= LONGEST_GAP + 1]
        ids, old, own = np.zeros(len(boxes), int), np.zeros(0, int), np.zeros(0, int)
        if not len(boxes):
            return ids
        centres, size = geometry.centres(boxes), max(float(np.median(geometry.sizes(boxes))), 1)
        if len(tracks):
            latest = tracks[tracks["seen"] == tracks["seen"].max()]
            self.drift = self.drift + _common_shift(latest, centres - self.drift, JITTER * size)
            old, own = _match(tracks, frame, centres - self.drift, size)
        places = centres - self.drift
        tracks[old], ids[own] = _moved_on(tracks[old], frame, places[own]), tracks["id"][old]
        new = np.zeros(len(boxes) - len(own), _TRACK)
        new["seen"], new["at"], new["home"] = frame, places[ids == 0], places[ids == 0]
        new["variance"] = size**2 / 4  # Nothing is known yet of how they move.
        new["id"] = ids[ids == 0] = list(islice(self._numbers, len(new)))
        self._tracks = np.concatenate([tracks, new])
        return ids


def _common_shift(tracks: np.ndarray, places: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the least shift that takes enough tracks' homes to an object each, or else zero.

    A swimmer leaves its home behind, so only the objects at rest agree, and errors do not add up from frame to frame.
    """
    homes = tracks["home"]
    share = AT_REST[1] * (1 + 2 / (1 + tracks["age"].mean()))  # In the first frames, swimmers are still near home too.
    near = KDTree(places).query(homes, list(range(1, min(_NEIGHBOURS, len(places)) + 1)))[1]
    shifts = (places[near] - homes[:, None]).reshape(-1, 2)
    votes = KDTree(shifts).query_ball_point(shifts, tolerance, return_length=True)
    agreed = shifts[votes >= max(AT_REST[0], share * len(homes))]
    if not len(agreed):
        return np.zeros(2)
    shift = agreed[np.hypot(*agreed.T).argmin()]
    for _ in range(2):  # That one lies at the rim of those that agree.
        shift = np.median(shifts[np.hypot(*(shifts - shift).T) <= tolerance], axis=0)
    return shift


def _match(tracks: np.ndarray, frame: int, places: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the likeliest pairs, as indices of tracks and of places.

    Each track has its own variance, so one that has lain still does not take a swimmer that passes over it.
    """
    gaps, count = frame - tracks["seen"], len(tracks)
    expected = KDTree(tracks["at"] + tracks["step"] * gaps[:, None])
    pairs = expected.sparse_distance_matrix(KDTree(places), REACH * size, output_type="ndarray")
    least = (JITTER * size) ** 2
    variances = (tracks["variance"] * gaps + least)[pairs["i"]]
    # The negative log-likelihood under Student's t, whose heavy tails allow for a sudden dart.
    costs = np.log(variances / least * gaps[pairs["i"]]) + 3 * np.log1p(pairs["v"] ** 2 / (2 * variances))
    unseen = np.full(count, _UNSEEN)  # Each track has a column of its own, which stands for going unseen.
    rows, columns = np.r_[pairs["i"], np.arange(count)], np.r_[pairs["j"], len(places) + np.arange(count)]
    old, own = min_weight_full_bipartite_matching(coo_array((1 + np.r_[costs, unseen], (rows, columns))).tocsr())
    return old[own < len(places)], own[own < len(places)]


def _moved_on(tracks: np.ndarray, frame: int, places: np.ndarray) -> np.ndarray:
    """Return some tracks with their places in a new frame taken into their running means."""
    gaps = (frame - tracks["seen"])[:, None]
    errors = (places - tracks["at"]) / gaps - tracks["step"]
    tracks["age"] += 1
    weights = 1 / np.minimum(tracks["age"] + 1, MEMORY)
    tracks["variance"] += weights * ((errors**2 * gaps).mean(1) - tracks["variance"])
    tracks["step"] += weights[:, None] * errors
    tracks["home"] += weights[:, None] * (places - tracks["home"])
    tracks["seen"], tracks["at"] = frame, places
    return tracks
