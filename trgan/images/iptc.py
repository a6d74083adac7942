"""Conversion between IPTC IIM records and the equivalent XMP properties."""

import struct
from collections import defaultdict
from collections.abc import Mapping

from trgan.images import xmp

# By the number of a data set in record 2: its property, and that property's form.
_DATASETS = {
    5: ("dc:title", "Alt"),
    25: ("dc:subject", "Bag"),
    80: ("dc:creator", "Seq"),
    85: ("photoshop:AuthorsPosition", ""),
    90: ("photoshop:City", ""),
    92: ("Iptc4xmpCore:Location", ""),
    95: ("photoshop:State", ""),
    100: ("Iptc4xmpCore:CountryCode", ""),
    101: ("photoshop:Country", ""),
    105: ("photoshop:Headline", ""),
    110: ("photoshop:Credit", ""),
    115: ("photoshop:Source", ""),
    116: ("dc:rights", "Alt"),
    120: ("dc:description", "Alt"),
    122: ("photoshop:CaptionWriter", ""),
}
_HEADER = b"\x1c\x01\x5a\0\3\x1b%G\x1c\x02\0\0\2\0\4"  # in UTF-8, and of version 4
_RESOURCE_HEADER = b"8BIM\4\4\0\0"  # Photoshop's wrapping, which a JPEG needs
_MAX_BYTES = 2**15 - 1  # bytes in one data set, and here in all of them


def parse_records(records: bytes) -> xmp.Properties:
    texts_by_property = defaultdict(list)
    offset = (
        records.find(_RESOURCE_HEADER) + 12 if records.startswith((b"8BIM", b"Photoshop")) else 0
    )
    while records[offset : offset + 1] == b"\x1c" and offset + 5 <= len(records):
        record, number, length = struct.unpack_from(">xBBH", records, offset)
        offset += 5 + length
        if record == 2 and number in _DATASETS:
            texts_by_property[_DATASETS[number]].append(
                xmp.decode_text(records[offset - length : offset])
            )
    return {
        name: xmp.Value(tuple(texts), form)
        if form in ("Bag", "Seq")
        else xmp.make_value(texts[0], form)
        for (name, form), texts in texts_by_property.items()
    }


def records(properties: Mapping[str, xmp.Value]) -> bytes:
    """Encode `properties` as IIM, omitting values beyond `_MAX_BYTES`, which XMP still holds."""
    body = b""
    for number, (name, form) in _DATASETS.items():
        texts = properties[name].texts if name in properties else ()
        for text in map(str.encode, texts if form in ("Bag", "Seq") else texts[:1]):
            if len(body) + len(text) < _MAX_BYTES:
                body += struct.pack(">BBBH", 0x1C, 2, number, len(text)) + text
    return body and _HEADER + body


def encode_segment(records: bytes) -> bytes:
    """The content of a JPEG's APP13."""
    padding = bytes(len(records) % 2)
    return (
        b"Photoshop 3.0\0" + _RESOURCE_HEADER + struct.pack(">I", len(records)) + records + padding
    )
