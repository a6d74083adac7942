"""File name filtering, glob expansion, JSON reading and atomic writes."""

import glob
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from trgan.errors import TrGANError
from trgan.utils import drafts

JSON_LIMIT = 1_000_000  # bytes; a real config or card has a few thousand


def is_visible(name: str) -> bool:
    """Return False for hidden names, and for the metadata directories of macOS and Synology."""
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")


def expand(names: Iterable[str]) -> list[str]:
    """Expand glob patterns, which Windows shells pass through unexpanded.

    A name that exists is taken literally. One without matches is kept, to be reported as missing.
    """

    def find_matches(name: str) -> list[str]:
        if os.path.lexists(name):
            return []
        # Brackets are more often part of a directory name than a character class.
        candidates = (glob.glob(pattern) for pattern in (name.replace("[", "[[]"), name))  # noqa: PTH207
        return sorted(next(filter(None, candidates), []))

    return [path for name in names for path in find_matches(name) or [name]]


def read_json(path: Path, limit: int = JSON_LIMIT) -> dict[str, Any]:
    """Read a JSON object of at most `limit` bytes, or raise `TrGANError` with the cause."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise TrGANError(f"{path} cannot be read: {error.strerror}.") from error
    if len(data) > limit:
        raise TrGANError(f"{path.name} is larger than {limit // 10**6} MB.")
    try:
        content = json.loads(data)  # as bytes, which accepts a BOM and UTF-16
    except UnicodeDecodeError as error:
        raise TrGANError(
            f"{path.name} is not JSON: it is a binary file, or text that is not UTF-8."
        ) from error
    except json.JSONDecodeError as error:
        raise TrGANError(
            f"{path.name} is cut short or is not JSON: the syntax error is at line {error.lineno}, "
            f"column {error.colno}."
        ) from error
    except (ValueError, RecursionError) as error:
        raise TrGANError(f"{path.name} has a number too long or nesting too deep.") from error
    if not isinstance(content, dict):
        raise TrGANError(f"{path.name} does not hold a JSON object.")
    return content


def tensor_metadata(content: bytes) -> dict[str, str]:
    """Return the metadata of valid safetensors `content`. The library needs a UTF-8 path."""
    header = content[8 : 8 + int.from_bytes(content[:8], "little")]
    return json.loads(header).get("__metadata__") or {}


def _check_available(path: Path, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        raise TrGANError(f"Cannot write {path}: it is a directory or a device, not a file.")
    if os.path.lexists(path) and not overwrite:
        raise TrGANError(f"{path} already exists, and overwriting was not asked for.")


@contextmanager
def writing(path: str | os.PathLike[str], overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` on success."""
    path = Path(path)
    try:
        _check_available(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
        with drafts.held(path.parent, path.suffix) as temporary_path:
            yield temporary_path
            _check_available(path, overwrite)  # another program may have created it meanwhile
            temporary_path.replace(path)
    except OSError as error:
        raise TrGANError(f"Cannot write {path}: {error.strerror or error}.") from error


class _StreamWithoutDescriptor(io.BufferedRandom):
    """Hides the file descriptor: Pillow and NumPy would write to it in C and miss short writes."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation


@contextmanager
def streaming(path: str | os.PathLike[str], overwrite: bool = False) -> Iterator[BinaryIO]:
    """Like `writing`, but yield an open file, on which every short write raises."""
    with (
        writing(path, overwrite) as temporary_path,
        _StreamWithoutDescriptor(io.FileIO(str(temporary_path), "w+")) as file,
    ):
        yield file
