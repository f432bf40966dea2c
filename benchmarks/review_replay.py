"""Replay a review of bare images, with the published labels standing in for the person.

    python benchmarks/review_replay.py ../shared/data LARGER_SETS [--seeds 3] [--sets colonies eggs] [--torch]

The person draws one box, and then does what the app asks, also after it has said that they may stop. A click, a key
and a drawn box are one action each. They see new proposals after every third. Other images score the saved model.
"""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from examples import arguments, labelled, publish_sets, scores_of
from ledger import Ledger

from specks.app.examples import ExamplesPredictor
from specks.app.gallery import gallery
from specks.app.guide import CROPS_PER_PATCH, FEWEST_PATCHES, guide
from specks.app.models import models_folder
from specks.app.originals import ReviewFolder
from specks.app.trainer import train_network
from specks.app.worker import Worker
from specks.app.workspace import Workspace
from specks.core import geometry
from specks.core.progress import SILENT
from specks.labels import LabelOptions
from specks.labels.edits.areas import is_within
from specks.labels.edits.changes import Change, Offered, Put
from specks.labels.edits.patches import as_box
from specks.labels.edits.store import Store

GOALS, AT_A_TIME = (40, 100), 3


def answered(item, state):
    return Put(item.id, item.label, item.box, state, offered=Offered(item.label, item.box))


class Person:
    """Works the app's own Python. Each method that acts is a generator, which yields after each action."""

    def __init__(self, samples, classes, folder):
        self.truth = {(f"{at:03}{one.path.suffix}", 0): one for at, one in enumerate(samples)}
        for (name, _), sample in self.truth.items():
            shutil.copyfile(sample.path, folder / name)
        store = Store(folder / ".specks/review.sqlite", create=True)
        self.workspace = Workspace(ReviewFolder(folder, LabelOptions(), follow_links=False), store)
        self.learner = ExamplesPredictor(self.workspace, models_folder(store.file) / "examples")
        self.classes, self.chosen, self.seconds, self.drawn = classes, None, [], 0

    def work(self, rng):
        key = next(key for key, sample in self.truth.items() if len(sample.objects))
        yield from self.draw(key, rng.integers(len(self.truth[key].objects)))
        while True:
            if (advice := guide(self.workspace)).step == "crops":
                yield from self.answer_crops(advice.rare)
            if (patch := self.learner.next_patch()) is None:
                return
            yield from self.make_right(patch)

    def make_right(self, patch):
        key, done = (patch.image, patch.frame), 0
        while True:
            if done % AT_A_TIME == 0:
                began = time.process_time()
                self.look(key)
                self.seconds.append(time.process_time() - began)
            items = [item for item in self.workspace.pictures[key].items if item.is_counted]
            partners, labels = self.match(key, items), self.truth[key].objects
            missed = [at for at, box in enumerate(labels.boxes) if at not in partners and is_within(box, [patch.box])]
            shown = [(i, at) for i, at in zip(items, partners, strict=True) if is_within(i.box, [patch.box])]
            shown = [(item, at) for item, at in shown if item.state == "proposed"]
            wrong = [(item, at) for item, at in shown if self.is_wrong(key, item, at)]
            if missed and (done % 2 or not wrong):
                yield from self.draw(key, missed[0])
            elif not missed and len(false := [item for item, at in wrong if at is None]) > len(shown) / 2 + 1:
                for item, at in (pair for pair in shown if pair[0] not in false):
                    yield from self.answer(key, item, at)
                self.edit(key, *(answered(item, "rejected") for item in false))  # with one key
                yield
            elif wrong:
                yield from self.answer(key, *wrong[0])
            else:
                break
            done += 1
        accepted = [answered(item, "accepted") for item, _ in shown]
        self.edit(key, *accepted, Put(patch.id, "", patch.box, kind="patch", predicted=patch.predicted))
        yield

    def answer_crops(self, name):
        for key in self.truth:
            self.look(key)
        for crop in gallery(self.workspace, "unchecked", name, 0, CROPS_PER_PATCH).crops:
            yield from self.answer((crop.image, crop.frame), crop, *self.match((crop.image, crop.frame), [crop]))

    def match(self, key, items):
        """Return the index of each item's label, or None. A label has one item at most."""
        overlaps = geometry.ious(np.reshape([item.box for item in items], (-1, 4)), self.truth[key].objects.boxes)
        partners = []
        for own in overlaps:
            partners.append(own.argmax() if own.max(initial=0) >= 0.5 and own.argmax() not in partners else None)
        return partners

    def is_wrong(self, key, item, at):
        if at is None:
            return not geometry.contains(self.truth[key].ignore, geometry.centres(np.array([item.box]))).any()
        return item.label != self.classes[self.truth[key].objects.classes[at]]

    def draw(self, key, at):
        yield from self.choose(self.classes[self.truth[key].objects.classes[at]])
        self.drawn += 1
        self.edit(key, Put(f"p{self.drawn}", self.chosen, as_box(self.truth[key].objects.boxes[at])))
        yield

    def answer(self, key, item, at):
        if at is not None:
            yield from self.choose(self.classes[self.truth[key].objects.classes[at]])
        label, state = (item.label, "rejected") if at is None else (self.chosen, "accepted")
        self.edit(key, replace(answered(item, state), label=label))
        yield

    def choose(self, name):
        if name not in self.workspace.classes:
            self.workspace.change_settings(lambda old: replace(old, classes=(*old.classes, name)))
        before, self.chosen = self.chosen, name
        if before not in (None, name):
            yield

    def look(self, key):
        self.workspace.propose(key, self.learner.detect(self.workspace.original(key), may_preview=True))

    def edit(self, key, *items):
        self.workspace.edit([Change(key[0], self.workspace.pictures[key].revision, key[1], items)])


def replay(train, test, classes, seed, torch=False):
    """Return the scores at each of the `GOALS`."""
    rng, scores, stop = np.random.default_rng(seed), [], None
    with TemporaryDirectory() as folder:
        person = Person([train[at] for at in rng.permutation(len(train))], classes, Path(folder))
        actions = person.work(rng)
        for count in range(1, max(GOALS) + 1):
            next(actions, None)
            stop = stop or (count if guide(person.workspace).step == "check" else None)
            if count in GOALS and torch and len(guide(person.workspace).patches) >= FEWEST_PATCHES:
                print(" ", train_network(person.workspace, person.learner, Worker(), SILENT))
            if count in GOALS:
                scores.append(scores_of(person.learner.model(), test, classes))
        patches = " ".join(f"{one.right}/{one.found}/{one.labelled}" for one in guide(person.workspace).patches)
    print(f"  {np.round(scores, 2).tolist()}, told to stop at {stop}, {np.median(person.seconds):.2f} s. {patches}")
    return scores


def main():
    parser = arguments(__doc__)
    parser.add_argument("--torch", action="store_true", help="fine-tune before each score")
    asked = parser.parse_args()
    ledger = Ledger(table := "replay-torch" if asked.torch else "replay")
    for name in asked.sets:
        data = labelled(asked.folders, name)
        ledger.record(name, {"runs": [replay(*data, seed, asked.torch) for seed in range(asked.seeds)]})
    header = [title for goal in GOALS for title in (f"AP50, {goal} actions", "Error of the count")]
    publish_sets(table, header, lambda one: np.abs(one["runs"]).mean(0).ravel(), [".2f", ".0%"] * len(GOALS))


if __name__ == "__main__":
    main()
