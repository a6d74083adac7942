"""Patching the `moov` box of a finished MP4 or MOV file in place.

FFmpeg writes either the standard tags or QuickTime keys, never both, and puts keys in `udta`
instead of `moov`. It is therefore given a placeholder tag, which is then replaced by a `meta` box
of the same size, so that no chunk offset changes.
"""

import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

PLACEHOLDER_TAGS = {"mp4": "lyrics", "mov": "author"}  # each is written as one atom
PLACEHOLDER_PREFIX = "trgan metadata placeholder"
BOX_HEADER = struct.Struct(">I4s")
# The boxes that may enclose the placeholder, and the offset of the first child in each.
_CHILD_OFFSETS = {b"udta": 8, b"meta": 12, b"ilst": 8}
_UTF8_TYPE = 1


def create_placeholder(keys: Mapping[str, str], format_name: str) -> dict[str, str]:
    """Return the tag that reserves the space for `keys`."""
    return {PLACEHOLDER_TAGS[format_name]: PLACEHOLDER_PREFIX + "." * len(_encode_meta_box(keys))}


def replace_placeholder(path: Path, keys: Mapping[str, str]) -> None:
    """Write `keys` over the placeholder in `path`, whose `moov` box must precede its media data."""
    with path.open("r+b") as file:
        start, original = _read_movie_box(file)
        children = _remove_placeholder(original) + _encode_meta_box(keys)
        padding = bytes(len(original) - len(children) - BOX_HEADER.size)
        file.seek(start)
        file.write(children + _encode_box(b"free", padding))


def disable_apple_projection(path: Path) -> None:
    """Replace each `vexu` box with free space. It has no pose, yet overrides the `sv3d` box."""
    with path.open("r+b") as file:
        start, children = _read_movie_box(file)
        file.seek(start)
        file.write(re.sub(rb"(?s)(?<=\0\0..)vexu(?=\0\0..(proj|eyes))", b"free", children))


def _read_movie_box(file: BinaryIO) -> tuple[int, bytes]:
    """Return the offset and the payload of the `moov` box."""
    size, box_type = BOX_HEADER.unpack(file.read(BOX_HEADER.size))
    while box_type != b"moov":
        file.seek(file.tell() + size - BOX_HEADER.size)
        size, box_type = BOX_HEADER.unpack(file.read(BOX_HEADER.size))
    return file.tell(), file.read(size - BOX_HEADER.size)


def _remove_placeholder(boxes: bytes) -> bytes:
    result, position = [], 0
    while position < len(boxes):
        size, box_type = BOX_HEADER.unpack_from(boxes, position)
        box = boxes[position : position + size]
        position += size
        if PLACEHOLDER_PREFIX.encode() not in box:
            result.append(box)
        elif offset := _CHILD_OFFSETS.get(box_type):
            payload = box[BOX_HEADER.size : offset] + _remove_placeholder(box[offset:])
            result.append(_encode_box(box_type, payload))
    return b"".join(result)


def _encode_meta_box(keys: Mapping[str, str]) -> bytes:
    names = [_encode_box(b"mdta", name.encode()) for name in keys]
    value_header = struct.pack(">2I", _UTF8_TYPE, 0)
    items = [
        _encode_box(number.to_bytes(4), _encode_box(b"data", value_header, value.encode()))
        for number, value in enumerate(keys.values(), 1)
    ]
    return _encode_box(
        b"meta",
        _encode_box(b"hdlr", bytes(8), b"mdta", bytes(14)),
        _encode_box(b"keys", struct.pack(">2I", 0, len(keys)), *names),
        _encode_box(b"ilst", *items),
    )


def _encode_box(box_type: bytes, *payloads: bytes) -> bytes:
    payload = b"".join(payloads)
    return BOX_HEADER.pack(BOX_HEADER.size + len(payload), box_type) + payload
