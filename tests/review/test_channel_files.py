import pytest
from measures.cells import three_stains
from PIL import Image

import specks


@pytest.fixture
def well(tmp_path):
    (folder := tmp_path / "well").mkdir()
    for number, plane in enumerate(three_stains(), 1):
        Image.fromarray(plane).save(folder / f"a_w{number}.png")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("of_results", [False, True])
def test_the_app_shows_and_counts_channel_files_as_one_field(serve, well, tmp_path, of_results):
    if of_results:
        client = serve(
            specks.predict("generalist", well, tmp_path / "r", channel="w3", region="all=0,0,999,999").folder
        )
    else:
        client = serve(well, "generalist", channel="w3")
    client.get("tile", params={"image": "a_w1.png", "level": 0, "column": 0, "row": 0}).raise_for_status()
    assert len(client.read("image", image="a_w1.png")["items"]) == 3
    assert client.read("specimen", image="a_w1.png", assay="count")["images"] == 1
    client.post("report", params={"assay": "count"}).raise_for_status()
    client.until(lambda state: state["reporting"]["phase"] != "running")
    assert "well,object,3,3," in client.get("report/table").text
