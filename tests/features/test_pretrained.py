"""The pretrained family: on a tiny network of the same architecture, and once on the real one."""

import importlib.util
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.core.families import COLOUR, FAMILIES, Family
from gpuforest.features import backbones, hub
from tests.backends.cases import file_bytes
from tests.labelling.test_dlpack import GpuTensor
from tests.needs import need


def stripes(seed, n_frames=3):
    """Pictures whose two halves have stripes in different directions, and their masks."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((48, 64))
    masks = np.stack([(x < rng.integers(16, 48)) ^ (i % 2) for i in range(n_frames)]).astype(np.uint8)
    grey = np.where(masks, x, y) // 2 % 2 * 160 + rng.integers(40, size=masks.shape)
    return np.stack([grey] * 3, axis=3).astype(np.uint8), masks


PICTURES, MASKS = stripes(0)
NEW_PICTURES, NEW_MASKS = stripes(1)


@pytest.fixture(scope="module")
def transformers():
    need(importlib.util.find_spec("transformers"), "the pretrained extra is not installed")
    return importlib.import_module("transformers")


def save_network(transformers, folder, seed=0, kind="dinov2"):
    sizes = {
        "hidden_size": 48,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "patch_size": 4,
        "image_size": 16,
    }
    if kind == "resnet":
        sizes = {"embedding_size": 4, "hidden_sizes": [4, 4, 4, 40], "depths": [1] * 4}
    transformers.set_seed(seed)
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes)).save_pretrained(
        folder
    )
    return folder


@pytest.fixture
def tiny(transformers, tmp_path):
    return save_network(transformers, tmp_path / "tiny")


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch):
    monkeypatch.setattr(backbones, "_RECENT", backbones._RecentMaps())


def forest(backbone, **settings):
    return gf.RandomForest(
        3, 6, features="dinov2", backbone=backbone, pixels=300, **{"device": "cpu"} | settings
    )


def test_the_real_network_tells_textures_apart(transformers, tmp_path):
    forest(None).fit(PICTURES[:2], MASKS[:2]).save(tmp_path / "m")
    model = gf.load(tmp_path / "m")
    assert model.describe()["backbone"]["source"] == "facebook/dinov2-small"
    assert model.score(NEW_PICTURES[:2], NEW_MASKS[:2]) > 0.9


@pytest.mark.parametrize("kind", ["dinov2_with_registers", "vit", "resnet"])
def test_other_architectures_give_maps_of_the_whole_picture(transformers, kind, tmp_path):
    network = hub.open_network(str(save_network(transformers, tmp_path, kind=kind)), "")
    assert network(PICTURES[0], 12, 1).shape[:2] == (3, 4)


def test_the_commands_train_and_label_and_follow_weights_that_have_moved(command, tiny, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    for i, (picture, mask) in enumerate(zip(PICTURES, MASKS, strict=True)):
        Image.fromarray(picture).save(data / f"{i}_colour.png")
        Image.fromarray(mask).save(data / f"{i}_label.png")
    model = tmp_path / "m.gpuforest"
    settings = "--features", "dinov2", "--backbone", tiny, "--trees", 2, "--pixels", 300, "--device", "cpu"
    assert command("train", data, "-o", model, *settings).code == 0
    assert str(tiny) in command("inspect", model).out
    before = command("evaluate", model, data, "--json").json["mean_iou"]
    assert before > 0.85
    moved = tiny.rename(tmp_path / "moved")
    command("label", model, data, "-o", tmp_path / "out").assert_refused(tiny, "--backbone")
    assert command("label", model, data, "-o", tmp_path / "out", "--backbone", moved).code == 0
    assert command("evaluate", model, data, "--json", "--backbone", moved).json["mean_iou"] == before


def test_other_weights_are_refused(transformers, tiny, tmp_path):
    forest(tiny).fit(PICTURES, MASKS).save(tmp_path / "m")
    other = save_network(transformers, tmp_path / "other", seed=1)
    with pytest.raises(gf.InputError, match="does not have the weights"):
        gf.load(tmp_path / "m", backbone=other).predict(PICTURES)
    shutil.copy(other / "model.safetensors", tiny)
    with pytest.raises(gf.InputError, match="does not have the weights"):
        gf.load(tmp_path / "m").predict(PICTURES)


def test_code_that_a_network_names_is_not_run(tiny, tmp_path):
    (tiny / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((tiny / "config.json").read_text())
    config |= {"auto_map": {"AutoModel": "own.Model", "AutoConfig": "own.Config"}}
    (tiny / "config.json").write_text(json.dumps(config))
    forest(tiny).fit(PICTURES, MASKS)
    assert "auto_map" not in hub._architecture(tiny)
    (tiny / "config.json").write_text(json.dumps(config | {"model_type": "own"}))
    with pytest.raises(gf.InputError, match="one of the kinds dinov2"):
        forest(tiny).fit(PICTURES, MASKS)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
def test_a_damaged_network_is_named(tiny, file):
    (tiny / file).write_bytes((tiny / file).read_bytes()[:200])
    with pytest.raises(gf.InputError, match="tiny is damaged"):
        forest(tiny).fit(PICTURES, MASKS)


def test_with_no_connection_the_message_says_what_to_do(transformers, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(gf.InputError, match=r"lab/network .* on another machine"):
        forest("lab/network").fit(PICTURES, MASKS)


def test_without_the_extra_the_message_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(gf.InputError, match=r"gpuforest\[pretrained\]"):
        forest("lab/network").fit(PICTURES, MASKS)


def test_the_other_families_import_no_network():
    code = "import sys, gpuforest.models.methods.forest; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_backbone_needs_its_family():
    with pytest.raises(gf.InputError, match="add dinov2"):
        gf.RandomForest(backbone="lab/network")


class Blocks:
    """A network whose maps are each block's 48 numbers. On a card it gives them as PyTorch would."""

    revision = ""
    digest = "blocks"
    on_gpu = False
    n_calls = 0

    def __init__(self, source, revision):
        pass

    def runs_on_gpu(self):
        return self.on_gpu

    def __call__(self, image, patches, threads):
        Blocks.n_calls += 1
        maps = image.reshape(12, 4, 16, 12).transpose(0, 2, 1, 3).reshape(12, 16, 48).astype(np.float16)
        return maps if isinstance(maps, np.ndarray) else GpuTensor(maps)


