import pytest
from fakes import fake_model

from specks.app.trainer import RoundScores, score_round, why_unused
from specks.core.stored import write_stored
from specks.labels import LabelOptions, load
from specks.model.folder import RECORD, open_model
from specks.model.record import Record, fingerprints
from specks.results.folder import open_results


def labels(client):
    return [item["label"] for item in client.read("image", image="a.png")["items"]]


@pytest.mark.parametrize(
    ("scores", "in_use", "is_results", "reason"),
    [
        (RoundScores(2, 0.5), "", False, None),
        (RoundScores(2, 0.9, 0.8), "round-1", True, None),
        (RoundScores(2, 0.0), "", False, "found nothing"),
        (RoundScores(2, 0.9), "", True, "replace the counts"),
        (RoundScores(2, 0.7, 0.8), "round-1", False, "round-1 scores 0.80"),
        (RoundScores(2, 0.9), "examples", False, "cannot be compared"),
        (RoundScores(0), "round-1", False, "cannot be compared"),
    ],
)
def test_a_round_is_taken_up_unasked_only_if_it_is_no_worse(scores, in_use, is_results, reason):
    said = why_unused(scores, in_use, is_results)
    assert said is None if reason is None else reason in said


def test_rounds_are_scored_on_images_that_neither_has_learnt_from(labelled, square_model, tmp_path):
    first, second = load(labelled).labelled()
    record = Record(plan={}, seed=0, steps=1, device="cpu", precision="float32", curve=())
    rival = open_model(fake_model(tmp_path / "rival", classes=("green", "red")))
    write_stored(rival.folder / RECORD, record.model_copy(update={"images": {"train": fingerprints([first])}}))
    scores = score_round(open_model(square_model), rival, labelled, LabelOptions())
    assert scores == RoundScores(1, 1, 0)
    write_stored(rival.folder / RECORD, record.model_copy(update={"images": {"train": fingerprints([first, second])}}))
    assert score_round(open_model(square_model), rival, labelled, LabelOptions()) == RoundScores(0)


def test_the_counts_and_every_model_can_be_chosen_again(results, serve, tmp_path):
    fake_model(results / ".specks" / "review-models" / "round-1", classes=("egg", "cyst"))
    assert labels(serve(results, fake_model(tmp_path / "given", classes=("green", "red")))) == ["green"] * 3
    client = serve(results)
    assert client.read("state")["models"] == ["round-1", "given"] and labels(client) == ["egg"] * 3
    for name, label in (("given", "green"), ("", "red")):
        client.put("model", json={"name": name}).raise_for_status()
        client.settled()
        assert labels(client) == [label] * 3
    assert labels(serve(results)) == ["red"] * 3
    assert [len(one.objects) for one in open_results(results).fields()] == [3, 2, 1]
    assert client.put("model", json={"name": "../given"}).status_code == 404


def test_what_a_killed_training_left_is_cleared_at_the_next_start(labelled, serve):
    (scratch := labelled / ".specks" / "review-models" / ".training-0a1b2c3d" / "model.checkpoint").mkdir(parents=True)
    serve(labelled)
    assert not scratch.parent.exists()
