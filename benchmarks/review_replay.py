"""Replay a review of bare images, with the published labels standing in for the person.

    python benchmarks/review_replay.py ../shared/data LARGER_SETS [--seeds 3] [--sets colonies eggs] [--no-torch]

The person draws one box of each class, and then does what the app asks, also after it has said that they may stop. A
click, a key and a drawn box are one action each. They see new proposals after every third. Other images score the saved
model, first as it is without torch, and then after a fine-tuning on the same answers. A stopped run goes on.
"""

import shutil
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from examples import arguments, labelled, publish_sets, scores_of
from ledger import Ledger, commit_name

from specks.app.examples import ExamplesPredictor
from specks.app.gallery import gallery
from specks.app.guide import CROPS, guide
from specks.app.models import models_folder
from specks.app.originals import ReviewFolder
from specks.app.trainer import train_network
from specks.app.workspace import Workspace
from specks.core import geometry
from specks.core.progress import SILENT
from specks.labels import LabelOptions
from specks.labels.edits.areas import is_within
from specks.labels.edits.changes import Change, Offered, Put
from specks.labels.edits.patches import as_box
from specks.labels.edits.store import Store
from specks.training.examples.fine_tuning import FEWEST_PATCHES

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
        self.classes, self.chosen, self.drawn = classes, None, 0

    def work(self, rng):
        for label in range(len(self.classes)):
            if key := next((key for key, sample in self.truth.items() if label in sample.objects.classes), None):
                yield from self.draw(key, rng.choice(np.flatnonzero(self.truth[key].objects.classes == label)))
        while True:
            while guide(self.workspace).step == "crops" and (crops := self.first_crops()):
                for crop in crops:
                    yield from self.answer(key := (crop.image, crop.frame), crop, *self.match(key, [crop]))
            if (patch := self.learner.next_patch()) is None:
                return
            yield from self.make_right(patch)

    def make_right(self, patch):
        key, done = (patch.image, patch.frame), 0
        while True:
            if done % AT_A_TIME == 0:
                self.look(key)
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

    def first_crops(self):
        """Return the first of the gallery, once every image has new proposals."""
        for key in self.truth:
            self.look(key, may_preview=False)
        return gallery(self.workspace, "unchecked", None, 0, CROPS).crops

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

    def look(self, key, may_preview=True):
        self.workspace.propose(key, self.learner.detect(self.workspace.original(key), may_preview))

    def edit(self, key, *items):
        self.workspace.edit([Change(key[0], self.workspace.pictures[key].revision, key[1], items)])


class InProcess:
    """Stands for the app's worker, and spares each fine-tuning the start of a process."""

    def call(self, function, progress):
        return function(progress=progress)


def with_torch(person, test, classes):
    """Score the model that fine-tuning gives, if the app takes it up. Then go back to the quick fit alone."""
    workspace = person.workspace
    if len(guide(workspace).patches) < FEWEST_PATCHES:
        return None
    train_network(workspace, person.learner, InProcess(), SILENT)
    if not person.learner.network():
        return None
    scores = scores_of(person.learner.model(), test, classes)
    workspace.change_settings(lambda old: replace(old, network="", network_patches=()), by_model=True)
    return scores


def replay(train, test, classes, seed, torch):
    """Return the scores at each of the `GOALS`, and the action after which the app first said to stop."""
    rng, run = np.random.default_rng(seed), {"commit": commit_name("HEAD"), "quick": [], "tuned": [], "stop": None}
    with TemporaryDirectory() as folder:
        person = Person([train[at] for at in rng.permutation(len(train))], classes, Path(folder))
        actions = person.work(rng)
        for count in range(1, max(GOALS) + 1):
            next(actions, None)
            run["stop"] = run["stop"] or (count if guide(person.workspace).step == "check" else None)
            if count in GOALS:
                run["quick"].append(scores_of(person.learner.model(), test, classes))
                run["tuned"] += [with_torch(person, test, classes) or run["quick"][-1]] if torch else []
    return run


def main():
    parser = arguments(__doc__)
    parser.add_argument("--no-torch", action="store_true", help="leave out the fine-tuning, and record nothing")
    asked, ledger = parser.parse_args(), Ledger("replay")
    for seed, name in product(range(asked.seeds), asked.sets):
        if asked.no_torch:
            print(name, replay(*labelled(asked.folders, name), seed, torch=False), flush=True)
        elif (key := f"{name}/{seed}") not in ledger:
            ledger.record(key, replay(*labelled(asked.folders, name), seed, torch=True))
    figures = defaultdict(list)
    for key, run in ledger.items():
        figures[key.split("/")[0]].append(np.abs([run["quick"], run["tuned"]]).ravel())
    header = [f"{goal} actions{kind}" for kind in ("", ", with PyTorch") for goal in GOALS]
    publish_sets("replay", header, {name: np.mean(own, 0) for name, own in figures.items()}, ["{:.2f}, {:.0%}"] * 4)


if __name__ == "__main__":
    main()
