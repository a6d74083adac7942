"""Parsers for PNG chunks and ISO BMFF boxes, which Pillow does not expose."""

import io
import struct
from collections.abc import Iterator
from typing import IO

MAX_BOX_BYTES = 2**22  # metadata boxes are far smaller


def read_png_chunks(file: IO[bytes]) -> dict[bytes, bytes]:
    """Return the first 80 bytes of each chunk before IDAT, by chunk type."""
    chunks, position = {}, 8
    while file.seek(position) and len(header := file.read(8)) == 8 and header[4:] != b"IDAT":
        length = int.from_bytes(header[:4])
        chunks[header[4:]] = file.read(min(length, 80))
        position += 12 + length
    return chunks


def iterate_boxes(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yield each box's type and content length, with `file` positioned at its content."""
    position, end = 0, file.seek(0, io.SEEK_END)
    while position + 8 <= end:
        file.seek(position)
        length, box_type = struct.unpack(">I4s", file.read(8))
        length = int.from_bytes(file.read(8)) if length == 1 else length or end - position
        position += length
        if position < file.tell():
            return
        yield box_type, position - file.tell()


def parse_boxes(content: bytes) -> list[tuple[bytes, bytes]]:
    file = io.BytesIO(content)
    return [
        (box_type, file.read(min(length, MAX_BOX_BYTES)))
        for box_type, length in iterate_boxes(file)
    ]


def read_heif_properties(file: IO[bytes]) -> list[tuple[bytes, bytes]]:
    """Return the type and content of each property of an AVIF's or HEIC's primary item."""
    content = next(
        (
            file.read(min(n, MAX_BOX_BYTES))
            for box_type, n in iterate_boxes(file)
            if box_type == b"meta"
        ),
        b"",
    )
    meta = dict(parse_boxes(content[4:]))
    tables = dict(parse_boxes(meta.get(b"iprp", b"")))
    if b"pitm" not in meta or not {b"ipco", b"ipma"} <= tables.keys():
        return []
    properties, associations = parse_boxes(tables[b"ipco"]), io.BytesIO(tables[b"ipma"])
    version, flags, count = struct.unpack(">B2xBI", associations.read(8))
    width = 2 if flags & 1 else 1  # of an index, whose top bit says "essential"
    for _ in range(min(count, len(tables[b"ipma"]))):
        item, property_count = (
            int.from_bytes(associations.read(n)) for n in (4 if version else 2, 1)
        )
        indices = [
            int.from_bytes(associations.read(width)) % 2 ** (8 * width - 1)
            for _ in range(property_count)
        ]
        if item == int.from_bytes(meta[b"pitm"][4:]):
            return [properties[index - 1] for index in indices if 0 < index <= len(properties)]
    return []
