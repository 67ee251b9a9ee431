"""Photos and micrographs with no depth, in the layouts and the forms in which people have them."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image

import gpuforest as gf
from tests.data.writers import palette_png

pytestmark = pytest.mark.filterwarnings("error::gpuforest.InputWarning")


def scene(shift=0):
    """A mask of three classes, and a photo in which each has a colour of its own."""
    mask = np.zeros((48, 64), np.uint8)
    mask[6:22, 4 + shift : 28 + shift] = 1
    mask[28:42, 34 - shift : 54 - shift] = 2
    colours = np.array([(60, 60, 60), (200, 110, 90), (200, 220, 240)])
    noise = np.random.default_rng(shift).integers(-8, 9, (*mask.shape, 3))
    return mask, (colours[mask] + noise).astype(np.uint8)


MASKS, PHOTOS = map(np.array, zip(*map(scene, (0, 3, 6)), strict=True))


def forest(**settings):
    return gf.RandomForest(2, 6, pixels=600, device="numpy", **settings)


@pytest.mark.parametrize(
    "fit",
    [
        lambda model: model.fit(PHOTOS, MASKS),
        lambda model: model.fit(list(PHOTOS), MASKS),
        lambda model: model.fit(masks=MASKS, colour=PHOTOS),
        lambda model: model.fit([gf.Frame(colour=p, mask=m) for p, m in zip(PHOTOS, MASKS, strict=True)]),
    ],
)
def test_with_only_pictures_the_features_are_colour(fit):
    model = fit(forest())
    assert (model.features, model.settings["features"]) == (None, ("colour",))
    assert (model.predict(PHOTOS[0]) == MASKS[0]).mean() > 0.97


def test_features_of_depth_that_were_asked_for_are_not_replaced():
    with pytest.raises(gf.InputError, match="has no depth frames"):
        forest(features="depth,shape").fit(gf.Dataset.from_arrays(None, MASKS, colour=PHOTOS))


def put(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        path.write_text(json.dumps(content))
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        Image.fromarray(content).save(path, **{"quality": 95} | options if path.suffix == ".jpg" else options)


def assert_reads(folder, photos=PHOTOS, masks=MASKS, **options):
    data = gf.open_dataset(folder, **options)
    frames = [data.frame(i) for i in range(len(data))]
    assert np.array_equal([frame.mask for frame in frames], masks)
    assert all(frame.depth is None for frame in frames)
    errors = np.squeeze([frame.colour for frame in frames]).astype(int) - photos
    assert np.abs(errors).mean() < 6  # as JPEG leaves


# A picture's path, its mask's, and any other picture that comes with them.
LAYOUTS = {
    "images and masks": ("images/p{}.jpg", "masks/p{}.png"),
    "with splits below": ("img_dir/train/{}.png", "ann_dir/train/{}.png"),
    "with splits above": ("train/imgs/{}.bmp", "train/masks/{}_mask.gif"),
    "side by side": ("IMG_00{}.JPG", "IMG_00{}_mask.png"),
    "by extension": ("a{}.jpg", "a{}.png"),
    "by prefix": ("image_{}.webp", "mask_{}.png"),
    "by suffix": ("{}_img.png", "{}_gt.png"),
    "a folder each": ("{}_json/img.png", "{}_json/label.png", "{}_json/label_viz.png"),
    "Pascal VOC": (
        "JPEGImages/2007_{}.jpg",
        "SegmentationClass/2007_{}.png",
        "SegmentationObject/2007_{}.png",
    ),
    "Cityscapes": (
        "leftImg8bit/train/ulm/ulm_0{}_leftImg8bit.png",
        "gtFine/train/ulm/ulm_0{}_gtFine_labelIds.png",
        "gtFine/train/ulm/ulm_0{}_gtFine_color.png",
    ),
    "CamVid": ("train/0001TP_{}.png", "train_labels/0001TP_{}_L.png"),
    "SegNet's CamVid": ("train/{}.png", "trainannot/{}.png"),
    "Carvana": ("train/c_{}.jpg", "train_masks/c_{}_mask.gif"),
    "Oxford's pets": ("images/pug_{}.jpg", "annotations/trimaps/pug_{}.png"),
    "ISIC": ("ISIC_Training_Input/ISIC_{}.jpg", "ISIC_Training_GroundTruth/ISIC_{}_segmentation.png"),
    "nnU-Net": ("imagesTr/case_{}_0000.png", "labelsTr/case_{}.png"),
    "DeepGlobe": ("{}_sat.jpg", "{}_mask.png"),
    "DAVIS": ("JPEGImages/480p/bear/0000{}.jpg", "Annotations/480p/bear/0000{}.png"),
    "CVC-ClinicDB": ("Original/{}.tif", "Ground Truth/{}.tif"),
    "Penn-Fudan": ("PNGImages/Ped{}.png", "PedMasks/Ped{}_mask.png"),
    "Roboflow's altered copies": ("train/a_jpg.rf.f{}.jpg", "train/a_jpg.rf.f{}_mask.png"),
    "one name in each split": ("s{}_images/0.png", "s{}_masks/0.png"),
    "Supervisely's masks": ("ds0/img/{}.jpg", "ds0/masks_machine/{}.png", "ds0/masks_human/{}.png"),
    "arrays": ("images/{}.npy", "labels/{}.npy"),
}


def write_layout(folder, picture, mask, *others, photos=PHOTOS, masks=MASKS):
    for i, photo in enumerate(photos):
        put(folder / mask.format(i), masks[i])
        for path in (picture, *others):
            put(folder / path.format(i), photo)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout(layout, tmp_path):
    write_layout(tmp_path, *LAYOUTS[layout])
    assert_reads(tmp_path)
    assert len(list(gf.open_source(tmp_path))) == len(PHOTOS)


def test_labelmes_own_conversion_with_its_arrays_and_previews(tmp_path):
    write_layout(
        tmp_path, "JPEGImages/{}.jpg", "SegmentationClass/{}.png", "SegmentationClassVisualization/{}.jpg"
    )
    for i, mask in enumerate(MASKS):
        put(tmp_path / f"SegmentationClassNpy/{i}.npy", mask.astype(np.int32))
    assert_reads(tmp_path)


def test_outlines_beside_photos(tmp_path):
    put(tmp_path / "IMG_1.jpg", PHOTOS[0])
    corners = {"a": [[4, 6], [27, 21]], "b": [[34, 28], [53, 41]]}
    shapes = [{"label": name, "points": corners[name], "shape_type": "rectangle"} for name in corners]
    put(tmp_path / "IMG_1.json", {"shapes": shapes})
    assert_reads(tmp_path, PHOTOS[0], MASKS[:1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_vias_coco_with_no_classes(tmp_path):
    pytest.importorskip("pycocotools")
    put(tmp_path / "a.jpg", PHOTOS[0])
    images = [{"id": 0, "file_name": "a.jpg", "height": 48, "width": 64}]
    outlines = [{"image_id": "0", "segmentation": [4, 6, 28, 6, 28, 22, 4, 22]}]
    put(tmp_path / "via_coco.json", {"images": images, "annotations": outlines, "categories": []})
    assert_reads(tmp_path, PHOTOS[0], MASKS[:1] & 1)


def test_masks_in_a_folder_of_any_name_come_with_the_patterns_that_pair_them(tmp_path):
    write_layout(tmp_path, "shots/{}.jpg", "answers/{}.png")
    with pytest.raises(gf.InputError, match=r"answers/0.png looks like a mask.*folder named masks"):
        gf.open_dataset(tmp_path)
    assert_reads(tmp_path, depth_files="shots/*.jpg", mask_files="answers/*.png")


def test_a_mask_whose_picture_is_missing_is_the_one_that_is_named(tmp_path):
    write_layout(tmp_path, *LAYOUTS["CamVid"])
    (tmp_path / "train/0001TP_1.png").unlink()
    with pytest.raises(gf.InputError, match=r"0001TP_1_L\.png is a mask with no image"):
        gf.open_dataset(tmp_path)


def test_black_and_white_masks_may_be_jpegs(tmp_path):
    white = np.uint8(255) * (MASKS == 1)
    write_layout(tmp_path, "images/{}.jpg", "masks/{}.jpg", masks=white)
    assert_reads(tmp_path, masks=white)
    write_layout(tmp_path, "images/{}.jpg", "masks/{}.jpg", masks=MASKS * 127)
    with pytest.raises(gf.InputError, match="JPEG, which blurs"):
        gf.open_dataset(tmp_path).frame(0)


def test_photos_in_images_are_the_colour_of_depth_beside_them(tmp_path):
    write_layout(tmp_path, *LAYOUTS["images and masks"])
    for i, mask in enumerate(MASKS):
        put(tmp_path / f"depth/p{i}.png", 900 - 100 * mask.astype(np.uint16))
    frame = gf.open_dataset(tmp_path).using(("depth", "colour")).frame(1)
    assert (frame.depth.min(), frame.colour.shape) == (700, PHOTOS[1].shape)


def test_every_photo_in_a_plain_folder_is_labelled_whatever_it_is_called(command, tmp_path):
    write_layout(tmp_path / "in", *LAYOUTS["images and masks"])
    assert (
        "the features are colour" in command("train", tmp_path / "in", "-o", tmp_path / "m", "--trees", 2).err
    )
    names = (
        "img1.jpg",
        "image1.jpeg",
        "1.png",
        "sea_depth.jpg",
        "face_mask.jpg",
        "two_people.jpg",
        "sub/x.bmp",
    )
    for name in (*names, "sky_color.jpg"):
        put(tmp_path / "photos" / name, PHOTOS[0])
    assert command("label", tmp_path / "m", tmp_path / "photos", "-o", tmp_path / "out").code == 0
    labels = [np.asarray(Image.open(path)) for path in (tmp_path / "out").rglob("*_label.png")]
    assert len(labels) == len(names) + 1
    assert (np.array(labels) == MASKS[0]).mean(axis=(1, 2)).min() > 0.9


@pytest.mark.parametrize("output", ["", "out"])
def test_labels_that_were_written_among_the_photos_never_replace_their_masks(output, command, tmp_path):
    write_layout(tmp_path / "in", *LAYOUTS["SegNet's CamVid"])
    forest().fit(PHOTOS, 2 - MASKS).save(tmp_path / "m")
    for _ in range(2):
        words = tmp_path / "m", tmp_path / "in", "-o", tmp_path / "in" / output, "--overlay"
        assert command("label", *words, "--device", "numpy").code == 0
    assert_reads(tmp_path / "in")


def test_photos_that_cannot_be_read_are_named(tmp_path):
    put(tmp_path / "a.jpg", PHOTOS[0])
    (tmp_path / "a.dng").touch()
    (tmp_path / "b.HEIC").touch()
    with pytest.warns(gf.InputWarning, match=r"leaving out 1 photo.*b\.HEIC"):
        gf.open_source(tmp_path)


@pytest.mark.parametrize("name", ["images/{}.png", "depth/{}.png", "{}_depth.jpg"])
def test_a_picture_of_depth_is_explained_to_a_model_of_depth(name, tmp_path):
    write_layout(tmp_path, name, "masks/{}.png")
    with pytest.raises(gf.InputError, match=r"picture of depth.*raw readings"):
        forest(features="depth").fit(gf.open_dataset(tmp_path))
    with pytest.raises(gf.InputError, match=r"picture of depth.*raw readings"):
        next(iter(gf.open_source(tmp_path).using(("depth",))))
    with pytest.raises(gf.InputError, match=r"picture of depth.*raw readings"):
        forest().fit(gf.open_dataset(tmp_path, depth_unit="1mm" if "images" in name else None))


def test_16_bits_are_a_micrograph_if_they_are_grainy_or_if_colour_is_asked_for(tmp_path):
    grainy = PHOTOS[..., 0].astype(np.uint16) * 16
    write_layout(tmp_path, "images/{}.tif", "masks/{}.png", photos=grainy)
    assert_reads(tmp_path, grainy)
    smooth = 900 - 100 * MASKS.astype(np.uint16)
    write_layout(tmp_path, "images/{}.tif", "masks/{}.png", photos=smooth)
    data = gf.open_dataset(tmp_path)
    assert np.array_equal(data.frame(0).depth, smooth[0])
    assert np.array_equal(data.using(("colour",)).frame(0).colour[..., 0], smooth[0])


UNDO = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90"}
UNDO |= {7: "TRANSVERSE", 8: "ROTATE_270"}


def as_stored(array, orientation):
    return np.asarray(Image.fromarray(array).transpose(Image.Transpose[UNDO[orientation]]))


def put_turned(path, array, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    put(path, as_stored(array, orientation), exif=exif)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", UNDO)
def test_a_photo_is_turned_as_its_exif_tag_says(orientation, suffix, tmp_path):
    put_turned(tmp_path / f"images/a.{suffix}", PHOTOS[0], orientation)
    put(tmp_path / "masks/a.png", MASKS[0])
    assert_reads(tmp_path, PHOTOS[0], MASKS[:1])
    put_turned(tmp_path / "masks/a.png", MASKS[0], orientation)
    assert_reads(tmp_path, PHOTOS[0], MASKS[:1])


def test_a_mask_of_the_photo_as_it_is_stored_is_turned_with_it(tmp_path):
    put_turned(tmp_path / "a.jpg", PHOTOS[0], 6)
    put(tmp_path / "a_mask.png", as_stored(MASKS[0], 6))
    assert_reads(tmp_path, PHOTOS[0], MASKS[:1])


@pytest.mark.parametrize("orientation", [3, 6])
@pytest.mark.parametrize("lies_as", [lambda array, _: array, as_stored])
def test_a_tagged_photo_is_laid_on_its_depth(lies_as, orientation, tmp_path):
    put_turned(tmp_path / "a_rgb.png", PHOTOS[0], orientation)
    put(tmp_path / "a_depth.png", 900 - 100 * lies_as(MASKS[0], orientation).astype(np.uint16))
    frame = next(iter(gf.open_source(tmp_path).using(("depth", "colour"))))
    assert np.array_equal(frame.colour, lies_as(PHOTOS[0], orientation))


def test_a_cameras_jpeg_with_a_second_picture(tmp_path):
    put(tmp_path / "a.jpg", PHOTOS[0], format="MPO", save_all=True, append_images=[Image.new("RGB", (8, 6))])
    put(tmp_path / "a_mask.bmp", MASKS[0])
    assert_reads(tmp_path, PHOTOS[0], MASKS[:1])


def test_gif_masks_go_by_their_colours_if_their_palettes_differ(tmp_path):
    masks = MASKS[0], MASKS[1] & 2
    for i, mask in enumerate(masks):
        put(tmp_path / f"{i}.jpg", PHOTOS[i])
        palette_png(tmp_path / f"{i}_mask.gif", mask)
    model = forest().fit(gf.open_dataset(tmp_path))
    assert model.profile.classes.names == ["#000000", "#0000ff", "#ff0000"]
    for path in tmp_path.glob("1*"):
        path.unlink()
    put(tmp_path / "0.jpg", PHOTOS[0] + 1)
    assert np.array_equal(gf.open_dataset(tmp_path).frame(0).mask, MASKS[0])
    assert model.score(gf.open_dataset(tmp_path)) > 0.7


WIDE = PHOTOS[0].astype(np.uint16) * 257
PLANAR = np.moveaxis(WIDE, 2, 0)
TIFFS = {
    "white is 0": (~WIDE[..., 0], {"photometric": "miniswhite"}, WIDE[..., 0]),
    "white is 0, in 8 bits": (~PHOTOS[0, ..., 0], {"photometric": "miniswhite"}, PHOTOS[0, ..., 0]),
    "16-bit colour": (WIDE, {"photometric": "rgb"}, WIDE),
    "OME": (PLANAR, {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}}, WIDE),
    "ImageJ, two channels": (PLANAR[:2], {"imagej": True, "metadata": {"axes": "CYX"}}, WIDE * [1, 1, 0]),
    "channels first": (PLANAR[:2], {}, WIDE * [1, 1, 0]),
}


@pytest.mark.parametrize("form", TIFFS)
def test_a_tiff(form, tmp_path):
    tifffile = pytest.importorskip("tifffile")
    stored, options, shown = TIFFS[form]
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    tifffile.imwrite(tmp_path / "a_mask.tif", MASKS[0], photometric="miniswhite")
    assert_reads(tmp_path, shown, MASKS[:1])


@pytest.mark.parametrize("writer", ["ImageJ", "Pillow", "page by page"])
def test_a_tiff_stack_is_a_recording(writer, tmp_path):
    tifffile = pytest.importorskip("tifffile")
    stack = 900 - 100 * np.tile(MASKS, (2, 1, 1)).astype(np.uint16)
    path = tmp_path / "take.tif"
    if writer == "ImageJ":
        tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "TYX"})
    elif writer == "Pillow":
        put(path, stack[0], save_all=True, append_images=[*map(Image.fromarray, stack[1:])])
    else:
        for page in stack:
            tifffile.imwrite(path, page, append=True)
    assert np.array_equal([frame.depth for frame in gf.open_source(path)], stack)
    assert np.array_equal([frame.colour[..., 0] for frame in gf.open_source(path).using(("colour",))], stack)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_stacks_of_pictures_and_masks_pair_page_by_page(compression, tmp_path):
    tifffile = pytest.importorskip("tifffile")
    photos, masks = np.tile(PHOTOS[..., 0], (2, 1, 1)), np.tile(MASKS, (2, 1, 1))
    tifffile.imwrite(tmp_path / "train-volume.tif", photos, compression=compression)
    tifffile.imwrite(tmp_path / "train-labels.tif", masks, compression=compression)
    assert_reads(tmp_path, photos, masks)
    assert gf.open_source(tmp_path).names[-1] == "train-volume_000005"
    tifffile.imwrite(tmp_path / "train-labels.tif", masks[1:])
    with pytest.raises(gf.InputError, match=r"holds 6 frame.*train-labels\.tif 5"):
        gf.open_dataset(tmp_path)
