"""EXIF and XMP from the containers of camera RAW formats."""

import io
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from PIL import Image
from PIL.ExifTags import IFD, Base

from trgan.images import containers
from trgan.images.metadata import KEPT_IFD0_TAGS, MALFORMED_ERRORS

if TYPE_CHECKING:
    from rawpy import RawPy

# An IFD's pointer tag, or None for IFD0, and its tags.
TagGroup = tuple[int | None, Mapping[int, Any]]

# A RAW file's resolution tags describe its thumbnail, and RW2 uses their numbers for other data.
_IFD0_TAGS = KEPT_IFD0_TAGS - {Base.XResolution, Base.YResolution, Base.ResolutionUnit}
_IFD0_TAGS |= {Base.DNGVersion, Base.BaselineExposure, Base.XMLPacket}
# ORF and RW2 are TIFFs with their own magic numbers.
_TIFF_HEADER = re.compile(rb"II(\*\0|RO|RS|U\0)|MM(\0\*|OR)")
_TIFF_MAGIC = {b"II": b"II*\0", b"MM": b"MM\0*"}
_CR3_METADATA_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_CR3_GROUPS = {b"CMT1": None, b"CMT2": IFD.Exif, b"CMT4": IFD.GPSInfo}
_CIFF_MAKE_MODEL, _CIFF_CAMERA_SETTINGS, _CIFF_CAPTURE_TIME = 0x080A, 0x102D, 0x180E
_CIFF_INLINE_FLAG, _CIFF_HEAP_TYPES, _CIFF_MAX_DEPTH = 0x4000, (0x2800, 0x3000), 3
_X3F_JPEG_OFFSET = 28  # bytes in the header of an image section


def read_container_exif(content: bytes) -> Image.Exif:
    """Read the tags of a RAW file's `content`, up to the first damaged record."""
    exif = Image.Exif()
    with suppress(*MALFORMED_ERRORS):
        for group, tags in _read_container(content):
            _add_missing_tags(exif, group, tags)
    return exif


def add_preview_tags(exif: Image.Exif, preview: Image.Image) -> None:
    """Complete `exif` from an embedded JPEG, which holds the only copy in RAF files."""
    with suppress(*MALFORMED_ERRORS):
        for group, tags in _read_jpeg(preview):
            _add_missing_tags(exif, group, tags)


def add_libraw_tags(exif: Image.Exif, raw: "RawPy") -> None:
    """Complete `exif` with the lens and exposure that LibRaw decodes from maker notes."""
    lens, exposure = raw.lens, raw.other
    tags: dict[int, Any] = {
        Base.LensModel: lens.model,
        Base.LensMake: lens.make,
        Base.ISOSpeedRatings: round(exposure.iso_speed) if 0 < exposure.iso_speed < 2**16 else 0,
        Base.ExposureTime: exposure.shutter_speed,
        Base.FNumber: round(exposure.aperture, 1),
        Base.FocalLength: round(exposure.focal_length, 1),
    }
    _add_missing_tags(exif, IFD.Exif, {tag: value for tag, value in tags.items() if value})
    _add_missing_tags(exif, IFD.Exif, _describe_lens(lens.min_focal, lens.max_focal))


def _add_missing_tags(exif: Image.Exif, group: int | None, tags: Mapping[int, Any]) -> None:
    target = exif if group is None else exif.get_ifd(group)
    for tag in tags.keys() & _IFD0_TAGS if group is None else tags:
        with suppress(*MALFORMED_ERRORS):
            if not isinstance(value := tags[tag], str) or value.strip("\0 "):
                target.setdefault(tag, value)


def _describe_lens(min_focal_length: float, max_focal_length: float) -> dict[int, Any]:
    """Name a lens by its focal range, as cameras do when they do not know its model."""
    if not 0 < min_focal_length <= max_focal_length:
        return {}
    lengths = dict.fromkeys(f"{length:.4g}" for length in (min_focal_length, max_focal_length))
    return {Base.LensModel: "-".join(lengths) + "mm"}


def _format_timestamp(seconds: int) -> dict[int, Any]:
    """CRW and X3F store the camera's local time as if it were UTC."""
    text = datetime.fromtimestamp(seconds, UTC).strftime("%Y:%m:%d %H:%M:%S")
    return {Base.DateTimeOriginal: text} if seconds else {}


def _read_container(content: bytes) -> Iterator[TagGroup]:
    if _TIFF_HEADER.match(content):
        yield from _read_groups(_load_tiff(content))
    elif content[4:8] == b"ftyp":
        yield from _read_cr3(content)
    elif content[6:14] == b"HEAPCCDR":
        yield from _read_crw(content)
    elif content.startswith(b"FOVb"):
        yield from _read_x3f(content)


def _load_tiff(content: bytes) -> Image.Exif:
    exif = Image.Exif()
    exif.load(_TIFF_MAGIC[content[:2]] + memoryview(content)[4:])
    return exif


def _read_groups(exif: Image.Exif) -> Iterator[TagGroup]:
    yield None, exif
    tags = dict(exif.get_ifd(IFD.Exif))
    if IFD.Interop in tags:
        tags[IFD.Interop] = {}
        with suppress(*MALFORMED_ERRORS):
            tags[IFD.Interop] = exif.get_ifd(IFD.Interop)
    yield IFD.Exif, tags
    yield IFD.GPSInfo, exif.get_ifd(IFD.GPSInfo)


