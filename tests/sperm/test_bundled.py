"""The bundled model, on smears that it was not trained on."""

import cv2
import numpy as np
import pytest
from fakes import dice, save

import specks
from specks.core import geometry
from specks.core.geometry import bounds
from specks.core.measure import Shape, part_percents
from specks.model.folder import open_model
from specks.results.folder import open_results
from specks.simulate.smear import smear
from specks.training.sperm.export import read_network
from specks.training.weights import load_network


def test_it_is_small_credited_and_fit_for_further_training():
    model = open_model("sperm-heads")
    assert sum(file.stat().st_size for file in model.folder.iterdir()) < 25e6
    assert "HuSHeM" in model.card.credit and "SMIDS" in model.card.credit
    networks = read_network(model), load_network(model.detector)
    assert sum(w.numel() for network in networks for w in network.parameters()) == model.card.parameters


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
                if contrast(field.pixels, ring) >= 50:  # docs/models.md says that it misses faint heads
                    overlaps.append(overlap)
                if overlap > 0.8 and cap is not None:
                    true, angle = Shape.of(ring), np.radians(float(row["direction_deg"]))
                    errors.append(abs(float(row["length_px"]) / true.length - 1))
                    pointed.append((cap - true.centroid) @ (np.cos(angle), np.sin(angle)) > 0)
    assert len(overlaps) >= 10 and np.mean(np.array(overlaps) > 0.9) > 0.85 and np.median(overlaps) > 0.96
    assert np.median(errors) < 0.06 and np.mean(pointed) > 0.85


def test_a_size_that_its_detector_learnt_leaves_no_doubt_about_the_scale(tmp_path):
    for number in range(3):
        save(tmp_path / "fields" / f"{number}.png", smear([99, number], 1000, 110).pixels)
    results = specks.predict("sperm-heads", tmp_path / "fields", tmp_path / "out")
    assert len(results) >= 10 and not results.run.warnings


def test_a_blank_crop_is_no_head(tmp_path):
    noise = np.random.default_rng(0).normal((215, 190, 205), 2, (131, 131, 3)).astype(np.uint8)
    for name, pixels in (("noise", noise), ("white", np.full_like(noise, 255)), ("dot", noise[:1, :1])):
        save(tmp_path / "crops" / f"{name}.png", pixels)
    results = specks.predict("sperm-heads", tmp_path / "crops", tmp_path / "out", centred=True)
    assert [row["class"] for row in results.objects()] == ["unclassified"] * 3


def test_a_labs_limits_decide_and_the_page_gives_the_reason(tmp_path, run):
    save(tmp_path / "fields/a.png", smear([7, 0], 320, 44).pixels)
    limits = "--limit", "ratio=5,6", "--limit", "acrosome_percent=0,100"
    assert run("predict", "sperm-heads", tmp_path / "fields", "--out", tmp_path / "out", *limits)[0] == 0
    results = open_results(tmp_path / "out")
    rows = [row for row in results.objects() if row["class"] != "unclassified"]
    assert rows and all(row["class"] != "normal" and row["reason"].startswith("round") for row in rows)
    (field,) = results.fields()
    percents = part_percents(field.objects, "acrosome")
    assert percents[np.isfinite(percents)] == pytest.approx([float(row["acrosome_percent"]) for row in rows], abs=0.3)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    confidence = float(rows[0][f"p_{rows[0]['class']}"])
    assert "ratio 5 to 6" in page and f"{confidence:.2f}<br>round" in page
    specks.report(tmp_path / "out", "semen", tmp_path / "report")
    assert any(f"round {len(rows)}" in one.read_text(encoding="utf-8") for one in (tmp_path / "report").rglob("*.html"))


@pytest.mark.parametrize("limit", ["ratio", "ratio=2,1", "ratio=1,nan", "ratio=1,2,3", "girth=1,2"])
def test_a_bad_limit_is_refused(limit, tmp_path):
    with pytest.raises(specks.SpecksError, match="limit"):
        specks.predict("sperm-heads", tmp_path, tmp_path / "out", limit=[limit])
