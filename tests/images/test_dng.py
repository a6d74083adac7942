"""Default crops, opcode lists and JPEG XL data in DNG files."""

import struct

import numpy as np
import pytest
from light_support import PLAIN, linear
from PIL import Image, ImageOps
from PIL.ExifTags import Base
from raw_support import encode_rationals, sample_bayer, to_sensor_values, write_dng

from trgan import TrGANError, images
from trgan.images.raw import CAMERA_PREVIEW

HEIGHT, WIDTH = PLAIN.shape[:2]
SENSOR_VALUES = to_sensor_values(PLAIN)
JPEG_XL = {"compression": 52546, "compressionargs": {"lossless": True, "effort": 1}}
OPCODE_LIST_1, OPCODE_LIST_2, OPCODE_LIST_3 = 51008, 51009, 51022


def develop_dng(directory, values, tags=(), **options):
    return np.asarray(images.load(write_dng(directory / "a.dng", values, tags, **options)), int)


def make_opcode_tag(code, *opcodes, flags=0):
    content = struct.pack(">I", len(opcodes))
    for opcode_id, parameters in opcodes:
        content += struct.pack(">4I", opcode_id, 0x01030000, flags, len(parameters)) + parameters
    return code, 7, len(content), content


def encode_area(top=0, left=0, plane_count=1, pitch=1):
    return struct.pack(">8I", top, left, HEIGHT, WIDTH, 0, plane_count, pitch, pitch)


def make_gain_map(area, corner_gains):
    """Return a GainMap opcode from the gains (2, 2, planes) at the image's corners."""
    header = struct.pack(">2I4dI", 2, 2, 1, 1, 0, 0, corner_gains.shape[2])
    return 9, area + header + corner_gains.astype(">f4").tobytes()


def interpolate_gains(corner_gains):
    y, x = ((np.arange(side) + 0.5) / side for side in (HEIGHT, WIDTH))
    return np.einsum("iy,jx,ijc->yxc", [1 - y, y], [1 - x, x], corner_gains)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_load_applies_default_crop_inside_active_area_before_rotation(tmp_path, orientation):
    mosaic, rng = sample_bayer(SENSOR_VALUES), np.random.default_rng(orientation)
    left, top, width, height = rng.integers((0, 0, 20, 20), (20, 12, 44, 36)).tolist()
    expected = Image.fromarray(develop_dng(tmp_path, mosaic).astype(np.uint8))
    expected = expected.crop((left, top, left + width, top + height))
    expected.getexif()[Base.Orientation] = orientation
    tags = [
        (Base.ActiveArea, "I", 4, (4, 6, 4 + HEIGHT, 6 + WIDTH)),
        (Base.DefaultCropOrigin, "2I", 2, encode_rationals((left, top))),
        (Base.DefaultCropSize, "H", 2, (width, height)),
    ]
    actual = develop_dng(
        tmp_path,
        np.pad(mosaic, [(4, 2), (6, 2)]),
        tags,
        preview=np.zeros((8, 8, 3), np.uint8),
        ifd0_tags=[(Base.Orientation, "H", 1, orientation)],
    )
    assert np.array_equal(actual, ImageOps.exif_transpose(expected))


def test_reduced_applies_default_and_user_crop_at_half_size(tmp_path):
    tags = [
        (Base.DefaultCropOrigin, "I", 2, (16, 0)),
        (Base.DefaultCropSize, "I", 2, (48, 48)),
        (51125, "2I", 4, encode_rationals((0.25, 0, 0.75, 1))),
    ]
    path = write_dng(tmp_path / "a.dng", sample_bayer(SENSOR_VALUES), tags)
    assert images.load(path).size == (48, 24)
    expected = 255 * PLAIN[12:36, 16:].reshape(12, 2, 24, 2, 3).mean((1, 3))
    assert np.abs(images.reduced(path, 32) - expected).mean() < 3


@pytest.mark.parametrize(("black_level", "white_level"), [(0, 65535), (256, 4095)])
@pytest.mark.parametrize("layout", ["bayer-list-2", "bayer-list-3", "linear", "jpeg-xl"])
def test_load_applies_gain_maps_above_black_level(tmp_path, layout, black_level, white_level):
    gains = np.random.default_rng(0).uniform(1, 3, (2, 2, 3))
    clean = to_sensor_values(PLAIN, black_level, white_level)
    shaded = np.round(black_level + (clean - black_level) / interpolate_gains(gains)).astype("u2")
    opcodes = [make_gain_map(encode_area(plane_count=3), gains)]
    if layout.startswith("bayer"):
        clean, shaded = sample_bayer(clean), sample_bayer(shaded)
    if layout == "bayer-list-2":
        opcodes = [
            make_gain_map(encode_area(y, x, pitch=2), gains[..., [y + x]])
            for y, x in np.ndindex(2, 2)
        ]
    sample_count = clean[0, 0].size
    tags = [
        (Base.BlackLevel, "H", sample_count, [black_level] * sample_count),
        (Base.WhiteLevel, "H", sample_count, [white_level] * sample_count),
    ]
    expected = develop_dng(tmp_path, clean, tags)
    tags += [make_opcode_tag(OPCODE_LIST_3 if layout[-1] == "3" else OPCODE_LIST_2, *opcodes)]
    actual = develop_dng(tmp_path, shaded, tags, **(JPEG_XL if layout == "jpeg-xl" else {}))
    assert np.abs(actual - expected).mean() < 0.3


