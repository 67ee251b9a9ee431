"""Every output of every command, against whatever may lie in its place, a full disk, a kill and another run.

`GPUFOREST_SEEDS=N` runs each with N seeds, in place of one.
"""

import os
import random
import shutil
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest
import typer

import gpuforest as gf
from gpuforest.body.simulation.folder import PLACEHOLDER
from gpuforest.cli import build_app
from gpuforest.core.provenance import LEDGER_NAME, RunningEntry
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


def left_behind():
    return [*Path().rglob("*.partial"), *Path().rglob(".gpuforest-run-*")]


@pytest.fixture(autouse=True)
def short_demo(monkeypatch):
    monkeypatch.setattr(demo, "_KEY_POSES", 2)
    monkeypatch.setattr(demo, "_PICTURED_PEOPLE", 1)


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
        assert left_behind() == [], trial
        assert done.code in (0, 2), trial
        if done.code == 2:
            assert "out" in done.err.splitlines()[-1], trial
            # Any of our files that was replaced was replaced by a whole one.
            shrunk = [each for each in ours if each in before and len(after[each][0]) < len(before[each][0])]
            assert shrunk == [], trial
        if room is None and may_replace:
            assert done.code == 0, trial
            assert path.stat().st_size > len("a year's work\n"), trial
            assert path.is_symlink() or change is linked or after[path][1] == before[path][1], trial
        elif change is read_only and "export" in output.words:  # it holds those very bytes
            assert after[path] == before[path], trial
        elif not may_replace or change is empty:
            assert done.code == 2, trial


@contextmanager
def killed_copy(chance, place, monkeypatch):
    """Copies `out` just before or after one of the block's changes to a file, as a kill would leave it."""
    moments = count(1)

    def moment():
        if chance.randrange(next(moments)) == 0:
            shutil.rmtree(place, ignore_errors=True)
            with suppress(shutil.Error):  # another thread may be writing
                shutil.copytree("out", place)

    def watched(change):
        def change_watched(*arguments):
            moment()
            change(*arguments)
            moment()

        return change_watched

    with monkeypatch.context() as patch:
        for owner, name in ((Path, "replace"), (RunningEntry, "expect"), (RunningEntry, "confirm")):
            patch.setattr(owner, name, watched(getattr(owner, name)))
        yield


@pytest.mark.filterwarnings("ignore::gpuforest.InputWarning")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("output", [each for each in OUTPUTS if "demo" not in each.words], ids=str)
def test_a_killed_run_costs_nothing(output, seed, command, workspace, tmp_path, monkeypatch):
    """What was whole stays so, the next run goes ahead, and an edit after the kill is kept."""
    chance = random.Random(f"{output} {seed}")
    path = Path(output.file)
    words = output.words.split()
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "here"))
    is_rerun = not output.is_slow and chance.random() < 0.5 and "export" not in output.words
    if is_rerun:
        command(*words)
    whole = [path.read_bytes()] if is_rerun else []
    with killed_copy(chance, tmp_path / "killed", monkeypatch):
        assert command(*words).code == 0
    whole += [path.read_bytes(), PLACEHOLDER]
    shutil.rmtree("out")
    shutil.move(tmp_path / "killed", "out")
    assert not is_rerun or path.read_bytes() in whole
    if (
        path.exists() and (content := path.read_bytes()) and path.name != "s"
    ):  # a store that fits is only read
        path.write_bytes(content.replace(b"0", b"1", 1) if b"0" in content else content + b"0")
        before = path.read_bytes()
        command(*words).assert_refused("out")
        assert path.read_bytes() == before
        path.write_bytes(content)
    assert (done := command(*words)).code == 0, done.err
    assert [*Path("out").glob(".gpuforest-run-*")] == []


@pytest.mark.filterwarnings("ignore::gpuforest.InputWarning")
@pytest.mark.parametrize("output", {each.words: each for each in OUTPUTS}.values(), ids=str)
def test_two_runs_never_both_succeed(output, command, workspace, tmp_path, monkeypatch):
    """The second starts when the first is about to put its first file in place, and then the first fails."""
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "here"))
    replace = Path.replace
    seconds = []

    def start_another(partial, path):
        monkeypatch.setattr(Path, "replace", replace)
        seconds.append(command(*output.words.split(), "--overwrite"))
        raise gf.InputError("that is enough")

    monkeypatch.setattr(Path, "replace", start_another)
    command(*output.words.split())
    seconds[0].assert_refused("another run is writing out")
    assert left_behind() == []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_folders_pictures_and_rows_agree(seed, command, workspace, tmp_path, monkeypatch):
    """After any runs, on any frames and with any room, each frame's files and rows are those of one run."""
    chance = random.Random(seed)
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "here"))

    def label(model, source, out, flags):
        return command("label", model, source, "-o", out, "--focal", 60, "--device", "cpu", *flags)

    def results(out, name):
        table = Path(out, "objects.csv")
        rows = (
            [row for row in table.read_text().splitlines() if row.startswith(name)] if table.exists() else []
        )
        return {path.name: path.read_bytes() for path in Path(out).glob(f"{name}*")}, rows

    objects = *(f"--objects={value}" for value in range(1, 8)), "--min-pixels=1"
    for model in ("model", "other"):
        label(model, "data", f"by {model}", [*objects, "--overlay"])
    for _ in range(16):
        source = chance.choice(["data", *map("data/00000{}_depth.png".format, range(4))])
        flags = chance.choice([[], [*objects], [*objects, "--overlay"]])
        with chance.choice([nullcontext(), full_disk(chance.randrange(500, 5000))]):
            done = label(chance.choice(["model", "other"]), source, "out", flags)
        for name in map("{:06d}".format, range(4)):
            files, rows = results("out", name)
            has_objects = f"{name}_objects.png" in files
            wholes = [results(f"by {model}", name) for model in ("model", "other")]
            assert wholes[0][1] != wholes[1][1]
            fits = [files.items() <= own.items() and rows == theirs * has_objects for own, theirs in wholes]
            assert any(fits), (name, source, flags, done.err)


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
