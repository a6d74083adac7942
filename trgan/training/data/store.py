"""Decoded pictures, kept on disk and mapped into memory.

The same sources always use the same folder of the cache. When some of their files have changed,
only those are decoded again, and the new store replaces the old one.
"""

import errno
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from huggingface_hub import cached_assets_path
from PIL import Image

from trgan import TrGANError
from trgan.training import console
from trgan.training.data.sources import File
from trgan.training.data.unpacking import Job, Unpacker, require_reader
from trgan.utils.files import writing
from trgan.utils.threads import ahead

Size = tuple[int, int]  # width, height

VERSION = 4
THREADS = min(os.cpu_count() or 1, 8)  # decoders release the GIL; each may hold a whole photo
# Faults of a network disk, which may be gone at the next start.
PASSING = (
    errno.EIO,
    errno.ESTALE,
    errno.ETIMEDOUT,
    errno.ENOTCONN,
    errno.EMFILE,
)


class Entry(NamedTuple):
    """What came of one file. Its pictures are consecutive rows of the store."""

    path: str
    stamp: str
    videos: bool
    splits: bool
    names: list[str]
    problems: list[str]


class Store(NamedTuple):
    listing: Path  # the entries, as JSON
    file: Path  # raw rows of pixels
    entries: list[Entry]
    pixels: np.ndarray  # (count, height, width, 3), uint8
    digest: str


def decode(files: Sequence[File], size: Size, place: object) -> Store:
    """The pictures of `files`, in order. `place` names where they come from."""
    # A file that could not be read may become readable when a library is installed.
    readers = [find_spec(library) is not None for library in ("av", "pillow_heif")]
    key = hashlib.sha256(repr((VERSION, place, size, readers)).encode()).hexdigest()[:24]
    try:
        folder = cached_assets_path("trgan", "pictures") / key
        folder.mkdir(exist_ok=True)
        with FileLock(folder / ".lock"):  # of a machine's processes, the first decodes
            old = _open(folder, size)
            if old and [entry[:4] for entry in old.entries] == list(files):
                return old
            try:
                _write(folder, files, size, old)
            finally:
                new = _open(folder, size)
                _sweep(folder, new)
            assert new is not None
            return new
    except OSError as error:
        raise TrGANError(
            f"Cannot keep the decoded pictures, of {3 * size[0] * size[1] // 1000} kB each: "
            f"{error.strerror}. Set HF_ASSETS_CACHE to a folder with room, or lower picture_size."
        ) from error


def _open(folder: Path, size: Size) -> Store | None:
    """None if there is no whole store, which only costs the time to make one."""
    index = folder / "index.json"
    try:
        content = json.loads(index.read_bytes())
        entries = [Entry(*entry) for entry in content["entries"]]
        shape = sum(len(entry.names) for entry in entries), size[1], size[0], 3
        path = folder / content["pixels"]
        pixels = np.memmap(path, mode="r", shape=shape) if shape[0] else np.zeros(shape, np.uint8)
        return Store(index, path, entries, pixels, content["digest"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _sweep(folder: Path, store: Store | None) -> None:
    """Delete the older store, and whatever a killed start left."""
    shutil.rmtree(folder / "scratch", ignore_errors=True)
    for path in folder.glob("*.rgb"):
        if store is None or path != store.file:
            with suppress(OSError):  # Windows keeps a file that another run has mapped
                path.unlink()


def _write(folder: Path, files: Sequence[File], size: Size, old: Store | None) -> None:
    _sweep(folder, old)
    (folder / "scratch").mkdir()
    entries = [Entry(*file, [], []) for file in files]
    path, digest = folder / f"{secrets.token_hex(8)}.rgb", hashlib.sha1()
    with path.open("wb") as file, closing(_rows(entries, size, old, folder / "scratch")) as rows:
        for row in rows:
            file.write(row)
            digest.update(row)
        file.flush()
        os.fsync(file.fileno())
    entries = [
        entry._replace(stamp="") if _is_worth_retrying(entry) else entry for entry in entries
    ]
    content = {"pixels": path.name, "digest": digest.hexdigest()[:8], "entries": entries}
    with writing(folder / "index.json", overwrite=True) as draft:
        draft.write_text(json.dumps(content))


def _is_worth_retrying(entry: Entry) -> bool:
    return any(os.strerror(code) in problem for problem in entry.problems for code in PASSING)


def _rows(
    entries: list[Entry], size: Size, old: Store | None, scratch: Path
) -> Generator[bytes, None, None]:
    """Each picture's pixels, with its name or its problem noted in its entry."""
    unpacker, unchanged = Unpacker(size, scratch), dict(_with_rows(old))
    for entry in entries:
        if entry[:4] not in unchanged:
            require_reader(entry.path)

    def jobs(entry: Entry) -> Iterable[Job]:
        if entry[:4] not in unchanged:
            return unpacker.jobs(Path(entry.path), entry.path, entry.videos, entry.splits)
        before, rows = unchanged[entry[:4]]
        entry.problems.extend(before.problems)
        return (
            (name, partial(Image.fromarray, row))
            for name, row in zip(before.names, rows, strict=True)
        )

    with ThreadPoolExecutor(THREADS) as pool:
        begun = (
            (entry, name, pool.submit(job))
            for entry in console.bar("Reading", entries, "file", brief=True)
            for name, job in jobs(entry)
        )
        for entry, name, picture in ahead(begun, 4 * THREADS):
            try:
                row = picture.result().tobytes()
            except TrGANError as error:
                entry.problems.append(str(error))
            else:
                entry.names.append(name)
                yield row


def _with_rows(
    store: Store | None,
) -> Iterator[tuple[tuple[str, str, bool, bool], tuple[Entry, np.ndarray]]]:
    if store:
        pixels, first = np.asarray(store.pixels), 0
        for entry in store.entries:
            yield entry[:4], (entry, pixels[first : first + len(entry.names)])
            first += len(entry.names)
