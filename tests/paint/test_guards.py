"""Every request here goes to the test's own server on the loopback. Other names appear only in headers."""

import socket

import pytest

from gpuforest.paint.guards import is_own_host
from gpuforest.paint.routes import MOST_REQUEST_BYTES
from tests.paint.studio import contents

PRIVATE = [
    "/",
    *(f"/api/{name}" for name in ["state", "frames", "picture", "thumbnail", "mask", "prediction"]),
]
EDIT = b'{"kind": "add class", "id": "1", "tab": "a"}'


def test_all_but_the_pages_code_needs_the_token(studio, project):
    before = contents(project)
    for token in ({}, {"token": ""}, {"token": studio.token[:-1]}, {"token": "é"}):
        assert {studio.client.get(path, params=token | {"frame": "0"}).status_code for path in PRIVATE} == {
            403
        }
        assert studio.client.post("/api/edit", params=token, content=EDIT).status_code == 403
    assert contents(project) == before
    answers = [studio.client.get(path, params={"token": studio.token, "frame": "0"}) for path in PRIVATE]
    assert {answer.status_code for answer in answers} == {200}
    assert "default-src 'self'" in answers[0].headers["Content-Security-Policy"]
    assert studio.client.get("/page/main.js").headers["Content-Type"].startswith("text/javascript")


def test_another_site_is_refused_even_with_the_token(studio, project):
    def status(**headers):
        query = {"token": studio.token}
        return studio.client.post("/api/edit", params=query, content=EDIT, headers=headers).status_code

    before = contents(project)
    assert status(Host="other.invalid") == 403
    assert status(Host="other.invalid", Origin="http://other.invalid") == 403
    assert {status(Origin=each) for each in ("http://other.invalid", "null", "http://127.0.0.1:1")} == {403}
    assert contents(project) == before
    assert status(Origin=studio.root) == 200


@pytest.mark.parametrize(
    ("header", "listening_on", "is_own"),
    [
        ("localhost:9000", "127.0.0.1", True),
        ("[::1]:80", "::1", True),
        ("127.0.0.1.other.invalid", "127.0.0.1", False),
        ("192.0.2.7:8642", "127.0.0.1", False),
        ("192.0.2.7:8642", "0.0.0.0", True),
        (f"{socket.gethostname()}:8642", "0.0.0.0", True),
        ("other.invalid", "0.0.0.0", False),
        ("[", "0.0.0.0", False),
        ("", "0.0.0.0", False),
    ],
)
def test_which_hosts_are_its_own(header, listening_on, is_own):
    assert is_own_host(header, listening_on) == is_own


def test_no_other_file_is_served(studio, frames, tmp_path):
    outside = tmp_path / "private_depth.png"
    outside.write_bytes((frames / "0_depth.png").read_bytes())
    for name in ("../private", str(outside), str(tmp_path / "private"), "0_depth.png"):
        assert {studio.get(what, frame=name).status_code for what in ("picture", "mask", "thumbnail")} == {
            404
        }
    for path in (
        "/page/%2e%2e/routes.py",
        "/page/..%2froutes.py",
        f"/page/{outside}",
        "/page/%2e%2e/api/state",
    ):
        assert studio.client.get(path).status_code == 404


def test_a_request_has_a_largest_size(studio, project):
    before = contents(project)
    body = EDIT + b" " * MOST_REQUEST_BYTES
    for content in (body, iter([body])):  # the second declares no length
        assert (
            studio.client.post("/api/edit", params={"token": studio.token}, content=content).status_code
            == 413
        )
    assert contents(project) == before
