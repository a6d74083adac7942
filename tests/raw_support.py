"""Builders of small camera RAW files."""

import io
import struct

import imagecodecs
import numpy as np
import tifffile
from deep_support import XYZ_TO_SRGB
from light_support import linear
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import IFD, Base

CAPTURE_TIME, CAPTURE_SECONDS = "2021:07:04 09:15:30", 1625390130
IFD0_TAGS = {Base.Copyright: "CC0 1.0", Base.Artist: "Ann"}
EXIF_TAGS = {Base.DateTimeOriginal: CAPTURE_TIME, Base.LensModel: "Zoom 12-40mm"}


def sample_bayer(values):
    y, x = np.indices(values.shape[:2])
    return values[y, x, y % 2 + x % 2]


def encode_rationals(values):
    return [part for value in values for part in (round(value * 10_000), 10_000)]


def write_dng(path, values, tags=(), preview=None, ifd0_tags=(), byteorder="<", **options):
    """Write sensor `values`, a mosaic or linear RGB. With a `preview`, they go in a SubIFD."""
    ifd0_tags = [
        (Base.Make, "s", 0, "Acme"),
        (Base.Model, "s", 0, "Box 3"),
        (Base.DNGVersion, "B", 4, (1, 7, 0, 0)),
        (Base.ColorMatrix1, "2i", 9, encode_rationals(XYZ_TO_SRGB)),
        (Base.AsShotNeutral, "2I", 3, encode_rationals((1, 1, 1))),
        (Base.CalibrationIlluminant1, "H", 1, 21),
        *ifd0_tags,
    ]
    if values.ndim == 2:
        pattern = (Base.CFARepeatPatternDim, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))
        tags = [*tags, *pattern]
    options |= {"photometric": "cfa" if values.ndim == 2 else "linear_raw", "metadata": None}
    with tifffile.TiffWriter(path, byteorder=byteorder) as tiff:
        if preview is None:
            tags = [*ifd0_tags, *tags]
        else:
            tiff.write(preview, subfiletype=1, subifds=1, extratags=ifd0_tags, metadata=None)
        if byteorder == ">":  # tifffile would byte-swap the samples, which the encoder rejects.
            options |= {"shape": values.shape, "dtype": values.dtype, "rowsperstrip": len(values)}
            values = iter([imagecodecs.jpegxl_encode(values, lossless=True, effort=1)])
        tiff.write(values, extratags=tags, **options)
    return path


def to_sensor_values(levels, black_level=0, white_level=65535):
    """Convert sRGB `levels` in [0, 1] to linear uint16."""
    return np.round(black_level + linear(levels) * (white_level - black_level)).astype(np.uint16)


def encode_tiff(tags, byte_order=b"II", group=None):
    """Return a TIFF header and one IFD."""
    directory = TiffImagePlugin.ImageFileDirectory_v2(prefix=byte_order, group=group)
    directory.update(tags)
    return (b"II*\0\x08\0\0\0" if byte_order == b"II" else b"MM\0*\0\0\0\x08") + directory.tobytes(
        8
    )


def encode_orf(magic):
    layout = {
        Base.Make: "OLYMPUS IMAGING CORP.",
        Base.Model: "E-TEST",
        Base.ImageWidth: 64,
        Base.ImageLength: 48,
        Base.BitsPerSample: 12,
        Base.Compression: 1,
        Base.SamplesPerPixel: 1,
        Base.StripOffsets: 0,  # Pillow adds the length of the IFD.
        Base.StripByteCounts: 64 * 48 * 12 // 8,
    }
    header = encode_tiff(layout | IFD0_TAGS | {IFD.Exif: EXIF_TAGS}, magic[:2])
    return magic + header[4:] + b"\4\4" * 4096


def encode_box(box_type, content):
    return struct.pack(">I4s", 8 + len(content), box_type) + content


def encode_cr3(xmp):
    """Return the metadata boxes of a CR3, without sensor data."""
    metadata = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
    metadata += encode_box(b"CMT1", encode_tiff(IFD0_TAGS))
    metadata += encode_box(b"CMT2", encode_tiff(EXIF_TAGS, group=IFD.Exif))
    return (
        encode_box(b"ftyp", b"crx \0\0\0\1crx isom")
        + encode_box(b"moov", encode_box(b"uuid", metadata))
        + encode_box(b"uuid", bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + xmp)
    )


def encode_ciff_heap(records):
    data, table = b"", struct.pack("<H", len(records))
    for code, content in records.items():
        table += struct.pack("<HII", code, len(content), len(data))
        data += content
    return data + table + struct.pack("<I", len(data))


def encode_crw():
    """Return a CRW with a 12-40 mm lens, and a gray 64×48 sensor that it crops to 56×44."""
    properties = {
        0x080A: b"Canon\0Canon EOS D30\0".ljust(80, b"\0"),
        0x0810: b"secret owner".ljust(64, b"\0"),
        0x1810: struct.pack("<IIfI", 64, 48, 1, 0),
        0x1031: struct.pack("<17H", 34, 64, 48, 0, 0, 4, 2, 59, 45, *[0] * 8),
        0x180E: struct.pack("<3I", CAPTURE_SECONDS, 0, 0),
        0x102D: struct.pack("<46H", 92, *[0] * 22, 40, 12, 1, *[0] * 20),
    }
    # Each block of 64 pixels is the Huffman codes for a zero difference and for its end.
    bitstream = int("11110111111011" * 64, 2).to_bytes(112)
    sensor_data = (bytes(514 + 64 * 48 // 4) + bitstream).ljust(20_000, b"\0")
    heap = encode_ciff_heap({0x2005: sensor_data, 0x300A: encode_ciff_heap(properties)})
    return b"II" + struct.pack("<I", 26) + b"HEAPCCDR".ljust(20, b"\0") + heap


def encode_x3f(has_exif):
    """Return the property and preview sections of an X3F, without sensor data."""
    properties = {"TIME": str(CAPTURE_SECONDS), "LENSMODEL": "145", "LENSFRANGE": "12 to 40"}
    offsets, text = [], ""
    for string in (string for item in properties.items() for string in item):
        offsets.append(len(text))
        text += string + "\0"
    header = struct.pack(f"<4s4xI8xI{len(offsets)}I", b"SECp", len(properties), len(text), *offsets)
    sections = {b"PROP": header + text.encode("utf-16-le")}
    if has_exif:
        exif = b"Exif\0\0" + encode_tiff(IFD0_TAGS | {IFD.Exif: EXIF_TAGS})
        Image.new("RGB", (8, 8)).save(jpeg := io.BytesIO(), "JPEG", exif=exif)
        without_jfif = b"\xff\xd8" + jpeg.getvalue()[20:]
        sections[b"IMA2"] = b"SECi".ljust(28, b"\0") + without_jfif
    content, directory = b"FOVb".ljust(40, b"\0"), struct.pack("<4s4xI", b"SECd", len(sections))
    for section_type, section in sections.items():
        directory += struct.pack("<II4s", len(content), len(section), section_type)
        content += section
    return content + directory + struct.pack("<I", len(content))
