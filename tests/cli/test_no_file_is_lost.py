"""Every output of every command, against whatever may lie in its place and a disk that may be full.

`GPUFOREST_SEEDS=N` runs each with N seeds, in place of one.
"""

import os
import random
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

import gpuforest as gf
from gpuforest.cli import build_app
from gpuforest.core.provenance import LEDGER_NAME
from gpuforest.reports import demo
from tests.disk import full_disk

SEEDS = range(int(os.environ.get("GPUFOREST_SEEDS", "1")))
TINY = "--pixels 20 --features depth --device cpu --threads 1"
LABEL = "label model data --frames 2 --camera camera.txt --device cpu"
SIMULATE = "simulate -o out --frames 2 --width 32 --height 32 --threads 1"


@dataclass(frozen=True)
class Output:
    words: str
    file: str
    inputs: str = "data/000001_depth.png data/dataset.json"
    is_slow: bool = False  # so only some of the runs that succeed are tried

    def __str__(self):
        return f"{self.words.split()[0]} {self.file}"


LABEL_INPUTS = "model camera.txt data/000001_depth.png data/dataset.json"
WITH_MASKS = "data/000001_depth.png data/000000_label.png data/dataset.json"
OUTPUTS = [
    Output(f"train data -o out/m --trees 1 --max-depth 2 {TINY}", "out/m", WITH_MASKS),
    Output(f"train data -o out/m --trees 1 --max-depth 2 --store out/s {TINY}", "out/s", WITH_MASKS),
    Output("track data --frames 2 -o out", "out/000001_people.png", is_slow=True),
    Output("track data --frames 2 --joints out/j.csv", "out/j.csv", is_slow=True),
    Output("track data --frames 2 --bvh out", "out/1.bvh", is_slow=True),
    Output("combine model other -o out/m", "out/m", "model other"),
    Output("export model -o out", "out/model.bin", "model"),
    Output("export model -o out", "out/CMakeLists.txt", "model"),
    Output(f"{LABEL} -o out", "out/000001_label.png", LABEL_INPUTS),
    Output(f"{LABEL} -o out --overlay", "out/000001_overlay.png", LABEL_INPUTS),
    Output(f"{LABEL} -o out --confidence", "out/000001_confidence.png", LABEL_INPUTS),
    Output(f"{LABEL} -o out --cloud", "out/000001_cloud.ply", LABEL_INPUTS),
    Output(f"{LABEL} -o out --objects neck", "out/000001_objects.png", LABEL_INPUTS),
    Output(f"{LABEL} -o out --objects neck", "out/objects.csv", LABEL_INPUTS),
    Output(f"{LABEL} --counts out/n.csv", "out/n.csv", LABEL_INPUTS),
    Output(f"{LABEL} --joints out/j.csv", "out/j.csv", LABEL_INPUTS),
    Output(f"{LABEL} --view-file out/v.rrd", "out/v.rrd", LABEL_INPUTS),
    Output(
        "evaluate model data --report out/r.html", "out/r.html", f"model data/joints.csv {WITH_MASKS}", True
    ),
    Output(
        f"compare data --test data --method forest --plot out/p.png {TINY}", "out/p.png", WITH_MASKS, True
    ),
    Output(
        f"compare data --test data --method forest --plot out/p.svg {TINY}", "out/p.svg", WITH_MASKS, True
    ),
    Output("inspect data --frames 2 --previews out", "out/000001.png"),
    Output("inspect data --frames 2 --focal 60 --export out", "out/depth/000001.png"),
    Output(SIMULATE, "out/000001_depth.png", ""),
    Output(SIMULATE, "out/dataset.json", ""),
    Output(SIMULATE, "out/joints.csv", ""),
    Output(f"{SIMULATE} --store", "out/simulated.store", ""),
    Output("demo -o out --frames 10 --threads 1", "out/demo.png", "", True),
]


# Each of these puts something in the place of an earlier run's file.
def unchanged(path, other):
    path.chmod(0o640)


def empty(path, other):
    path.write_bytes(b"")


def edited(path, other):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def read_only(path, other):
    path.chmod(0o444)


def copied(path, other):
    shutil.copyfile(other, path)


def linked(path, other):
    path.unlink()
    path.symlink_to(other.resolve())


def hard_linked(path, other):
    path.unlink()
    path.hardlink_to(other)


def backed_up(path, other):
    Path("backup").hardlink_to(path)


def looped(path, other):
    path.unlink()
    path.symlink_to(path.name)


def folder(path, other):
    path.unlink()
    path.mkdir()
    (path / "notes.txt").write_text("mine")


ALWAYS, ON_REQUEST, NEVER = "always", "with --overwrite", "never"
FLAG_TRIED = {ALWAYS: [False], ON_REQUEST: [False, True], NEVER: [True]}


