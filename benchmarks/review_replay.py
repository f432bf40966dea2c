"""Replay a review of urine, with its published labels standing in for the person, and count the actions.

    python benchmarks/review_replay.py ../shared/data [--only answers|drawing]

A box that is drawn, a key that chooses a class or finishes an image, and an answer are one action each.

- Answers: three boxes of each class are drawn. Then the least certain proposals are answered, ten at a time.
- Drawing: every box is drawn in images taken at random, and `train` runs for a fixed number of steps.

Both are scored on test at fixed numbers of actions. Nothing is chosen by those scores.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from examples import AT_A_TIME, Person, scores_of
from held_out import labelled
from ledger import Ledger, publish

import specks
from specks.core.dataset import Dataset

EXAMPLES, ASKED_OBJECTS = 3, 1500
ANSWERING, DRAWING = (100, 250), (250, 600, 1250)
STEPS = 300


def by_answers(ledger, train, test, classes):
    person = Person(train, classes, seed=0, asked_objects=ASKED_OBJECTS)
    person.mark_examples(EXAMPLES)
    actions = (EXAMPLES + 1) * len(classes)
    for goal in ANSWERING:
        while count := min(AT_A_TIME, goal - actions):
            person.answer(count)
            actions += count
        ledger.record(f"answers {goal:04}", {"actions": actions, "ap50": person.scores(test).ap50})
    waits, opened = [], person.marks[person.asked[0]]
    person.learner.propose(opened)
    for _ in range(10):
        person.answer(1, refit=False)
        began = time.perf_counter()
        person.fit()
        person.learner.propose(opened)
        waits.append(1000 * (time.perf_counter() - began))
    print(
        f"From an answer to new proposals, after {actions} actions: {np.median(waits):.0f} ms, at most {max(waits):.0f}"
    )


def by_drawing(ledger, train, test, classes):
    shuffled = [train[index] for index in np.random.default_rng(0).permutation(len(train))]
    costs = np.cumsum([len(one.objects) + len(set(one.objects.classes)) + 1 for one in shuffled])
    for goal in DRAWING:
        count = costs.searchsorted(goal, "right")
        with TemporaryDirectory() as folder:
            model = specks.train(Dataset(tuple(shuffled[:count]), classes), Path(folder) / "model", steps=STEPS)
            ledger.record(f"drawing {goal:04}", {"actions": int(costs[count - 1]), "ap50": scores_of(model, test).ap50})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["answers", "drawing"])
    arguments, ledger = parser.parse_args(), Ledger("review-replay")
    urine = labelled(arguments.data, "urine")
    for name, replay in (("answers", by_answers), ("drawing", by_drawing)):
        if arguments.only in (None, name):
            replay(ledger, *urine)
    rows = [[key.split()[0].capitalize(), one["actions"], f"{one['ap50']:.3f}"] for key, one in sorted(ledger.items())]
    publish("benchmarks.md", "replay", ["Way", "Actions", "AP50 on test"], rows)


if __name__ == "__main__":
    main()
