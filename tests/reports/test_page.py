import base64
import io
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.reports.assessment import assess

NAMES = ["<script>document.title='run'</script>", "=1+1", '"><b>$x^$ & é']
DEPTH, LABELS = draw_shapes(12, seed=2)  # the frames of `shapes_folder`


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())


@pytest.fixture(scope="module")
def named_model():
    data = gf.Dataset.from_arrays(*draw_shapes(8), FOCAL_PX, class_names=dict(enumerate(NAMES)))
    return gf.RandomForest(2, 8, pixels=300, device="cpu").fit(data)


@pytest.fixture
def report_file(named_model, command, shapes_folder, tmp_path):
    named_model.save(tmp_path / "model")
    Image.fromarray((LABELS[4] + 1) % 3).save(shapes_folder / "04_label.png")
    outcome = command(
        "evaluate", tmp_path / "model", shapes_folder, "--report", tmp_path / "r.html", "--json"
    )
    assert outcome.code == 0
    return tmp_path / "r.html", json.loads(outcome.out)


def check_names_stay_text(page):
    assert not page.tags & {"script", "b"}
    assert all(page.texts.count(name) >= 3 for name in NAMES)


def test_the_page_is_whole_and_names_stay_text(report_file):
    path, scores = report_file
    page = Page(path.read_text(encoding="utf-8"))
    check_names_stay_text(page)
    assert f"{scores['mean_iou']:.1%}" in page.texts
    assert all(f"{entry['iou']:.1%}" in page.texts for entry in scores["classes"])
    assert next(text for text in page.texts if text in [f"{i:02}" for i in range(12)]) == "04"
    assert len(page.links) == 3 + 1 + 6 * 4  # the charts, the scale of confidence, and the worst frames
    for link in page.links:
        kind, _, content = link.partition(",")
        assert kind == "data:image/png;base64"
        assert np.asarray(Image.open(io.BytesIO(base64.b64decode(content))).convert("L")).std() > 5


def test_in_a_browser(report_file, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run(
        [browser, *flags, "--dump-dom", report_file[0].as_uri()], capture_output=True, timeout=120, check=True
    ).stdout.decode()
    check_names_stay_text(Page(shown))
    assert "<title>model on shapes</title>" in shown


def test_calibration_and_the_worst_frames_match_a_plain_count(forest, shapes_folder):
    details = assess(forest, shapes_folder).details
    proba, valid = forest.predict_proba(DEPTH, FOCAL_PX), DEPTH > 0
    is_right = proba.argmax(axis=3) == LABELS
    wrong = [1 - right[seen].mean() for right, seen in zip(is_right, valid, strict=True)]
    assert [miss.wrong_share for miss in details.worst] == pytest.approx(sorted(wrong, reverse=True)[:6])
    confidence, right = proba.max(axis=3)[valid].astype(float), is_right[valid]
    tenths = np.minimum(confidence * 10, 9).astype(int)
    gaps = [abs((confidence - right)[tenths == tenth].sum()) for tenth in range(10)]
    assert details.calibration_error == pytest.approx(sum(gaps) / len(right), abs=1e-4)
