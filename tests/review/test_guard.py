import io
import socket

import httpx
import pytest
from fakes import save, squares
from PIL import Image

from specks.app import guard

TILE = {"level": 0, "column": 0, "row": 0}


@pytest.fixture
def client(bare, square_model, serve):
    return serve(bare, square_model)


def test_nothing_is_served_without_the_token(client):
    link = httpx.URL(client.link)
    routes = [(method, path) for path, methods in client.read("openapi.json")["paths"].items() for method in methods]
    assert ("get", "/api/images") in routes and ("post", "/api/predict") in routes
    with httpx.Client(base_url=link.copy_with(query=None), trust_env=False) as stranger:
        for method, path in [*routes, ("get", "/"), ("get", "/api/openapi.json"), ("get", "/static/x/main.js")]:
            for token in ({}, {"token": ""}, {"token": "wröng"}):
                assert stranger.request(method, path, params=token).status_code == 401
        assert stranger.get("/api/images", params=link.params).status_code == 200
        assert not stranger.get("/", params=link.params).raise_for_status().cookies


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "example.org"},
        {"Host": "127.0.0.1.example.org"},
    ],
)
def test_a_foreign_origin_or_host_is_refused_even_with_the_token(client, headers):
    assert client.get("images", headers=headers).status_code == 403
    assert client.post("classes", json={"name": "egg"}, headers=headers).status_code == 403
    assert [one["name"] for one in client.read("state")["classes"]] == ["red", "green"]


def test_it_listens_on_loopback_alone():
    from specks.app.server import listen

    with listen(0) as listener:
        assert listener.family == socket.AF_INET and listener.getsockname()[0] == "127.0.0.1"


def test_no_path_leads_out_of_the_folder(bare, serve, tmp_path):
    secret = save(tmp_path / "secret.png", squares([(5, 5)]))
    (bare / "link.png").symlink_to(secret)
    client = serve(bare)
    for name in ("../secret.png", str(secret), "..\\secret.png", ".specks/review.sqlite", "link.png"):
        for path, query in (("tile", TILE), ("crop", {"x": 5, "y": 5, "side": 9}), ("levels", {})):
            assert client.get(path, params={"image": name, **query}).status_code == 404
    assert "--follow-links" in client.read("image", image="link.png")["failure"]
    link = httpx.URL(client.link)
    static = f"http://{link.netloc.decode()}/static/{link.params['token']}"
    assert client.get(f"{static}/main.js").status_code == 200
    assert client.get(f"{static}/%2e%2e/server.py").status_code == 404
    assert serve(bare, follow_links=True).get("tile", params={"image": "link.png", **TILE}).status_code == 200


def test_uploads_are_limited_whether_or_not_they_state_their_size(client, monkeypatch):
    monkeypatch.setattr(guard, "MOST_BYTES", 2000)
    stated = client.build_request("POST", "predict", files={"file": ("a.png", bytes(3000))})
    unstated = {"content": iter([stated.read()]), "headers": {"Content-Type": stated.headers["Content-Type"]}}
    assert client.send(stated).status_code == client.post("predict", **unstated).status_code == 413


def test_an_upload_that_unpacks_too_far_or_points_elsewhere_is_refused(client, tmp_path):
    large = io.BytesIO()
    Image.new("1", (11_000, 10_000)).save(large, "PNG")
    assert "limit" in client.post("predict", files={"file": ("a.png", large.getvalue())}).json()["detail"]
    (tmp_path / "secret.raw").write_bytes(bytes(64))
    header = "ObjectType = Image\nNDims = 2\nDimSize = 8 8\nElementType = MET_UCHAR\n"
    header += f"ElementDataFile = {tmp_path}/secret.raw\n"
    assert client.post("preview", files={"file": ("a.mhd", header.encode())}).status_code == 422
