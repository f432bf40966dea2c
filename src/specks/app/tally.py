"""Counts and usual sizes by class, kept up as pictures change so that no edit costs a pass over the folder."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from specks.labels.edits.records import ImageState, Key


@dataclass(slots=True)
class Sums:
    labels: int = 0
    proposals: int = 0
    log_width: float = 0
    log_height: float = 0

    def add(self, other: "Sums", sign: int = 1) -> None:
        self.labels += sign * other.labels
        self.proposals += sign * other.proposals
        self.log_width += sign * other.log_width
        self.log_height += sign * other.log_height

    @property
    def count(self) -> int:
        return self.labels + self.proposals

    @property
    def usual_size(self) -> tuple[float, float] | None:
        """Geometric means of width and height, which one stray large box hardly moves."""
        if not self.count:
            return None
        return round(math.exp(self.log_width / self.count), 1), round(math.exp(self.log_height / self.count), 1)


@dataclass
class ClassCounts:
    totals: dict[str, Sums] = field(default_factory=lambda: defaultdict(Sums))
    pictures: dict[Key, dict[str, Sums]] = field(default_factory=dict)

    def update(self, picture: ImageState) -> None:
        own: dict[str, Sums] = defaultdict(Sums)
        for item in picture.items:
            if item.is_counted:
                x0, y0, x1, y1 = item.box
                logs = math.log(max(x1 - x0, 1)), math.log(max(y1 - y0, 1))
                own[item.label].add(Sums(int(item.is_label), int(not item.is_label), *logs))
        for sign, classes in ((-1, self.pictures.get(picture.key, {})), (1, own)):
            for name, sums in classes.items():
                self.totals[name].add(sums, sign)
        self.pictures[picture.key] = dict(own)

    def classes(self) -> list[str]:
        return [name for name, sums in self.totals.items() if sums.count]
