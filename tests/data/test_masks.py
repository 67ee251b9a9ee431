import json
import logging
import warnings

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.data.masks.stored import read_mask
from gpuforest.data.reading import read_store
from gpuforest.data.shapes import draw_shapes
from tests.data.writers import COLOURS, LABELMAP, grey_png, image, npy, packed_png, palette_png, pgm

LABELS = draw_shapes(1, height=120, width=160)[1][0]
COUNTS = np.bincount(LABELS.ravel()).tolist()


@pytest.fixture
def read(tmp_path):
    """Gives each mask in the folder a frame of depth, and reads the dataset."""

    def read(depth=None, **options):
        for mask in tmp_path.glob("*_label.*"):
            frame = np.full(LABELS.shape, 1000, np.uint16) if depth is None else depth
            image(tmp_path / f"{mask.stem.removesuffix('_label')}_depth.png", frame)
        return read_store(gf.open_dataset(tmp_path, 100, **options), 0.001)

    return read


def pixels(store):
    return dict(zip(store.classes.names, store.class_counts.sum(axis=0).tolist(), strict=True))


def smoothed(picture):
    moved = Image.fromarray(picture).transform(
        LABELS.shape[::-1], Image.AFFINE, (1.001, 0, 0.1, 0, 1.002, 0.05), Image.BILINEAR
    )
    return np.asarray(moved)


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_grey_png_gives_the_stored_values(bits, tmp_path):
    values = np.arange(16, dtype=np.uint8).reshape(2, 8) % min(2**bits, 16)
    grey_png(tmp_path / "a.png", values, bits)
    assert np.array_equal(read_mask(tmp_path / "a.png")[0], values)


def test_pgm_gives_the_stored_values(tmp_path):
    pgm(tmp_path / "a.pgm", LABELS, 2)
    assert np.array_equal(read_mask(tmp_path / "a.pgm")[0], LABELS)


def test_255_and_minus_one_are_ignored(read, tmp_path):
    image(tmp_path / "a_label.png", np.array([255, 3, 9], np.uint8)[LABELS])
    npy(tmp_path / "b_label.npy", np.array([-1, 3, 9])[LABELS])
    assert pixels(read()) == {"3": 2 * COUNTS[1], "9": 2 * COUNTS[2]}


def test_0_and_255_are_two_classes_only_if_the_whole_dataset_holds_no_other(read, tmp_path, caplog):
    image(tmp_path / "a_label.png", np.array([0, 255, 255], np.uint8)[LABELS])
    with caplog.at_level(logging.INFO, "gpuforest"):
        assert pixels(read()) == {"0": COUNTS[0], "255": COUNTS[1] + COUNTS[2]}
    assert "two classes" in caplog.text
    image(tmp_path / "b_label.png", np.ones_like(LABELS))
    with pytest.warns(gf.InputWarning, match="white pixels"):
        assert pixels(read()) == {"0": COUNTS[0], "1": LABELS.size}


def test_a_black_and_white_labelmap_names_0_and_255(read, tmp_path):
    image(tmp_path / "a_label.png", np.array([0, 255, 255], np.uint8)[LABELS])
    (tmp_path / "labelmap.txt").write_text("wall:0,0,0::\nthing:255,255,255::\n")
    assert pixels(read()) == {"wall": COUNTS[0], "thing": COUNTS[1] + COUNTS[2]}


def test_transparent_pixels_are_ignored(read, tmp_path):
    image(tmp_path / "a_label.png", np.dstack([COLOURS[LABELS], (LABELS > 0) * np.uint8(255)]))
    assert pixels(read()) == {"#0000ff": COUNTS[2], "#ff0000": COUNTS[1]}


def test_a_value_found_only_where_there_is_no_depth_makes_no_class(read, tmp_path):
    image(tmp_path / "a_label.png", LABELS)
    assert pixels(read((LABELS != 1) * np.uint16(1000))) == {"0": COUNTS[0], "2": COUNTS[2]}


@pytest.mark.parametrize("ignore", [0, "0", "wall", "0,0,0", " 0, 0, 0 ", "#000000", "black"])
@pytest.mark.parametrize("write", [image, palette_png, lambda path, mask: image(path, COLOURS[mask])])
def test_ignore_takes_a_value_a_name_or_a_colour(ignore, write, read, tmp_path):
    write(tmp_path / "a_label.png", LABELS)
    (tmp_path / "labelmap.txt").write_text(LABELMAP)
    assert pixels(read(ignore=ignore)) == {"ball": COUNTS[1], "box": COUNTS[2]}


