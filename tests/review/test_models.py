from fakes import fake_model

from specks.results.folder import open_results


def labels(client):
    return [item["label"] for item in client.read("image", image="a.png")["items"]]


def test_the_counts_and_every_model_can_be_chosen_again(results, serve, tmp_path):
    fake_model(results / ".specks" / "review-models" / "round-1", classes=("egg", "cyst"))
    assert labels(serve(results, fake_model(tmp_path / "given", classes=("green", "red")))) == ["green"] * 3
    client = serve(results)
    assert client.read("state")["models"] == ["round-1", "given"] and labels(client) == ["green"] * 3
    for name, label in (("round-1", "egg"), ("", "red")):
        client.put("model", json={"name": name}).raise_for_status()
        client.settled()
        assert labels(client) == [label] * 3
    assert labels(serve(results)) == ["red"] * 3
    assert [len(one.objects) for one in open_results(results).fields()] == [3, 2, 1]
    assert client.put("model", json={"name": "../given"}).status_code == 404


def test_what_a_killed_training_left_is_cleared_at_the_next_start(labelled, serve):
    (scratch := labelled / ".specks" / "review-models" / "network-0a1b2c3d.checkpoint").mkdir(parents=True)
    serve(labelled)
    assert not scratch.exists()
