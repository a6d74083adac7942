"""Insertion of an ICC profile, EXIF and XMP into an AVIF, which the 10-bit encoder omits.

The boxes are those of ISO/IEC 14496-12, in the versions that libavif writes for a single image.
"""

import struct

from trgan.images.containers import parse_boxes

_PRIMARY_ITEM = 1  # the color item's ID; the alpha item's is 2
_FLAGS = bytes(4)  # a box's version and flags
_EXTENT = struct.Struct(">HHHII")  # an item, its file, a count of 1, then offset and length


def _encode_box(box_type: bytes, *parts: bytes) -> bytes:
    return struct.pack(">I4s", 8 + sum(map(len, parts)), box_type) + b"".join(parts)


def _encode_boxes(boxes: dict[bytes, bytes]) -> bytes:
    return b"".join(_encode_box(box_type, content) for box_type, content in boxes.items())


def _add_profile(properties: bytes, profile: bytes) -> bytes:
    tables = dict(parse_boxes(properties))
    index, associations = len(parse_boxes(tables[b"ipco"])) + 1, tables[b"ipma"]
    tables[b"ipco"] += _encode_box(b"colr", b"prof", profile)
    # The main item is listed first: its number in 2 bytes, and then how many properties it has.
    end = 11 + associations[10]
    tables[b"ipma"] = bytes(
        [
            *associations[:10],
            associations[10] + 1,
            *associations[11:end],
            index,
            *associations[end:],
        ]
    )
    return _encode_boxes(tables)


def add_metadata(
    file: bytes, profile: bytes | None, exif: bytes | None, xmp: bytes | None
) -> bytes:
    brands, content, *_ = (content for _, content in parse_boxes(file))
    meta = dict(parse_boxes(content[4:]))
    old_start = 16 + len(brands) + len(content) + 8  # of the pixels, after the header of mdat
    extents = [
        (item, offset - old_start, length)
        for item, _, _, offset, length in _EXTENT.iter_unpack(meta[b"iloc"][8:])
    ]
    data, entries = bytearray(file[old_start:]), meta[b"iinf"][6:]
    records = {
        b"Exif\0": exif and bytes(4) + exif.removeprefix(b"Exif\0\0"),
        b"mime\0application/rdf+xml\0": xmp,
    }
    for box_type, record in records.items():
        if record:
            item = len(extents) + 1
            extents.append((item, len(data), len(record)))
            data += record
            entries += _encode_box(b"infe", struct.pack(">B3xHH", 2, item, 0), box_type)
            reference = _encode_box(b"cdsc", struct.pack(">3H", item, 1, _PRIMARY_ITEM))
            meta[b"iref"] = meta.get(b"iref", _FLAGS) + reference
    count = struct.pack(">H", len(extents))
    meta[b"iinf"] = _FLAGS + count + entries
    if profile:
        meta[b"iprp"] = _add_profile(meta[b"iprp"], profile)

    def encode_header(start: int) -> bytes:
        extent_records = (
            _EXTENT.pack(item, 0, 1, start + relative_offset, length)
            for item, relative_offset, length in extents
        )
        locations = {b"iloc": b"".join([meta[b"iloc"][:6], count, *extent_records])}
        return _encode_box(b"ftyp", brands) + _encode_box(
            b"meta", _FLAGS, _encode_boxes(meta | locations)
        )

    return encode_header(len(encode_header(0)) + 8) + _encode_box(b"mdat", bytes(data))
