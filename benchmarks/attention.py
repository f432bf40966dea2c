"""Whether Grad-CAM falls on labelled objects more than chance does, and whether that needs the trained weights.

    python benchmarks/attention.py MODEL DATA [--images N] [--one-class NAME] [--drop CLASS]

Explains the model's detections in test images, then the same boxes and classes again with a network that has been
initialised afresh, which still answers to contrast. Prints the map's share on labels, with its 95% bootstrap interval.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from ledger import resample
from torch import nn

from specks import LabelOptions
from specks.inference.pipeline import Pipeline, PipelineOptions
from specks.inference.tiling import pad
from specks.labels import load
from specks.labels.splits import with_splits
from specks.metrics.bootstrap import interval
from specks.model.folder import open_model
from specks.nets.architectures import architecture
from specks.training.explain.attention import attend
from specks.training.explain.scene import Scene
from specks.training.task import network_input
from specks.training.weights import load_network, stored_plan

DETECTIONS = 12
"""Explained in one image, at most."""


@torch.no_grad()
def randomised(model, seed, pixels):
    """Batch norm is fitted to the image. Otherwise the features would fade to constants, which is too easy a test."""
    torch.manual_seed(seed)
    plan = stored_plan(model)
    network = architecture(plan.arch).build(plan.network, len(model.card.classes))
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    network(network_input(torch.from_numpy(pad(pixels, network.stride)[None])))
    return network.eval()


def mean_with_interval(values):
    values = np.array(values)
    draws = resample(lambda weights: [weights @ values / weights.sum()], [str(n) for n in range(len(values))])
    return [values.mean(), *interval(draws[:, 0])]


def measure(model, data, options, count):
    card, trained = model.card, load_network(model)
    pipeline = Pipeline(model, PipelineOptions(scale=1))
    dataset = with_splits(load(data, options), test=True)
    samples = [sample for sample in dataset.labelled("test") if len(sample.objects)]
    reader, rows, explained = options.reader(dataset), [], 0
    for seed, sample in enumerate(samples[:: max(1, len(samples) // count)][:count]):
        size = sample.width, sample.height
        factor = card.factor(*size, sample.pixel_size)
        with reader.under(card.intensity).view_sample(sample) as view:
            prediction = pipeline.run(view)
            found = prediction.objects
            if not len(found):
                continue
            scene = Scene(card, view, prediction.field_of_view, factor, found[:: -(-len(found) // DETECTIONS)])
            networks = trained, randomised(model, seed, next(scene.parts()).pixels)
            shares = [attend(network, scene, sample).in_labels for network in networks]
        # A map with no heat points nowhere, which is as good as chance.
        rows.append([shares[0].chance, *(s.chance if s.attention is None else s.attention for s in shares)])
        explained += len(scene.objects)
    means = dict(zip(("chance", "trained", "randomised"), map(mean_with_interval, np.transpose(rows)), strict=True))
    return {"arch": card.arch, "images": len(rows), "detections": explained, **means}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", type=int, default=20)
    parser.add_argument("--one-class")
    parser.add_argument("--drop", action="append", default=[])
    arguments = parser.parse_args()
    options = LabelOptions(exif="stored", one_class=arguments.one_class, drop=tuple(arguments.drop))
    result = measure(open_model(arguments.model).detector, arguments.data, options, arguments.images)
    print(f"{result['arch']}: {result['detections']} detections in {result['images']} images")
    for name in ("chance", "trained", "randomised"):
        print("{}: {:.1%} ({:.1%} to {:.1%})".format(name, *result[name]))


if __name__ == "__main__":
    main()