def make_opcode_cases():
    """Return stored linear levels, and the opcode that restores `PLAIN` from them, by name."""
    levels, area = linear(PLAIN), encode_area(plane_count=3)
    y, x = np.mgrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j][..., None]
    squared_radius = ((y * 47) ** 2 + (x * 63) ** 2) / (47**2 + 63**2)

    def encode_list(values, dtype):
        return area + struct.pack(">I", values.size) + values.astype(dtype).tobytes()

    return {
        "vignette": (
            levels / (1 + squared_radius),
            (3, struct.pack(">7d", 1, 0, 0, 0, 0, 0.5, 0.5)),
        ),
        "table": (levels / 2, (7, encode_list(2 * np.arange(2**15), ">u2"))),
        "polynomial": (levels**0.5, (8, area + struct.pack(">I3d", 2, 0, 0, 1))),
        "row-delta": (levels + (y + 1) / 10, (10, encode_list(-(y[:, 0] + 1) / 10, ">f4"))),
        "column-scale": (levels / (x + 2), (13, encode_list(x[0] + 2, ">f4"))),
    }


@pytest.mark.parametrize("name", make_opcode_cases())
def test_load_applies_pixel_opcode(tmp_path, name):
    levels, opcode = make_opcode_cases()[name]
    values = np.round(65535 * levels).astype(np.uint16)
    actual = develop_dng(tmp_path, values, [make_opcode_tag(OPCODE_LIST_2, opcode)], **JPEG_XL)
    assert np.abs(actual - 255 * PLAIN).max() < 1.5


@pytest.mark.parametrize(
    "opcode", [(4, struct.pack(">2I", 0, 0)), (5, struct.pack(">9I", 0, 1, 1, 9, 20, 30, 0, 31, 2))]
)
def test_load_interpolates_bad_pixels(tmp_path, opcode):
    mosaic = sample_bayer(SENSOR_VALUES)
    expected = develop_dng(tmp_path, mosaic)
    mosaic[9, 20] = mosaic[30, :2] = 0
    actual = develop_dng(tmp_path, mosaic, [make_opcode_tag(OPCODE_LIST_1, opcode)])
    assert np.abs(actual - expected).max() <= 4


def test_load_applies_rectilinear_warp(tmp_path):
    opcode = 1, struct.pack(">I8d", 1, 0.5, 0, 0, 0, 0, 0, 0.5, 0.5)
    actual = develop_dng(tmp_path, SENSOR_VALUES, [make_opcode_tag(OPCODE_LIST_3, opcode)])
    expected = Image.fromarray(np.round(255 * PLAIN).astype(np.uint8))
    expected = expected.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC, (16, 12, 48, 36))
    assert np.abs(actual - expected).mean() < 0.7


def test_load_rejects_unsupported_opcode_only_if_required(tmp_path):
    optional = make_opcode_tag(OPCODE_LIST_3, (2, bytes(52)), flags=1)
    assert np.abs(develop_dng(tmp_path, SENSOR_VALUES, [optional]) - 255 * PLAIN).max() < 1.5
    with pytest.raises(TrGANError, match=r"a\.dng requires the DNG opcode WarpFisheye"):
        develop_dng(tmp_path, SENSOR_VALUES, [make_opcode_tag(OPCODE_LIST_3, (2, bytes(52)))])


@pytest.mark.parametrize("is_bayer", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tile": (32, 48)},
        {"byteorder": ">"},
        {"preview": np.full((12, 16, 3), 200, np.uint8)},
    ],
    ids=["strip", "tiles", "big-endian", "subifd"],
)
def test_load_develops_jpeg_xl_like_uncompressed_data(tmp_path, is_bayer, options):
    values = sample_bayer(SENSOR_VALUES) if is_bayer else SENSOR_VALUES
    ifd0_tags = [(Base.Orientation, "H", 1, 6), (Base.BaselineExposure, "2i", 1, (-1, 2))]
    expected = develop_dng(tmp_path, values, ifd0_tags=ifd0_tags)
    actual = develop_dng(tmp_path, values, ifd0_tags=ifd0_tags, **JPEG_XL, **options)
    assert np.array_equal(actual, expected)
    loaded = images.load(tmp_path / "a.dng")
    assert loaded.getexif()[Base.Model] == "Box 3"
    preview = loaded.info[CAMERA_PREVIEW]
    assert (preview and preview.size) == ((12, 16) if "preview" in options else None)


def test_load_deinterleaves_jpeg_xl_mosaic(tmp_path):
    mosaic = sample_bayer(SENSOR_VALUES)
    interleaved = np.block([[mosaic[y::2, x::2] for x in (0, 1)] for y in (0, 1)])
    tags = [(50975, "H", 1, 2), (52547, "H", 1, 2)]
    actual = develop_dng(tmp_path, interleaved, tags, **JPEG_XL)
    assert np.array_equal(actual, develop_dng(tmp_path, mosaic))


def test_load_linearizes_10_bit_jpeg_xl(tmp_path):
    table = to_sensor_values(np.arange(1024) / 1023)
    tags = [(Base.LinearizationTable, "H", 1024, table.tolist()), (Base.WhiteLevel, "H", 1, 65535)]
    options = JPEG_XL | {"compressionargs": {"lossless": True, "bitspersample": 10}}
    actual = develop_dng(tmp_path, np.round(1023 * PLAIN).astype(np.uint16), tags, **options)
    assert np.abs(actual - 255 * PLAIN).max() < 1.5


def test_load_develops_floating_point_jpeg_xl(tmp_path):
    actual = develop_dng(tmp_path, linear(PLAIN).astype(np.float16), **JPEG_XL)
    assert np.abs(actual - 255 * PLAIN).max() < 1.5


def test_load_rejects_oversized_or_truncated_jpeg_xl(tmp_path):
    path = write_dng(tmp_path / "a.dng", SENSOR_VALUES, **JPEG_XL)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(TrGANError, match="over the limit"):
        images.load(path, max_pixels=100)
    with pytest.raises(TrGANError, match=r"a\.dng is damaged"):
        images.load(path)
