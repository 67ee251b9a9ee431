"""Saves frames and masks in the forms that users bring."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 0, 255)], np.uint8)
LABELMAP = "# label:color_rgb:parts:actions\nwall:0,0,0::\nball:255,0,0::\nbox:0,0,255::\n"


def image(path, array, **options):
    Image.fromarray(array).save(path, **options)


def npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)


def big_endian_tiff(path, array):
    Image.frombytes("I;16B", array.shape[::-1], array.astype(">u2").tobytes()).save(path, "TIFF")
    assert path.read_bytes()[:2] == b"MM"


def pgm(path, array, maxval=65535):
    header = f"P5\n# made by a test\n{array.shape[1]} {array.shape[0]}\n{maxval}\n".encode()
    path.write_bytes(header + array.astype(">u2" if maxval > 255 else "u1").tobytes())


def text_pgm(path, array, maxval):
    path.write_text(f"P2 {array.shape[1]} {array.shape[0]} {maxval}\n{' '.join(map(str, array.ravel()))}\n")


def exr(path, **channels):
    OpenEXR = pytest.importorskip("OpenEXR")
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    OpenEXR.File(header, {name: np.ascontiguousarray(a) for name, a in channels.items()}).write(str(path))


def packed_png(path, rows, width, bits, colour_type=0):
    """The kinds of PNG that Pillow cannot write. `rows` holds each row's bytes."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, len(rows), bits, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def grey_png(path, array, bits):
    wanted = np.unpackbits(array[..., None], axis=2)[:, :, 8 - bits :]
    packed_png(path, np.packbits(wanted.reshape(len(array), -1), axis=1), array.shape[1], bits)


def palette_png(path, array, colours=COLOURS):
    picture = Image.fromarray(array)
    picture.putpalette(np.asarray(colours, np.uint8).tobytes())
    picture.save(path)


def metres(depth_mm, missing=0.0, dtype=np.float32):
    return np.where(depth_mm == 0, missing, depth_mm / 1000).astype(dtype)


# Each is an extension, a function of the path and the frame in millimetres, and what to tell the reader.
DEPTH_FORMS = {
    "png": ("png", image, {}),
    "png, 65535 for no reading": ("PNG", lambda p, d: image(p, np.where(d == 0, np.uint16(65535), d)), {}),
    "tiff": ("tif", lambda p, d: image(p, d, compression="tiff_lzw"), {}),
    "big-endian tiff": ("TIFF", big_endian_tiff, {}),
    "int32 tiff": ("tiff", lambda p, d: image(p, d.astype(np.int32)), {}),
    "float tiff": ("tiff", lambda p, d: image(p, metres(d, np.nan)), {}),
    "pgm": ("pgm", pgm, {}),
    "pgm of 12 bits": ("pgm", lambda p, d: pgm(p, d, 4095), {}),
    "text pgm": ("pgm", lambda p, d: text_pgm(p, d, 4095), {}),
    "npy": ("npy", npy, {}),
    "big-endian npy": ("NPY", lambda p, d: npy(p, np.asfortranarray(d.astype(">u2"))), {}),
    "float npy, inf": ("npy", lambda p, d: npy(p, metres(d, np.inf)[..., None]), {}),
    "double npy, negative": ("npy", lambda p, d: npy(p, metres(d, -1, np.float64)), {}),
    "float npy in mm": ("npy", lambda p, d: npy(p, d.astype(np.float32)), {"depth_unit": "1mm"}),
    "exr": ("exr", lambda p, d: exr(p, Y=metres(d)), {}),
    "grey exr": (
        "exr",
        lambda p, d: exr(p, R=metres(d, np.nan), G=metres(d, np.nan), B=metres(d, np.nan)),
        {},
    ),
    "exr with Z": ("exr", lambda p, d: exr(p, R=metres(d) * 0, G=metres(d) * 2, Z=metres(d)), {}),
    "0.1 mm": ("png", lambda p, d: image(p, d * 10), {"depth_unit": "0.1mm"}),
    "0.25 mm": ("png", lambda p, d: image(p, d * 4), {"depth_unit": "0.25mm"}),
    "0.2 mm": ("png", lambda p, d: image(p, d * 5), {"depth_unit": "0.2mm"}),
    "sun": ("png", lambda p, d: image(p, d << 3 | d >> 13), {"depth_encoding": "sun-rgbd"}),
    "sun by name": ("png", lambda p, d: image(p, d << 3 | d >> 13), {"descriptor": "sun-rgbd"}),
}

# The last says whether the form needs labelmap.txt to put its classes in the same order.
MASK_FORMS = {
    "2-bit png": ("png", lambda p, m: grey_png(p, m, 2), False),
    "4-bit png": ("png", lambda p, m: grey_png(p, m, 4), False),
    "16-bit png": ("png", lambda p, m: image(p, m.astype(np.uint16) * 1000), False),
    "gaps": ("png", lambda p, m: image(p, m * 7 + 3), False),
    "grey and alpha": ("png", lambda p, m: image(p, np.dstack([m, np.full_like(m, 255)])), False),
    "palette": ("png", lambda p, m: palette_png(p, m, COLOURS[::-1]), False),
    "pgm": ("pgm", lambda p, m: pgm(p, m, 255), False),
    "pgm up to 2": ("pgm", lambda p, m: pgm(p, m, 2), False),
    "tiff": ("tif", image, False),
    "npy": ("npy", lambda p, m: npy(p, m.astype(np.int64)), False),
    "float npy": ("npy", lambda p, m: npy(p, m.astype(np.float32)[..., None]), False),
    "rgb": ("png", lambda p, m: image(p, COLOURS[m]), True),
    "rgba": ("png", lambda p, m: image(p, np.dstack([COLOURS[m], np.full_like(m, 200)])), True),
    "palette in another order": ("png", lambda p, m: palette_png(p, 2 - m, COLOURS[::-1]), True),
    "grey with a labelmap": ("png", image, True),
}