def test_ignore_takes_a_palettes_colour_and_refuses_nonsense(read, tmp_path):
    palette_png(tmp_path / "a_label.png", LABELS)
    assert pixels(read(ignore="255,0,0")) == {"0": COUNTS[0], "2": COUNTS[2]}
    with pytest.raises(gf.InputError, match="cannot ignore 'wal'"):
        read(ignore="wal")


@pytest.mark.parametrize("form", ["smoothed.png", "jpeg.jpg"])
def test_blurred_colours_snap_to_the_declared_ones_or_are_refused(form, read, tmp_path):
    picture = smoothed(COLOURS[LABELS]) if form == "smoothed.png" else COLOURS[LABELS]
    image(tmp_path / f"a_label{form[-4:]}", picture)
    with pytest.raises(gf.InputError, match=r"a_label.*labelmap\.txt"):
        read()
    # A blend of black and red is nearest to maroon, which the mask does not hold.
    (tmp_path / "labelmap.txt").write_text(LABELMAP + "maroon:100,0,0::\n")
    with pytest.warns(gf.InputWarning, match=r"snapped [\d,]+ pixels in 1 mask"):
        labels = read().labels.reshape(121, 161)[:-1, :-1]
    assert (labels == LABELS).mean() > (0.999 if form == "smoothed.png" else 0.98)


def test_a_smoothed_grey_mask_is_refused_unless_it_is_black_and_white(read, tmp_path):
    image(tmp_path / "a_label.png", smoothed((LABELS > 0) * np.uint8(255)))
    with pytest.warns(gf.InputWarning, match="snapped"):
        assert pixels(read()) == pytest.approx({"0": COUNTS[0], "255": sum(COUNTS[1:])}, rel=0.03)
    image(tmp_path / "a_label.png", smoothed(np.array([0, 100, 255], np.uint8)[LABELS]))
    with pytest.raises(gf.InputError, match=r"a_label\.png has \d+ values that appear only along edges"):
        read()


@pytest.mark.parametrize(("colour", "text"), [((0, 255, 0), "#00ff00"), ((2, 2, 2), "#020202")])
def test_an_undeclared_class_is_not_snapped_away(colour, text, read, tmp_path):
    image(tmp_path / "a_label.png", np.array([*COLOURS[:2], colour], np.uint8)[LABELS])
    (tmp_path / "labelmap.txt").write_text(LABELMAP)
    with pytest.raises(gf.InputError, match=f"a_label.png has an area of {text}"):
        read()
    assert pixels(read(ignore=text)) == {"wall": COUNTS[0], "ball": COUNTS[1], "box": 0}


def test_an_undeclared_value_is_refused(read, tmp_path):
    image(tmp_path / "a_label.png", LABELS)
    (tmp_path / "dataset.json").write_text(json.dumps({"classes": [{"name": "wall", "value": 0}]}))
    with pytest.raises(gf.InputError, match=r"a_label\.png holds 1"):
        read()


def test_palettes_that_differ_between_files_are_noticed(read, tmp_path):
    palette_png(tmp_path / "a_label.png", LABELS)
    palette_png(tmp_path / "b_label.png", 2 - LABELS, COLOURS[::-1])
    with pytest.warns(gf.InputWarning, match=r"is index 0 in .*b_label\.png but 2 in .*a_label\.png"):
        read()


def test_a_palette_that_shows_nothing_gives_way_to_colours_that_do(read, tmp_path):
    palette_png(tmp_path / "a_label.png", LABELS, [(0, 0, 0), (1, 1, 1), (2, 2, 2)])
    assert read().classes.palette[:3].max(axis=1).min() > 100


def test_16_bit_colour_is_not_cut_to_its_high_bytes(tmp_path):
    packed_png(tmp_path / "a.png", np.repeat(LABELS, 3, 1).astype(">u2"), 160, 16, 2)
    assert np.array_equal(read_mask(tmp_path / "a.png")[0], LABELS)
    packed_png(tmp_path / "a.png", COLOURS[LABELS].astype(">u2").reshape(120, -1), 160, 16, 2)
    with pytest.raises(gf.InputError, match="16-bit channels"):
        read_mask(tmp_path / "a.png")


