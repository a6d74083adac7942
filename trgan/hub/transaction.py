"""Replaces the files of a model directory so that it loads after a crash at any point.

The directory also holds checkpoints and logs, so it cannot be swapped in one rename. The new files
are written to a staging subdirectory, and replacing config.json with a journal commits them. From
then on, a reader combines the staged files with those already moved, and the next writer completes
the moves. The new config.json moves last, which removes the journal.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from trgan.errors import TrGANError
from trgan.hub.model_files import CONFIG, FORMAT_VERSION, write_json
from trgan.utils.files import read_json

STAGING_DIRECTORY = ".saving"
LOCK_FILE = ".saving-lock"
JOURNAL_FILE = ".journal"  # its name until it replaces config.json


@contextmanager
def replace_files(directory: Path, file_names: Sequence[str]) -> Iterator[Path]:
    """Yield an empty staging directory, whose files then replace `file_names` in `directory`.

    Raises:
        TrGANError: If `directory` holds one of `file_names` but no model, or if another process
            is saving to it.
    """
    existing_names = [name for name in file_names if (directory / name).exists()]
    if existing_names and "format_version" not in _read_config(directory):
        raise TrGANError(
            f"it is not a saved model, and its {existing_names[-1]} would be overwritten"
        )
    staging = directory / STAGING_DIRECTORY
    if directory.is_file():
        raise TrGANError("it is a file, not a directory")
    directory.mkdir(parents=True, exist_ok=True)
    with _lock_directory(directory):
        _complete_transaction(directory)
        staging.mkdir()
        try:
            yield staging
            removed = [name for name in file_names if not (staging / name).exists()]
            journal = {"format_version": FORMAT_VERSION, "unfinished": True, "removed": removed}
            write_json(staging / JOURNAL_FILE, journal)
            (staging / JOURNAL_FILE).replace(directory / CONFIG)
        finally:
            _complete_transaction(directory)


@contextmanager
def open_snapshot(directory: Path, file_names: Sequence[str]) -> Iterator[Path]:
    """Yield a directory with the last committed version of `file_names`, without modifying it."""
    if (removed := _read_journal(directory)) is None:
        yield directory
        return
    with TemporaryDirectory() as snapshot:
        for name in file_names:
            for path in directory / STAGING_DIRECTORY / name, directory / name:
                if path.exists() and name not in removed:
                    shutil.copyfile(path, Path(snapshot, name))
                    break
        yield Path(snapshot)


def _complete_transaction(directory: Path) -> None:
    """Apply the staged files if they were committed, and otherwise discard them."""
    staging = directory / STAGING_DIRECTORY
    if (removed := _read_journal(directory)) is not None:
        for path in [path for path in directory.iterdir() if path.name in removed]:
            path.unlink()
        for path in sorted(staging.iterdir(), key=lambda path: (path.name == CONFIG, path.name)):
            path.replace(directory / path.name)
    shutil.rmtree(staging, ignore_errors=True)


def _read_journal(directory: Path) -> list[str] | None:
    """Return the file names that a pending transaction removes, or None if none is pending."""
    if not (directory / STAGING_DIRECTORY / CONFIG).exists():
        return None
    config = _read_config(directory)
    return config.get("removed", []) if config.get("unfinished") else None


def _read_config(directory: Path) -> dict[str, Any]:
    """Return the content of config.json, or an empty dictionary if it is missing or invalid."""
    try:
        return read_json(directory / CONFIG)
    except TrGANError:
        return {}


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    lock = FileLock(directory / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise TrGANError("another process is saving a model there") from None
    try:
        yield
    finally:
        lock.release()
        (directory / LOCK_FILE).unlink(missing_ok=True)
