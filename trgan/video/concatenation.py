"""Detecting files that were joined byte by byte, in formats that do not allow it.

FFmpeg stops at the end of the first part, or decodes the later parts with the first one's headers.
MPEG streams and DV have no file header, so their joins are valid.
"""

import mmap
import re
from itertools import islice
from pathlib import Path

from av.container import InputContainer

from trgan.errors import TrGANError
from trgan.images.containers import iterate_boxes

# Each is too long to occur by chance in compressed data.
HEADER_PATTERNS = {
    "asf": re.escape(bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")),
    "avi": rb"AVI LIST....hdrl",
    "flv": rb"FLV\x01.\0\0\0\x09\0\0\0\0",
    "matroska": rb"\x1a\x45\xdf\xa3.{1,48}?\x42\x82.{1,8}?(?:matroska|webm)",
    "mxf": re.escape(bytes.fromhex("060e2b34020501010d0102010102")),
    "ogg": rb"OggS\0\x02\0{8}",  # the first page of each stream
}


def check_not_concatenated(container: InputContainer, path: Path, name: object) -> None:
    """Raise a `TrGANError` about `name` if the file at `path` has a second file header."""
    format_name = container.format.name.partition(",")[0]
    max_count = len(container.streams) if format_name == "ogg" else 1
    if _count_headers(path, format_name, max_count + 1) > max_count:
        raise TrGANError(
            f"{name} is several files joined byte by byte, and its format allows only the first "
            "to be read: use the original files, or join them with a video editor."
        )


def _count_headers(path: Path, format_name: str, limit: int) -> int:
    """Count file headers. The search for a pattern stops at `limit` matches."""
    with path.open("rb") as file:
        if format_name == "mov":
            return sum(box_type == b"moov" for box_type, _ in iterate_boxes(file))
        if format_name not in HEADER_PATTERNS:
            return 0
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return len(
                list(islice(re.finditer(HEADER_PATTERNS[format_name], content, re.DOTALL), limit))
            )
