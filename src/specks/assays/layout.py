"""Settle how each specimen's images relate: as it was stated, as their files say, or else by registration."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from specks.assays.overlaps import Match, Matcher
from specks.assays.specimens import MATERIAL, Layout, Specimen
from specks.assays.tally import union_share
from specks.core.layouts import LayoutName
from specks.images import ImageReader, Position
from specks.images.registration import Features, shift
from specks.labels.names import listed
from specks.results.fields import Field

Fields = Mapping[int, Field]
"""Some of a specimen's fields, by their index in it."""


class _Places:
    """Sets of fields that overlap. A set maps the index of each to the matrix that takes it to common coordinates."""

    def __init__(self, indices: Iterable[int]) -> None:
        self.of = {at: {at: np.eye(3)} for at in indices}

    def apart(self, a: int, b: int) -> bool:
        return self.of[a] is not self.of[b]

    def join(self, a: int, b: int, matrix: np.ndarray) -> None:
        """Join the sets of two fields. `matrix` takes the coordinates of `a` to those of `b`."""
        if len(self.of[a]) > len(self.of[b]):
            a, b, matrix = b, a, np.linalg.inv(matrix)
        if self.apart(a, b):
            change = self.of[b][b] @ matrix @ np.linalg.inv(self.of[a][a])
            for at, placed in self.of[a].items():
                self.of[at] = self.of[b]
                self.of[b][at] = change @ placed

    def stack(self, keys: Mapping[int, Hashable]) -> None:
        """Lay the fields that have the same key on top of each other."""
        first: dict[Hashable, int] = {}
        for at, key in keys.items():
            self.join(at, first.setdefault(key, at), np.eye(3))

    def sets(self, least: int = 1) -> tuple[dict[int, np.ndarray], ...]:
        """Return the sets that have at least so many fields."""
        distinct = {id(one): one for one in self.of.values() if len(one) >= least}
        return tuple(dict(sorted(one.items())) for one in distinct.values())


def find_layout(specimen: Specimen, reader: ImageReader) -> tuple[Layout, dict[int, Features]]:
    """Return a specimen's layout, and the features of those of its fields that were registered."""
    if specimen.stated_layout == "fields":
        return Layout(source="stated"), {}
    fields = {at: one for at, one in enumerate(specimen.fields) if not one.failure and one.examined_px2}
    crops = {at: fields.pop(at) for at, one in list(fields.items()) if one.is_crop}
    layout, features = _layout_of(fields, specimen.stated_layout, reader)
    alike, of_crops = _layout_of(crops, None, reader)  # Crops have no layout, and are compared only to find repeats.
    repeated = tuple(tuple(own) for own in (*alike.overlapping, alike.weights) if own)
    return replace(layout, unseen=layout.unseen + alike.unseen, repeated_crops=repeated), features | of_crops


def _layout_of(fields: Fields, stated: LayoutName | None, reader: ImageReader) -> tuple[Layout, dict[int, Features]]:
    piles = _piles(fields)
    if stated in ("focus", "time") and len({(piles[at], fields[at].size) for at in fields}) > len({*piles.values()}):
        return Layout((stated,), "stated", failure="they differ in size"), {}
    # Fields are compared only with those of the same time, and each time point counts for its share of a scene.
    times = _times(fields, stated, piles)
    lengths = Counter(scene for scene, _ in set(times.values()))
    weights = {at: 1 / lengths[scene] for at, (scene, _) in times.items() if lengths[scene] > 1}
    moments: dict[int, dict[int, Field]] = defaultdict(dict)
    for at, (_, time) in times.items():
        moments[time][at] = fields[at]
    parts, features = [Layout(("time",), "file", weights=weights)] if weights else [], dict[int, Features]()
    for own in moments.values():
        matcher = Matcher({at: one for at, one in own.items() if one.thumbnail_jpeg}, reader)
        if len(own) > 1 or not features:
            features |= matcher.features(any_size=stated == "tiles")
        parts += [_arrange(own, stated, piles, matcher, features)] if len(own) > 1 else []
    if stated:
        return replace(_together(parts), kinds=(stated,), source="stated"), features
    lost = (one.name for one in fields.values() if not (one.thumbnail_jpeg or one.sample.path.exists()))
    return replace(_together(parts), unseen=tuple(lost) if len(fields) > 1 else ()), features


def _position(field: Field) -> Position:
    return field.position or Position(field.sample.frame)


def _scene(field: Field) -> Hashable:
    return field.sample.path, _position(field).scene


def _piles(fields: Fields) -> dict[int, Hashable]:
    """Return a key for each field that those share which a stated `focus` or `time` takes for one place.

    They are the frames of a scene, or the pages of a file that has no axes, or else all the single images.
    """
    pages, frames = Counter(one.sample.path for one in fields.values()), Counter(map(_scene, fields.values()))
    return {
        at: _scene(one) if frames[_scene(one)] > 1 else one.sample.path if pages[one.sample.path] > 1 else None
        for at, one in fields.items()
    }


