"""Hidden temporary files and directories that do not outlive their process.

Each has a lock file, which the OS releases when the process exits. A later process uses the lock
to distinguish the orphans of a killed process from paths that are still being written.
"""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

_NAME_PATTERN = re.compile(r"(\.trgan-[0-9a-f]{12})(-lock|\..*|)")


@contextmanager
def held(directory: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an unused path in `directory`, and delete it on exit."""
    _sweep_once(directory.absolute())
    name = f".trgan-{secrets.token_hex(6)}"
    temporary_path = directory / f"{name}{suffix[:16]}"
    with _hold_lock(directory, name):
        try:
            yield temporary_path
        finally:
            _delete_path(temporary_path)


def sweep(directory: Path) -> None:
    """Delete the temporary paths in `directory` whose process has exited."""
    with suppress(OSError):
        for match in filter(None, map(_NAME_PATTERN.fullmatch, os.listdir(directory))):  # noqa: PTH208
            with suppress(OSError), _hold_lock(directory, match[1]):  # a held lock raises Timeout
                _delete_path(directory / match[0])


_sweep_once = lru_cache(4096)(sweep)  # avoids a directory listing for each file of a batch


@contextmanager
def _hold_lock(directory: Path, name: str) -> Iterator[None]:
    path = directory / f"{name}-lock"
    lock = FileLock(path, thread_local=False)
    lock.acquire(blocking=False)
    try:
        yield
    finally:
        lock.release()
        _delete_path(path)


def _delete_path(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
