"""The bundled model, on smears that it was not trained on."""

import cv2
import numpy as np
import pytest
from fakes import save
from safetensors.numpy import load_file

import specks
from specks.core import geometry
from specks.core.geometry import bounds
from specks.core.measure import Shape
from specks.inference.model import open_model
from specks.metrics.outlines import dice
from specks.simulate.smear import smear
from specks.training.sperm.export import read_network
from specks.training.weights import load_network


def test_it_is_small_credited_and_fit_for_further_training():
    model = open_model("sperm-heads")
    assert sum(file.stat().st_size for file in model.folder.iterdir()) < 25e6
    assert "HuSHeM" in model.card.credit and "SMIDS" in model.card.credit
    networks = read_network(model), load_network(model.detector)
    readout = sum(w.size for name, w in load_file(model.folder / "heads.safetensors").items() if "readout" in name)
    assert sum(w.numel() for network in networks for w in network.parameters()) + readout == model.card.parameters


def contrast(pixels, ring):
    """How much darker a head is than the field, in grey levels."""
    inside = cv2.fillPoly(np.zeros(pixels.shape[:2], np.uint8), [ring.round().astype(np.int32)], 1) > 0
    return np.median(pixels.mean(2)) - pixels[inside].mean()


@pytest.mark.slow
@pytest.mark.parametrize("length", [45, 85])
def test_it_finds_outlines_and_measures_heads_of_unknown_size(length, tmp_path):
    side = 9 * length
    fields = {f"{number}.png": smear([99, number], side, length) for number in range(3)}
    for name, field in fields.items():
        save(tmp_path / "fields" / name, field.pixels)
    rows = [
        row for row in specks.predict("sperm-heads", tmp_path / "fields", tmp_path / "out").objects() if row["ratio"]
    ]
    overlaps, errors, pointed = [], [], []
    for name, field in fields.items():
        found = [(row, np.array(row["outline"].split(), float).reshape(-1, 2)) for row in rows if row["image"] == name]
        for ring, cap in zip(field.outlines, field.acrosomes, strict=True):
            if not geometry.cut_sides(bounds(ring)[None], (side, side)).any():
                overlap, row = max(((dice(ring, own), row) for row, own in found), key=lambda p: p[0], default=(0, {}))
                if contrast(field.pixels, ring) >= 50:  # docs/sperm.md says that it misses faint heads
                    overlaps.append(overlap)
                if overlap > 0.8 and cap is not None:
                    true, angle = Shape.of(ring), np.radians(float(row["direction_deg"]))
                    errors.append(abs(float(row["length_px"]) / true.length - 1))
                    pointed.append((cap - true.centroid) @ (np.cos(angle), np.sin(angle)) > 0)
    assert len(overlaps) >= 10 and np.mean(np.array(overlaps) > 0.9) > 0.85 and np.median(overlaps) > 0.96
    assert np.median(errors) < 0.06 and np.mean(pointed) > 0.85


def test_a_blank_crop_is_no_head(tmp_path):
    noise = np.random.default_rng(0).normal((215, 190, 205), 2, (131, 131, 3)).astype(np.uint8)
    for name, pixels in (("noise", noise), ("white", np.full_like(noise, 255)), ("dot", noise[:1, :1])):
        save(tmp_path / "crops" / f"{name}.png", pixels)
    results = specks.predict("sperm-heads", tmp_path / "crops", tmp_path / "out", centred=True)
    assert [row["class"] for row in results.objects()] == ["unclassified"] * 3