def _times(fields: Fields, stated: LayoutName | None, piles: Mapping[int, Hashable]) -> dict[int, tuple[Hashable, int]]:
    """Return each field's scene and time point. A stated layout renames a file's axis where it has no other."""
    positions = [_position(one) for one in fields.values()]
    if stated == "time" and not any(one.time for one in positions):
        seen = defaultdict[Hashable, dict[int, int]](dict)
        return {at: (pile, seen[pile].setdefault(at, len(seen[pile]))) for at, pile in piles.items()}
    renamed = (stated == "focus" and not any(one.z for one in positions)) or (
        stated == "tiles" and len(set(map(_scene, fields.values()))) == 1
    )
    return {at: (_scene(one), 0 if renamed else _position(one).time) for at, one in fields.items()}


def _together(parts: Sequence[Layout]) -> Layout:
    """Join the layouts of several sets of fields."""
    weights: dict[int, float] = {}
    for at, weight in (item for one in parts for item in one.weights.items()):
        weights[at] = weights.get(at, 1) * weight
    return Layout(
        tuple(dict.fromkeys(kind for one in parts for kind in one.kinds)),
        "file" if {one.source for one in parts if one.kinds or one.source == "file"} == {"file"} else "inferred",
        tuple(own for one in parts for own in one.overlapping),
        weights,
        _together([one.other or one for one in parts]) if any(one.other for one in parts) else None,
        next((one.failure for one in parts if one.failure), ""),
    )


def _arrange(
    fields: Fields,
    stated: LayoutName | None,
    piles: Mapping[int, Hashable],
    matcher: Matcher,
    features: Mapping[int, Features],
) -> Layout:
    """Find which of the fields of one time overlap."""
    places, staged = _Places(fields), defaultdict[Hashable, dict[int, np.ndarray]](dict)
    places.stack({at: (one.sha256, one.sample.frame) for at, one in fields.items() if one.sha256})
    for at, one in fields.items():
        if one.stage and one.sample.pixel_size:
            staged[one.sample.path][at] = np.divide(one.stage, one.sample.pixel_size)
    # Scenes that all claim one position were never given any.
    stages = [own for own in staged.values() if len({tuple(corner) for corner in own.values()}) > 1]
    for own in stages:
        signs = matcher.stage_directions(own)
        for at, corner in own.items():
            places.join(at, min(own), shift(signs * (corner - own[min(own)])))
    matches = _register(places, matcher, features, stated == "tiles")
    by_look, unrelated = _read(places, fields, matches), not places.sets(2)
    if stated == "tiles":
        loose = [fields[at].label for own in sorted(places.sets(), key=len)[:-1] for at in own]
        return Layout(overlapping=places.sets(2), failure=f"{listed(loose)} could not be placed" if loose else "")
    planes = {at: piles[at] if stated == "focus" else _scene(one) for at, one in fields.items()}
    if len(set(planes.values())) < len(fields):
        places.stack(planes)
        # Programs call any pile of pages a stack of planes, so their looks must not speak against it.
        doubted = not stated and fields.keys() <= features.keys() and (by_look.weights or unrelated)
        return Layout(("focus",), "file", places.sets(2), other=by_look if doubted else None)
    if stages:
        return replace(by_look, source="file")
    # Where all objects move, a clip looks like separate fields with the same dirt in the optics.
    apart = len(places.sets())
    for match in matches:
        places.join(match.a, match.b, match.matrix)
    if apart > len(places.sets()) == 1:
        return replace(by_look, other=Layout(("time",), weights=dict.fromkeys(fields, 1 / len(fields))))
    return by_look


def _register(places: _Places, matcher: Matcher, features: Mapping[int, Features], tiles: bool) -> list[Match]:
    """Join the fields that show one place. Return their matches, and those of fields that only may show one."""
    kept, weak = [], []
    for match in matcher.matches(features, places.apart, thin=tiles):
        if match.verdict == "same":
            places.join(match.a, match.b, match.matrix)
        if match.verdict != "other":
            kept.append(match)
        elif tiles and match.may_be_tiles:
            weak.append(match)
    for match in sorted(weak, key=lambda one: -one.coherence):
        places.join(match.a, match.b, match.matrix)
    # What moves slowly has stayed between any frame and the next, so the ends of a series are compared too.
    for own in places.sets(3):
        seen = [at for at in own if at in features]
        for last in {*seen[len(seen) // 2 :][:1], *seen[-1:]}:
            kept.append(matcher.compare_placed(seen[0], last, np.linalg.inv(own[last]) @ own[seen[0]]))
    return kept


def _read(places: _Places, fields: Fields, matches: Sequence[Match]) -> Layout:
    """Take each set of overlapping fields for time points if its objects move, and else for tiles or repeats."""
    within, parts = defaultdict(list), []
    for match in matches:
        within[id(places.of[match.a]), id(places.of[match.b])].append(match)
    for own in places.sets(2):
        seen, members = within[(id(places.of[min(own)]),) * 2], [fields[at] for at in own]
        share = union_share(members, list(own.values()))
        coincide = share * len(own) < 1 + 2 * MATERIAL
        layout = Layout(("focus" if coincide else "tiles",), overlapping=(own,))
        if sum(match.moved for match in seen) > MATERIAL * share * sum(len(one.objects) for one in members):
            other = layout if any(match.refocused for match in seen) else None
            layout = Layout(("time",), weights=dict.fromkeys(own, 1 / len(own) if coincide else share), other=other)
        parts += [layout] if share < 0.999 else []  # A stage's positions may lie far apart.
    return _together(parts)