def test_real_png_variants_read_alike_interlaced_or_not(real_data):
    (folder,) = (real_data / "formats").glob("*[sS]uite*")
    for kind, levels in (("0g01", 2), ("0g02", 4), ("0g04", 16), ("0g16", 65536), ("3p02", 4), ("3p04", 16)):
        plain, interlaced = (read_mask(folder / f"bas{order}{kind}.png")[0] for order in "ni")
        assert np.array_equal(plain, interlaced)
        assert levels / 2 <= plain.max() < levels


GREYS = np.array([255, 1, 2], np.uint8)[LABELS]
ALPHA = (LABELS > 0) * np.uint8(255)


def keyed_palette(path):
    picture = Image.fromarray(LABELS)
    picture.putpalette(COLOURS.tobytes())
    picture.save(path, transparency=0)


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        lambda path: image(path, np.dstack([GREYS] * 3)),
        lambda path: image(path, np.dstack([LABELS, LABELS, LABELS, ALPHA])),
        lambda path: image(path, np.dstack([LABELS, ALPHA])),
        lambda path: image(path, LABELS, transparency=0),
        lambda path: image(path, LABELS.astype(np.uint16), transparency=0),
        lambda path: packed_png(path, np.dstack([LABELS, ALPHA]).astype(">u2").reshape(120, -1), 160, 16, 4),
        lambda path: palette_png(path, 2 - LABELS, [(2, 2, 2), (1, 1, 1), (255, 255, 255)]),
        keyed_palette,
    ],
)
def test_one_picture_in_every_colour_type_beside_a_plain_one(write, is_declared, read, tmp_path):
    write(tmp_path / "a_label.png")
    image(tmp_path / "b_label.png", GREYS)
    if is_declared:
        (tmp_path / "labelmap.txt").write_text(LABELMAP)
    assert read().class_counts[:, -2:].tolist() == [COUNTS[1:]] * 2
    assert read().class_counts.sum() == 2 * sum(COUNTS[1:])


def test_a_black_and_white_frame_among_colour_masks_stays_colour(read, tmp_path):
    image(tmp_path / "a_label.png", COLOURS[LABELS])
    image(tmp_path / "b_label.png", np.dstack([ALPHA] * 3))
    image(tmp_path / "c_label.png", np.zeros_like(LABELS))
    counts = pixels(read())
    assert (counts["#000000"], counts["#ffffff"]) == (2 * COUNTS[0] + LABELS.size, sum(COUNTS[1:]))


def test_white_is_never_dropped_from_shades_in_silence(read, tmp_path):
    image(tmp_path / "a_label.png", np.array([0, 128, 255], np.uint8)[LABELS])
    assert pixels(read()) == dict(zip(("0", "128", "255"), COUNTS, strict=True))
    image(tmp_path / "a_label.png", np.array([0, 100, 255], np.uint8)[LABELS])
    with pytest.warns(gf.InputWarning, match=f'takes {COUNTS[2]:,} white pixels.*"value": 255'):
        read()
    with warnings.catch_warnings(action="error"):
        read(ignore=255)
        classes = [{"name": str(value), "value": value} for value in (0, 100, 255)]
        (tmp_path / "dataset.json").write_text(json.dumps({"classes": classes}))
        assert list(pixels(read()).values()) == COUNTS


def test_specks_of_grey_do_not_turn_white_into_no_label(read, tmp_path):
    specked = ALPHA.copy()
    specked[0, :3] = 254
    image(tmp_path / "a_label.png", specked)
    with pytest.raises(gf.InputError, match=r"only 3 pixel.*`ignore=254`"):
        read()
    assert list(pixels(read(ignore="254.0"))) == ["0", "255"]


def test_one_class_is_not_trained_in_silence(read, tmp_path):
    image(tmp_path / "a_label.png", np.array([3, 255, 255], np.uint8)[LABELS])
    with pytest.warns(gf.InputWarning, match="all labelled pixels are of the class 3.*white pixels"):
        read()


def test_a_mask_of_the_same_proportions_is_resized_aloud(read, tmp_path):
    image(tmp_path / "a_label.png", np.kron(LABELS, np.ones((3, 3), np.uint8))[:-1])
    with pytest.warns(gf.InputWarning, match="resized 1 mask"):
        labels = read().labels.reshape(121, 161)[:-1, :-1]
    assert np.array_equal(labels, LABELS)