def _read_jpeg(image: Image.Image) -> Iterator[TagGroup]:
    yield None, {Base.XMLPacket: image.info.get("xmp", "")}
    yield from _read_groups(image.getexif())


def _read_cr3(content: bytes) -> Iterator[TagGroup]:
    """CR3 is ISO BMFF, with each IFD stored as a TIFF in its own box."""
    file = io.BytesIO(content)
    for box_type, length in containers.iterate_boxes(file):
        if box_type == b"uuid" and file.read(16) == _XMP_UUID:
            yield None, {Base.XMLPacket: file.read(length - 16)}
        elif box_type == b"moov":
            for child_type, child in containers.parse_boxes(file.read(length)):
                if child_type == b"uuid" and child.startswith(_CR3_METADATA_UUID):
                    for name, tiff in containers.parse_boxes(child[16:]):
                        if name in _CR3_GROUPS:
                            yield _CR3_GROUPS[name], _load_tiff(tiff)


def _walk_ciff_heap(
    heap: memoryview, byte_order: str, depth: int = 0
) -> Iterator[tuple[int, memoryview]]:
    """Yield the ID and data of every record in a CIFF heap and its subheaps."""
    (table_offset,) = struct.unpack(f"{byte_order}I", heap[-4:])
    (record_count,) = struct.unpack_from(f"{byte_order}H", heap, table_offset)
    for index in range(min(record_count, 127)):
        entry = heap[table_offset + 2 + 10 * index :][:10]
        code, length, offset = struct.unpack(f"{byte_order}HII", entry)
        data = entry[2:] if code & _CIFF_INLINE_FLAG else heap[offset : offset + length]
        if code & 0xF800 not in _CIFF_HEAP_TYPES:
            yield code & ~_CIFF_INLINE_FLAG, data
        elif depth < _CIFF_MAX_DEPTH:
            yield from _walk_ciff_heap(data, byte_order, depth + 1)


def _read_crw(content: bytes) -> Iterator[TagGroup]:
    byte_order = "<" if content.startswith(b"II") else ">"
    (header_length,) = struct.unpack_from(f"{byte_order}I", content, 2)
    for code, data in _walk_ciff_heap(memoryview(content)[header_length:], byte_order):
        if code == _CIFF_MAKE_MODEL:
            make, model, *_ = bytes(data).decode("latin-1").split("\0")
            yield None, {Base.Make: make, Base.Model: model}
        elif code == _CIFF_CAPTURE_TIME:
            yield IFD.Exif, _format_timestamp(*struct.unpack_from(f"{byte_order}I", data))
        elif code == _CIFF_CAMERA_SETTINGS and len(data) >= 52:
            maximum, minimum, units_per_mm = struct.unpack_from(f"{byte_order}3H", data, 46)
            yield IFD.Exif, _describe_lens(*(x / (units_per_mm or 1) for x in (minimum, maximum)))


def _read_x3f(content: bytes) -> Iterator[TagGroup]:
    """Newer cameras store EXIF in a JPEG section, and older ones only a property list."""
    directory_offset = int.from_bytes(content[-4:], "little")
    (section_count,) = struct.unpack_from("<8xI", content, directory_offset)
    entries = content[directory_offset + 12 :][: 12 * section_count]
    sections = sorted(struct.iter_unpack("<II4s", entries), key=lambda entry: entry[2])
    for offset, length, section_type in sections:
        if section_type == b"PROP":
            yield from _read_x3f_properties(content[offset : offset + length])
        elif content.startswith(b"\xff\xd8\xff\xe1", offset + _X3F_JPEG_OFFSET):
            jpeg = io.BytesIO(content[offset + _X3F_JPEG_OFFSET : offset + length])
            with suppress(*MALFORMED_ERRORS):
                yield from _read_jpeg(Image.open(jpeg, formats=["JPEG"]))


def _read_x3f_properties(section: bytes) -> Iterator[TagGroup]:
    (count,) = struct.unpack_from("<8xI", section)
    text = section[24 + 8 * count :].decode("utf-16-le", "replace")
    properties = {
        text[name_offset:].partition("\0")[0]: text[value_offset:].partition("\0")[0]
        for name_offset, value_offset in struct.iter_unpack("<II", section[24 : 24 + 8 * count])
    }
    make, model, lens = (properties.get(key, "") for key in ("CAMMANUF", "CAMMODEL", "LENSMODEL"))
    yield None, {Base.Make: make, Base.Model: model}
    if not re.fullmatch("[0-9A-Fa-f]*", lens):  # Most cameras store a hexadecimal lens ID.
        yield IFD.Exif, {Base.LensModel: lens}
    if lengths := re.findall(r"\d+(?:\.\d+)?", properties.get("LENSFRANGE", "")):
        yield IFD.Exif, _describe_lens(float(lengths[0]), float(lengths[-1]))
    yield IFD.Exif, _format_timestamp(int(properties.get("TIME", 0)))
