"""The order of frames, the times in their names, and which colour goes with which depth."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.data.layouts.order import in_frame_order, recording_of, stamps_of
from gpuforest.paint.sources import open_for_painting
from gpuforest.streams.sources import open_source
from tests.streams.results import lines_of

pytestmark = pytest.mark.filterwarnings("error::gpuforest.InputWarning")
WITH_COLOUR = "depth", "colour"
T = 1_700_000_000


def put(folder, names, values, size=(6, 8)):
    """Flat images, each of which holds its value: colour, a mask or depth, as its name says."""
    for name, value in zip(names, values, strict=True):
        path = folder / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        words = name.lower().replace("to_color", "")
        if "label" in words:
            pixels = np.full(size, value, np.uint8)
        elif "rgb" in words or "color" in words.replace("depth_color", ""):
            pixels = np.full((*size, 3), value, np.uint8)
        else:
            pixels = np.full(size, 1000 + value, np.uint16)
        Image.fromarray(pixels).save(path)


def pairs_in(frames):
    return [(int(frame.depth[0, 0]) - 1000, int(frame.colour[0, 0, 0])) for frame in frames]


def streamed(path, **options):
    return pairs_in(open_source(path, **options).using(WITH_COLOUR))


@pytest.mark.parametrize(
    ("names", "times_s"),
    [
        ("1 2 10", None),
        ("a2/9 a2/10 a10/1", None),
        ("1.1 1.2 1.10", None),
        ("1.0001 1.0002 1.0003", None),
        (f"{T}_000001 {T}_000002 {T}_000003", None),
        ("20231114_221320_1 20231114_221320_2 20231114_221321_1", None),
        (f"{T}.05 {T}.25 {T}.5", (T + 0.05, T + 0.25, T + 0.5)),
        (f"{T}.50000000 {T}.250000000 {T + 1}.0", (T + 0.05, T + 0.25, T + 1)),
        (f"{T}_50000000 {T}_250000000", (T + 0.05, T + 0.25)),
        (f"f_{T}050 f_{T}250", (T + 0.05, T + 0.25)),
        (f"{T}050.5 {T}250.25", (T + 0.0505, T + 0.25025)),
        (f"9_{T}050000 10_{T}250000", (T + 0.05, T + 0.25)),
        (f"{T}050000000 {T}250000000", (T + 0.05, T + 0.25)),
        (f"a_{T}.2 a_{T}.3 b_{T}.1 b_{T}.2", (T + 0.2, T + 0.3, T + 0.1, T + 0.2)),
        ("2023-11-14_22-13-20.05 2023-11-14_22-13-20.250", (T + 0.05, T + 0.25)),
        ("20231114_221320_050 20231114221320250", (T + 0.05, T + 0.25)),
        ("7_950ms 8_1250ms", (0.95, 1.25)),
        ("0.05 0.1 0.15", (0.05, 0.1, 0.15)),
        ("9.967000 10.000000", (9.967, 10)),
    ],
)
def test_order_and_times(names, times_s):
    names = names.split()
    assert in_frame_order(random.Random(1).sample(names, len(names))) == in_frame_order(names[::-1]) == names
    stamps = stamps_of(names)
    found = [stamps[name].time_ns / 1e9 for name in names if name in stamps]
    assert found == pytest.approx(times_s or [], abs=1e-6, rel=0)


def test_datasets_streams_and_painting_agree(tmp_path):
    numbers = range(1, 13)
    for form in ("depth/{}", "rgb/{}", "labels/{}"):
        put(tmp_path, map(form.format, numbers), numbers)
    data = gf.open_dataset(tmp_path).using(WITH_COLOUR)
    frames = [data.frame(i) for i in range(len(data))]
    offers = open_for_painting(str(tmp_path), None, None).offers
    expected = [(n, n) for n in numbers]
    assert pairs_in(frames) == streamed(tmp_path) == pairs_in(each.read() for each in offers) == expected
    assert [frame.mask[0, 0] for frame in frames] == [*numbers]


@pytest.mark.parametrize(
    ("depth", "colour"),
    [
        ("depth/{s:.6f}", "rgb/{s:.6f}"),
        ("take/depth/{ms}000000", "take/color/{ms}000000"),
        ("{s:.3f}_depth", "{s:.3f}_rgb"),
        ("Depth_{ms}_{i}", "Color_{ms}_{i}"),
        ("depth_8x6_{i}_{ms}", "color_16x12_{i}_{ms}"),
        ("Depth_8x6_{i}_{short}ms", "Color_8x6_{i}_{short}ms"),
        ("take_Depth_{ms}.25", "take_Color_{ms}.75"),
    ],
)
def test_colour_is_paired_by_nearest_time(depth, colour, tmp_path):
    def names(form, times_ms):
        return [form.format(i=i, s=T + t / 1000, ms=1000 * T + t, short=t) for i, t in enumerate(times_ms)]

    put(tmp_path, names(depth, (112, 145, 179)), (1, 2, 3))
    put(tmp_path, names(colour, (68, 101, 134, 183)), (9, 1, 2, 3))
    assert streamed(tmp_path) == [(1, 1), (2, 2), (3, 3)]
    assert streamed(tmp_path / f"{names(depth, (112, 145))[1]}.png") == [(2, 2)]


def test_each_camera_keeps_its_own_colour(tmp_path):
    put(tmp_path, [f"depth/cam_{c}_{T}.{t}" for c in "01" for t in (100, 200)], (1, 2, 3, 4))
    put(tmp_path, [f"rgb/cam_{c}_{T}.{t + 9 - 8 * c}" for c in (0, 1) for t in (100, 200)], (1, 2, 3, 4))
    assert streamed(tmp_path) == [(n, n) for n in (1, 2, 3, 4)]


def test_a_mask_may_be_named_after_the_colour(tmp_path):
    put(tmp_path, [f"depth/{T}.{t}" for t in (100, 133, 166, 200)], (1, 2, 3, 4))
    for folder in ("rgb", "labels"):
        put(tmp_path, [f"{folder}/{T}.{t}" for t in (130, 195)], (2, 4))
    with pytest.warns(gf.InputWarning, match="skipping 2 depth"):
        data = gf.open_dataset(tmp_path)
    assert [(data.frame(i).depth[0, 0], data.frame(i).mask[0, 0]) for i in (0, 1)] == [(1002, 2), (1004, 4)]


@pytest.mark.parametrize(
    ("depth", "colour"), [(f"depth/{T}.100", f"rgb/{T}.110"), ("aligned_depth/7", "color/7")]
)
def test_outlines_may_be_drawn_on_the_colour(depth, colour, tmp_path):
    put(tmp_path, [depth, colour], (1, 1))
    shape = {"label": "box", "points": [[0, 0], [3, 5]], "shape_type": "rectangle"}
    drawn = {"imagePath": f"{Path(colour).name}.png", "imageHeight": 6, "imageWidth": 8, "shapes": [shape]}
    (tmp_path / f"{colour}.json").write_text(json.dumps(drawn))
    assert gf.open_dataset(tmp_path).frame(0).mask[2].tolist() == [1] * 4 + [0] * 4


def test_frames_in_numbered_folders_are_one_recording():
    names = "a/9/depth", "a/10/depth", "a/9", "a/kitchen/depth", "a/9/depth_1", "depth"
    assert [*map(recording_of, names)] == ["a", "a", "a", "a/kitchen", "a/9", ""]


@pytest.mark.parametrize(
    "line", ["{0} rgb/{1}.png {0} depth/{2}.png", "{0} ./depth/{2}.png\t{0} rgb/{1}.png\r"]
)
@pytest.mark.parametrize("times", [(0, 1), (5.25, 5.5)])
def test_associations_come_before_names(line, times, tmp_path):
    put(tmp_path, ["depth/a", "depth/b", "rgb/a", "rgb/b"], (1, 2, 2, 1))
    lines = "# made by associate.py", line.format(times[0], "b", "a"), line.format(times[1], "a", "b")
    (tmp_path / "associations.txt").write_text("\n".join(lines), "utf-8-sig")
    assert streamed(tmp_path) == [(1, 1), (2, 2)]
    assert streamed(tmp_path / "depth/b.png") == [(2, 2)]
    assert [frame.time_s for frame in open_source(tmp_path)] == ([*times] if times[0] else [None, None])


def test_a_frame_with_no_colour_of_its_moment_takes_none(tmp_path):
    put(tmp_path, [f"depth/{T}.100", f"depth/{T}.400", f"depth/{T + 2}.000", f"rgb/{T}.100"], (1, 2, 3, 1))
    with pytest.warns(gf.InputWarning, match="2 of the 3 frames"):
        assert streamed(tmp_path) == [(1, 1)]


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ("aligned_depth/0", (3, 2)),
        ("aligned_depth_to_color/0", (3, 2)),
        ("depth_registered/0", (3, 2)),
        ("0_aligned_depth", (3, 2)),
        ("color_aligned/0", (1, 3)),
        ("transformed_depth/0 transformed_color/0", (3, 2)),
    ],
)
def test_what_was_aligned_is_preferred(others, expected, command, plain_file, tmp_path):
    folder = tmp_path / "data"
    put(folder, ["depth/0", "color/0", "labels/0"], (1, 2, 7))
    put(folder, others.split(), [3, 4][: len(others.split())])
    for _ in range(2):  # its own labels among the frames change nothing
        frame = gf.open_dataset(folder).using(WITH_COLOUR).frame(0)
        assert (pairs_in([frame]), streamed(folder), frame.mask[0, 0]) == ([expected], [expected], 7)
        assert command("label", plain_file, folder, "-o", folder, "--focal", 8).code == 0
    assert streamed(folder, depth_files="depth/*.png")[0][0] == 1


@pytest.mark.parametrize("scale", [4, 0.5])
def test_colour_of_the_depths_proportions_is_scaled(scale, tmp_path):
    put(tmp_path, ["0_depth", "0_label"], (1, 1), (12, 16))
    colour = np.zeros((int(12 * scale), int(16 * scale), 3), np.uint8)
    colour[:, colour.shape[1] // 2 :] = 10, 20, 200
    Image.fromarray(colour).save(tmp_path / "0_rgb.png")
    for frame in (
        gf.open_dataset(tmp_path).using(WITH_COLOUR).frame(0),
        *open_source(tmp_path).using(WITH_COLOUR),
    ):
        assert (frame.colour[:, :7] == 0).all()
        assert (frame.colour[:, 9:] == (10, 20, 200)).all()


@pytest.mark.parametrize(
    ("names", "flags", "times_s"),
    [
        (f"{T}.1 {T}.2 {T + 1}.3", [], [T + 0.1, T + 0.2, T + 1.3]),
        ("1 2 10", ["--frame-rate", 4], [0, 0.25, 0.5]),
    ],
)
def test_track_gives_the_times_that_it_used(names, flags, times_s, command, tmp_path):
    put(tmp_path, names.split(), (1, 2, 3), (48, 64))
    *frames, _ = lines_of(command("track", tmp_path, "--json", "--focal", 57, *flags))
    assert [(frame["frame"], frame["time_s"]) for frame in frames] == [
        *zip(names.split(), times_s, strict=True)
    ]