def situations(output, chance):
    """What is done to the file, with which other file, and when the command may replace the result."""
    mine = Path("mine.txt")
    yield from ((change, mine, ALWAYS) for change in (unchanged, empty, backed_up))
    yield from ((change, mine, ON_REQUEST) for change in (edited, read_only, copied, linked, hard_linked))
    yield copied, Path(chance.choice(["data/000002_label.png", "data/dataset.json"])), ON_REQUEST
    yield from ((change, mine, NEVER) for change in (looped, folder))
    for name in output.inputs.split():
        yield chance.choice([linked, hard_linked]), Path(name), NEVER


def files_here():
    paths = (Path(place, name) for place, _, names in os.walk(".") for name in names)
    return {
        path: (os.readlink(path) if path.is_symlink() else path.read_bytes(), path.lstat().st_mode)
        for path in paths
        if path.name != LEDGER_NAME
    }


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("workspace")
    gf.write_dataset(gf.SimulatorSettings(5, 64, 48), root / "data", 4, 1)
    for seed, name in enumerate(["model", "other"]):
        forest = gf.RandomForest(1, 6, pixels=200, features="depth", random_state=seed)
        forest.fit(gf.open_dataset(root / "data")).save(root / name)
    (root / "camera.txt").write_text("60 60 32 24")
    (root / "mine.txt").write_text("a year's work\n")
    return root


@pytest.mark.filterwarnings("ignore::gpuforest.InputWarning")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("output", OUTPUTS, ids=str)
def test_no_foreign_byte_changes(output, seed, command, workspace, tmp_path, monkeypatch):
    if output.file.endswith(".rrd") and not find_spec("rerun"):
        pytest.skip("Rerun is not installed")
    monkeypatch.setattr(demo, "_KEY_POSES", 2)
    monkeypatch.setattr(demo, "_PICTURED_PEOPLE", 1)
    chance = random.Random(f"{output} {seed}")
    path = Path(output.file)
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "first"))
    assert (done := command(*output.words.split())).code == 0, done.err
    ours = {each for each in files_here() if each.parts[0] == "out"}
    size = path.stat().st_size
    trials = [
        (*situation, overwrite, chance.choice([None, None, chance.randrange(size // 2)]))
        for situation in situations(output, chance)
        for overwrite in FLAG_TRIED[situation[2]]
    ]
    chance.shuffle(trials)
    trials.append((empty, None, ALWAYS, False, chance.randrange(size // 2)))
    n_written = 0
    for number, (change, other, when, overwrite, room) in enumerate(trials):
        may_replace = when == ALWAYS or (when == ON_REQUEST and overwrite)
        n_written += may_replace
        if may_replace and output.is_slow and n_written > 1:
            continue
        monkeypatch.chdir(shutil.copytree(tmp_path / "first", tmp_path / str(number)))
        change(path, other)
        before = files_here()
        with nullcontext() if room is None else full_disk(room):
            done = command(*output.words.split(), *["--overwrite"] * overwrite)
        after = files_here()
        trial = f"{change.__name__} {other}, {overwrite=}, {room=}: {done.err}"

        may_change = ours - {path}
        if may_replace:
            may_change |= {path, other} if change is linked else {path}
        lost = [each for each in before.keys() - may_change if after.get(each) != before[each]]
        assert lost == [], trial
        assert [each for each in after if each.suffix == ".partial"] == [], trial
        assert done.code in (0, 2), trial
        if done.code == 2:
            assert "out" in done.err.splitlines()[-1], trial
        if room is None and may_replace:
            assert done.code == 0, trial
            assert path.stat().st_size > len("a year's work\n"), trial
            assert path.is_symlink() or change is linked or after[path][1] == before[path][1], trial
        elif change is read_only and "export" in output.words:  # it holds those very bytes
            assert after[path] == before[path], trial
        elif not may_replace or change is empty:
            assert done.code == 2, trial


def test_every_command_that_writes_is_tried():
    """`paint` edits its own project, and refuses any other folder that holds a file."""
    commands = typer.main.get_command(build_app()).commands
    with_flag = {name for name, each in commands.items() if any(p.name == "overwrite" for p in each.params)}
    assert (
        with_flag == {output.words.split()[0] for output in OUTPUTS} == commands.keys() - {"doctor", "paint"}
    )


@pytest.mark.parametrize("place", ["data", "data/project", "mine.txt", "mine.txt/project", "loop", ".", "-"])
def test_paint_takes_no_folder_of_the_users(place, command, workspace, tmp_path, monkeypatch):
    pytest.importorskip("starlette")
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "here"))
    Path("loop").symlink_to("loop")
    before = files_here()
    command("paint", "data", "-o", place, "--port", 0, "--no-browser").assert_refused(place)
    assert files_here() == before
