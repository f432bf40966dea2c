"""Learn from five examples a class, then from 30 answers, on six sets that the generalist never saw.

    python benchmarks/examples.py ../shared/data [--tuning] [--seeds 3] [--sets urine eggs]

The published labels stand in for the person. Examples are labels of train, drawn at random. Answers are about the
least certain proposals, ten at a time. The saved model is scored on test, or with --tuning on other images of train.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from held_out import HELD_OUT, labelled
from ledger import publish

from specks.core import geometry
from specks.core.objects import Objects
from specks.images import ImageReader
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.metrics.matching import FALSE, HIT, is_dot, match, match_image, under_every_class
from specks.metrics.scores import score
from specks.training.dots import size_at_dots
from specks.training.examples.learner import FAINTEST, Learner, uncertainty

READER = ImageReader()
AT_A_TIME = 10
ASKED_IMAGES, ASKED_OBJECTS = 60, 500
"""Questions come from at most this many images, which hold about this many objects."""
SAME = 0.3
"""A proposal with this IoU with an answer is not asked about."""


class Person:
    """Marks examples and answers questions by the labels. The learner is given only the marks."""

    def __init__(self, samples, classes, seed, asked_objects=ASKED_OBJECTS):
        self.classes, self.rng, self.learner = classes, np.random.default_rng(seed), Learner(READER)
        self.samples = [samples[index] for index in self.rng.permutation(len(samples))]
        self.marks = {one: replace(one, objects=Objects.of(), ignore=one.ignore[:0], labelled=False) for one in samples}
        enough = np.cumsum([len(sample.objects) for sample in self.samples]).searchsorted(asked_objects)
        self.asked = self.samples[: min(enough + 1, ASKED_IMAGES * asked_objects // ASKED_OBJECTS)]

    def mark_examples(self, count):
        """Mark `count` random labels of each class. Dots get their size as `train --examples` gives it."""
        every = [(sample, sample.objects[at : at + 1]) for sample in self.samples for at in range(len(sample.objects))]
        classes = np.array([one.classes[0] for _, one in every])
        members = (np.flatnonzero(classes == label) for label in range(len(self.classes)))
        chosen = [every[at] for own in members for at in self.rng.choice(own, count, replace=False)]
        if is_dot(chosen[0][1].boxes)[0]:
            dots = [replace(sample, points=one.boxes[:, :2], point_classes=("",)) for sample, one in chosen]
            side = size_at_dots(dots, "", READER)
            chosen = [(sample, replace(one, boxes=geometry.squares(one.boxes[:, :2], side))) for sample, one in chosen]
        for sample, one in chosen:
            self._accept(sample, one)
        self.fit()

    def answer(self, count):
        """Accept, rename or reject the least certain proposals. No box is ever adjusted."""
        questions = []
        for sample in self.asked:
            found, marks = self.learner.propose(self.marks[sample], outlines=False).ranked, self.marks[sample]
            found = found[
                geometry.ious(found.boxes, np.r_[marks.objects.boxes, marks.rejected]).max(1, initial=0) < SAME
            ]
            questions += [(doubt, sample, found.boxes[at]) for at, doubt in enumerate(uncertainty(found))]
        for _, sample, box in sorted(questions, key=lambda question: -question[0]):
            outcomes, _, partners = match_image(
                replace(sample, objects=Objects.of(sample.objects.boxes)), Objects.of(box)
            )
            if (outcome := outcomes[0, 0, 0]) == HIT:
                self._accept(sample, Objects.of(box, sample.objects.classes[partners]))
            elif outcome == FALSE:
                self.marks[sample] = replace(self.marks[sample], rejected=np.r_[self.marks[sample].rejected, [box]])
            if (count := count - (outcome in (HIT, FALSE))) == 0:  # what the labels ignore is passed over
                break
        self.fit()

    def scores(self, samples):
        """Save the model, and score it."""
        with TemporaryDirectory() as folder:
            return scores_of(self.learner.save(Path(folder) / "model"), samples)

    def _accept(self, sample, one):
        self.marks[sample] = replace(self.marks[sample], objects=Objects.join([self.marks[sample].objects, one]))

    def fit(self):
        marked = [one for one in self.marks.values() if len(one.objects) or len(one.rejected)]
        self.learner.fit(self.classes, marked, list(self.marks.values()))


def scores_of(model, samples):
    """Score a model whose classes are numbered as in `samples`."""
    pipeline, count = Pipeline(model, PipelineOptions(outlines=False)), len(model.card.classes)
    found = [prediction.ranked for prediction in pipeline.run_samples(samples, READER, FAINTEST)]
    ranking = match(samples, list(map(under_every_class, found)), count)
    return score(match(samples, found, count), model.card.cutoffs(), ranking)[0]


def one_run(train, test, classes, seed):
    """Return AP50, F1 and found over labelled, before the answers and after, then the first fit's CPU seconds."""
    person, began = Person(train, classes, seed), time.process_time()
    person.mark_examples(5)
    seconds, first = time.process_time() - began, person.scores(test)
    for _ in range(3):
        person.answer(AT_A_TIME)
    return [x for one in (first, person.scores(test)) for x in (one.ap50, one.f1, one.found / one.objects)] + [seconds]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="*", default=list(HELD_OUT))
    arguments, means = parser.parse_args(), {}
    for name in arguments.sets:
        train, test, classes = labelled(arguments.data, name)
        if arguments.tuning:
            test = train[:: max(len(train) // HELD_OUT[name], 2)]
            train = [sample for sample in train if sample not in test]
        runs = np.array([one_run(train, test, classes, seed) for seed in range(arguments.seeds)])
        means[name] = runs.mean(0)
        print(name, runs.round(3).tolist(), flush=True)
    if not arguments.tuning and list(means) == list(HELD_OUT):
        means["Mean"] = np.mean(list(means.values()), 0)
        header = ["Set", "AP50, five examples", "F1", "Found / labelled", "AP50, 30 answers", "F1", "Found / labelled"]
        rows = [[name, *(f"{x:.3f}" for x in row[:-1]), f"{row[-1]:.1f}"] for name, row in means.items()]
        publish("benchmarks.md", "examples", [*header, "First fit, s"], rows)


if __name__ == "__main__":
    main()
