"""A program that follows the manual of release 8a443c1 still works.

documented.json lists that manual's command lines, and the options of each command that it names.
"""

import inspect
import json
import re
import shlex
from pathlib import Path

import pytest

import specks
from specks.cli import build_app

DOCUMENTED = json.loads(Path(__file__).with_name("documented.json").read_bytes())
KEYWORDS = {
    "train": "arch recipe minutes steps from_model resume seed device overwrite labels overrides start about progress",
    "evaluate": "split out min_score scale runtime overwrite labels progress",
    "compare": "split out min_score scale runtime overwrite labels progress",
    "cross_validate": "out folds minutes steps seed recipe from_model device overwrite labels overrides start progress",
    "predict": "min_score pixel_size scale channel plane centred export runtime cluster workers resume overwrite",
    "explain": "data min_score limit scale overwrite labels progress",
    "report": "sheet by chamber factor faeces_g suspension_ml depth_mm field_number concentration pixel_size bands "
    "edges keep_repeats min_score edits overwrite labels progress",
    "review": "model port browser follow_links labels",
    "inspect": "out overwrite labels progress",
    "convert": "folds overwrite labels progress",
    "demo": "out",
    "models": "",
    "LabelOptions": "ignore drop rename one_class format labels_from columns origin exif mask_values missing_labels "
    "split_column resplit group_pattern group_column group_every pixel_size channel plane edits no_edits",
    "Overrides": "scale crop batch strides trunk intensity set",
    "Start": "offline trunk_file no_pretrained",
    "About": "description credit licence",
}
NETWORK_KEYS = {
    "yolov5s": "box_gain objectness_gain class_gain cot cot_stages nam d2_stages d3_stages psa_radius",
    "ecnn": "fusion dilation se spatial_attention trunk head_stride width dropout class_weights box_gain",
}


@pytest.mark.parametrize("line", DOCUMENTED["commands"])
def test_a_documented_command_line_parses(line):
    _, verb, *arguments = shlex.split(line)
    app = build_app()
    command, _, _ = app.parse_args([verb, *arguments], exit_on_error=False)
    assert command is app[verb].default_command


@pytest.mark.parametrize("verb", DOCUMENTED["options"])
def test_a_command_has_its_documented_options(verb):
    offered = {name for argument in build_app()[verb].assemble_argument_collection() for name in argument.names}
    assert set(DOCUMENTED["options"][verb].split()) <= offered


@pytest.mark.parametrize("name", KEYWORDS)
def test_a_function_takes_its_documented_keywords(name):
    assert set(KEYWORDS[name].split()) <= set(inspect.signature(getattr(specks, name)).parameters)


def test_the_snippets_of_prediction_evaluation_and_reports(fields, tmp_path):
    class Listener(specks.Progress):
        def say(self, message):
            assert isinstance(message, str)

        def update(self, task, fraction, detail=""):
            fractions.append(fraction)

    fractions, model = [], "simulated-oocysts"
    results = specks.predict(model, fields / "images", tmp_path / "results", progress=Listener())
    rows = [(row["image"], row["class"], row["score"]) for row in results.objects()]
    assert results.counts == {"oocyst": len(rows)} and not results.failed and fractions
    assert all(isinstance(cell, str) for row in rows for cell in row)
    report = specks.report(str(tmp_path / "results"), "faecal", str(tmp_path / "report"), chamber="mcmaster")
    assert isinstance(report.results[0].rows[0].text, str)
    scores = specks.evaluate(model, str(fields))
    assert scores.overall.ap50 > 0.9 and scores.classes["oocyst"].recall > 0.9 and "ap50" in scores.intervals
    assert abs(scores.classes["oocyst"].count_bias) < 1
    assert specks.compare(model, model, str(fields)).overall["f1"].p in (1, None)
    with pytest.raises(specks.SpecksError):
        specks.predict(model, tmp_path / "missing", tmp_path / "nothing")


def test_the_snippets_of_images_and_labels(fields):
    from specks.images import Intensity, Source, View, open_image
    from specks.labels import load

    with open_image(str(fields / "images/field-001.jpg")) as source:
        assert isinstance(source, Source) and source.read(region=(0, 0, 64, 32)).shape == (32, 64, 3)
        assert View(source, Intensity.parse("clahe")).read((0, 0, 256, 256), size=(64, 64)).shape == (64, 64, 3)
    assert load(str(fields), specks.LabelOptions(rename=("oocyst=egg",))).classes == ("egg",)
    assert type(specks.inspect(fields)).__name__ == "Inspection"


@pytest.mark.slow
def test_the_snippets_of_training_with_each_documented_setting(fields, tmp_path):
    settings = (
        "augment.rotation=30 on_objects=0.5 on_decoys=0 wide_every=8 network.heads=3 network.favour_rare=0.3 "
        "optimiser.frozen_stride=4 optimiser.settled=0.3 optimiser.trunk_share=0.3"
    )
    overrides = specks.Overrides(scale=0.5, crop=128, batch=2, strides="4,8,16", set=tuple(settings.split()))
    options = {"steps": 2, "overrides": overrides, "start": specks.Start(no_pretrained=True)}
    assert len(specks.cross_validate("lite", str(fields), out=str(tmp_path / "folds"), folds=2, **options).folds) == 2


@pytest.mark.slow
@pytest.mark.parametrize("arch", NETWORK_KEYS)
def test_a_wrong_key_lists_the_documented_ones(arch, fields, tmp_path):
    overrides, start = specks.Overrides(set=("network.wrong=1",)), specks.Start(no_pretrained=True)
    with pytest.raises(specks.SpecksError, match="wrong") as refusal:
        specks.train(fields, tmp_path / "model", arch=arch, steps=1, overrides=overrides, start=start)
    assert set(NETWORK_KEYS[arch].split()) <= set(re.findall(r"\w+", str(refusal.value)))
