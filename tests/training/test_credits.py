import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import specks
from specks import About, Overrides, Start

GENERALIST = specks.open_model("generalist").card
words = st.text("abc", max_size=3)
abouts = st.builds(About, words, words, words)


@given(abouts, abouts, abouts)
def test_every_credit_and_term_of_a_chain_is_kept_and_none_grows_by_repeating(own, parent, first):
    whole = own.built_on(parent.built_on(first))
    assert all(one.credit in whole.credit and one.licence in whole.licence for one in (own, parent, first))
    assert own.built_on(whole) == whole and whole.description == own.description


@pytest.mark.parametrize("name", ["blood-cells", "simulated-oocysts"])
def test_bundled_models_that_start_from_the_generalist_say_so(name):
    card = specks.open_model(name).card
    sources = [one for one in GENERALIST.credit.split("); ") if not one.startswith("EMPS")]  # which came after them
    assert all(one in card.credit for one in sources) and GENERALIST.licence in card.licence


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "credit", "licence"),
    [
        ({}, "Usiigaci", "MIT AND CC BY 4.0"),
        ({"from_model": "blood-cells"}, "Shenggan/BCCD", "MIT AND Apache-2.0 AND CC BY 4.0"),
        ({"overrides": Overrides(trunk="convnext_atto.d2_in1k", batch=2)}, "convnext_atto", "MIT AND Apache-2.0"),
        ({"start": Start(no_pretrained=True)}, "", "MIT"),
        ({"examples": True, "steps": None}, "Usiigaci", "MIT AND CC BY 4.0"),
    ],
)
def test_a_model_keeps_the_credit_and_terms_of_its_start(fields, tmp_path, options, credit, licence):
    about = About(credit="Our lab", licence="MIT")
    card = specks.train(fields, tmp_path / "model", about=about, **{"steps": 1} | options).card
    assert card.credit.startswith("Our lab") and credit in card.credit and card.licence == licence


@pytest.mark.slow
def test_a_classifier_of_crops_keeps_those_of_the_model_that_finds_for_it(fields, tmp_path):
    for number, image in enumerate(sorted((fields / "images").iterdir())):
        (folder := tmp_path / "crops" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder)
    card = specks.train(tmp_path / "crops", tmp_path / "model", from_model="generalist").card
    assert GENERALIST.credit in card.credit and card.licence == GENERALIST.licence