@pytest.fixture
def blocks(monkeypatch):
    monkeypatch.setitem(FAMILIES, "dinov2", Family(COLOUR, f"{__name__}:Blocks", "lab/blocks"))
    monkeypatch.setattr(Blocks, "n_calls", 0)


def test_each_frame_goes_through_the_network_once(blocks):
    pictures, masks = stripes(2, 12)
    data = gf.Dataset.from_arrays(None, masks, colour=pictures)
    models = [forest(None).fit(data[:10]), forest(None, random_state=1).fit(data[2:])]
    with pytest.warns(gf.InputWarning, match="were trained on"):
        gf.combine(models).evaluate(data)
    models[0].predict(pictures)
    assert Blocks.n_calls == 12


@pytest.mark.parametrize("backend", ["cuda"], indirect=True)
@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_card_gives_the_same_wherever_the_network_runs(blocks, backend, on_gpu, monkeypatch):
    expected = forest(None).fit(PICTURES, MASKS)
    labels = expected.predict(NEW_PICTURES[0])
    monkeypatch.setattr(backbones, "_RECENT", backbones._RecentMaps())
    monkeypatch.setattr(Blocks, "on_gpu", on_gpu)
    model = forest(None, device=backend).fit(PICTURES, MASKS)
    assert file_bytes(model) == file_bytes(expected)
    for _ in range(2):  # the second call would be a graph's
        assert np.array_equal(model.predict(NEW_PICTURES[0]), labels)


def test_maps_made_on_a_card_stay_there(blocks, card, new_cuda, monkeypatch):
    model = forest(None).fit(PICTURES, MASKS).set_params(device=new_cuda())
    monkeypatch.setattr(Blocks, "on_gpu", True)
    model.predict(NEW_PICTURES[0])
    card.reset_counts()
    labels = model.predict(NEW_PICTURES[1])
    assert card.counts["downloaded_bytes"] == labels.nbytes
    assert card.counts["uploaded_bytes"] == NEW_PICTURES[1].nbytes + 2 * labels.size  # with its flat depth
