"""The migration of a model's files from earlier format versions.

It works in memory, and changes no file.
"""

import json
from pathlib import Path
from typing import Any

from specks.model.card import SPERM_HEAD

Content = dict[str, Any]


def card(old: Content) -> Content:
    """Migrate model.json. Version 1 told a sperm model's stages by its `arch` alone, and had no outliner.

    Its 8-bit graphs were made for another runtime, and ONNX Runtime runs them slower than float32.
    """
    new = _renamed(old, glass_limit="blank_tile_limit", familiar="ood_check") | {"prefers_float32": True}
    if old["arch"] != SPERM_HEAD:
        return new | {"detector_classes": old["classes"], "stages": [{"kind": "outliner"}]}
    stages = [{"kind": kind} for kind in ("sperm-pose", "sperm-classifier", "sperm-overlaps")]
    return new | {"detector_classes": list(old["object_sizes"]), "stages": stages}


def card_from_2(old: Content) -> Content:
    """Drop the errors' variation between images, which nothing reads, or recover the errors of a one-class model.

    Its pooled scores are all that version 1 measured. With no false alarm the number of images is lost, and is taken
    to be the fewest that validation stopped at.
    """
    if errors := old.get("errors"):
        return old | {"errors": {key: value for key, value in errors.items() if not key.endswith("_variation")}}
    if not (scores := old.get("validation")) or len(old["classes"]) > 1:
        return old
    hits = round((scores["recall"] or 0) * scores["objects"])
    false = max(scores["found"] - hits, 0)
    images = max(round(false / scores["false_per_image"]), 1) if scores["false_per_image"] else 10
    return old | {"errors": {"images": images, "confusion": [[hits, scores["objects"] - hits], [false, 0]]}}


def record(folder: Path, old: Content) -> Content:
    """Migrate training.json. A sperm model listed the images of its stages in heads.json."""
    new = _renamed(old, likenesses="perceptual_hashes")
    if (heads := folder / "heads.json").is_file():
        trained_on = json.loads(heads.read_bytes()).get("trained_on", [])
        new["images"] = old["images"] | {"train": sorted({*old["images"].get("train", []), *trained_on})}
    return new


def sperm_card(old: Content) -> Content:
    """Migrate heads.json. What it said of the run is in training.json, and its classifier pooled stage 4 whole."""
    recipe = old["recipe"] | {"network": old["recipe"]["network"] | {"cells": 1}}
    new = {key: value for key, value in old.items() if key not in ("trained_on", "seconds", "device")}
    return new | {"recipe": recipe}


def weights(old: Content) -> Content:
    """Migrate a network's tensors. Version 1 named ECNN's SE layers otherwise, and gave sperm heads a linear probe."""
    return {
        name.replace("refine.1.gate.0.", "refine.1.fc1.").replace("refine.1.gate.2.", "refine.1.fc2."): tensor
        for name, tensor in old.items()
        if not name.startswith("classifier.readout.")
    }


def _renamed(content: Content, **names: str) -> Content:
    return {names.get(key, key): value for key, value in content.items()}
