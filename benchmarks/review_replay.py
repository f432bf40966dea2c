"""Replay a review of urine, with its published labels standing in for the person, and count the actions.

    python benchmarks/review_replay.py ../shared/data [--seeds 3] [--tuning]

A box that is drawn, a key that chooses a class or finishes an image, and an answer are one action each.

- Answers: three boxes of each class are drawn. Then the least certain proposals are answered, ten at a time.
- Drawing: every box is drawn in images taken at random, and `train` runs for a fixed number of steps.

Each is scored on test at fixed numbers of actions, or with --tuning on other images of train. A stopped run goes on.
"""

import argparse
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from examples import AT_A_TIME, Person, scores_of
from held_out import labelled
from ledger import Ledger, publish

import specks
from specks.core.dataset import Dataset

EXAMPLES, ASKED_OBJECTS = 3, 1500
STEPS = 300


def by_answers(train, test, classes, seed, goals):
    person, actions = Person(train, classes, seed, ASKED_OBJECTS), (EXAMPLES + 1) * len(classes)
    person.mark_examples(EXAMPLES)
    for goal in goals:
        while count := min(AT_A_TIME, goal - actions):
            person.answer(count)
            actions += count
        yield person.scores(test).ap50


def by_drawing(train, test, classes, seed, goals):
    shuffled = [train[index] for index in np.random.default_rng(seed).permutation(len(train))]
    costs = np.cumsum([len(one.objects) + len(set(one.objects.classes)) + 1 for one in shuffled])
    for goal in goals:
        data = Dataset(tuple(shuffled[: costs.searchsorted(goal, "right")]), classes)
        with TemporaryDirectory() as folder:
            yield scores_of(specks.train(data, Path(folder) / "model", steps=STEPS, seed=seed), test).ap50


WAYS = {
    "Answers": (by_answers, (100, 250)),
    "Drawing": (by_drawing, (250, 500, 1250)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="*", choices=WAYS, default=list(WAYS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tuning", action="store_true")
    arguments, ledger = parser.parse_args(), Ledger("review-replay")
    train, test, classes = labelled(arguments.data, "urine")
    if arguments.tuning:
        train, test = [one for one in train if one not in train[::4]], train[::4]
    for name, seed in product(arguments.only, range(arguments.seeds)):
        replay, goals = WAYS[name]
        if arguments.tuning:
            print(name, seed, np.round(list(replay(train, test, classes, seed, goals)), 3), flush=True)
        elif f"{name}/{seed}" not in ledger:
            ledger.record(f"{name}/{seed}", {"ap50": list(replay(train, test, classes, seed, goals))})
    rows = []
    for name, (_, goals) in WAYS.items():
        runs = np.array([one["ap50"] for key, one in ledger.items() if key.startswith(f"{name}/")])
        for goal, own in zip(goals, runs.T, strict=False):
            rows.append([name, goal, f"{own.mean():.3f}", ", ".join(f"{one:.2f}" for one in own)])
    if not arguments.tuning:
        publish("benchmarks.md", "replay", ["Way", "Actions, at most", "AP50", "Each seed"], rows)


if __name__ == "__main__":
    main()
