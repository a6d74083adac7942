"""The files that the server may access: examples, uploads and outputs.

A file ID is a key of `EXAMPLES`, or `HASH/NAME` for an upload, where NAME is the client's filename.
"""

import atexit
import os
import re
import secrets
import signal
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from gradio.utils import get_upload_folder
from gradio_client.utils import strip_invalid_filename_characters

from trgan.errors import TrGANError
from trgan.utils import drafts

MAX_UPLOAD_BYTES = 100_000_000
MAX_PIXELS = 120_000_000
FILE_TTL_SECONDS = 3600  # measured from a file's last use

EXAMPLES = {
    name: Path(__file__).with_name("examples") / f"{name}.jpg"
    for name in ("lake", "lighthouse", "peaks", "meadow", "stream", "sunset")
}


class UploadExpiredError(TrGANError):
    """The uploads in `file_ids` were deleted. The client can upload its own copies again."""

    def __init__(self, file_ids: list[str]) -> None:
        self.file_ids = file_ids
        names = " and ".join(PurePosixPath(file_id).name for file_id in file_ids)
        verb, pronoun = ("is", "it") if len(file_ids) == 1 else ("are", "them")
        super().__init__(
            f"{names} {verb} no longer on the server. Add {pronoun} again: your settings are kept."
        )


_process_directories: set[str] = set()
_cleanup_stack = ExitStack()
atexit.register(_cleanup_stack.close)


def create_process_directory() -> None:
    """Point `GRADIO_TEMP_DIR` at a private subdirectory, which is deleted when the process exits.

    Gradio's directory is shared with other apps, and Gradio tracks its files only in memory.
    Directories that were orphaned by SIGKILL are deleted here.
    """
    if get_upload_folder() in _process_directories:
        return
    shared_directory = Path(get_upload_folder()).resolve()
    shared_directory.mkdir(parents=True, exist_ok=True)
    drafts.sweep(shared_directory)
    process_directory = _cleanup_stack.enter_context(drafts.held(shared_directory))
    process_directory.mkdir(0o700)
    _process_directories.add(str(process_directory))
    os.environ["GRADIO_TEMP_DIR"] = str(process_directory)
    if threading.current_thread() is threading.main_thread():
        for signal_number in (s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")):
            if signal.getsignal(signal_number) == signal.SIG_DFL:  # preserve a custom handler
                signal.signal(signal_number, _handle_termination)


def _handle_termination(signal_number: int, frame: object) -> None:
    """Delete the process directory and exit immediately, within a container's grace period."""
    _cleanup_stack.close()
    os._exit(128 + signal_number)


def _find_upload(file_id: str) -> Path | None:
    """Return the path of an existing upload, or None. Only IDs of the form `HASH/NAME` match."""
    if match := re.fullmatch(r"([0-9a-f]{40,64})/([^/]+)", file_id):
        path = Path(get_upload_folder(), match[1], strip_invalid_filename_characters(match[2]))
        return path if path.is_file() else None
    return None


def resolve_file(file_id: str) -> Path:
    """Return the path of an example or an upload, and reset an upload's TTL.

    Raises:
        UploadExpiredError: If no file has this ID.
        TrGANError: If the upload exceeds `MAX_UPLOAD_BYTES`.
    """
    if file_id in EXAMPLES:
        return EXAMPLES[file_id]
    if not (path := _find_upload(file_id)):
        raise UploadExpiredError([file_id])
    if path.stat().st_size > MAX_UPLOAD_BYTES:
        limit = f"{MAX_UPLOAD_BYTES // 10**6} MB"
        raise TrGANError(f"{path.name} is over the limit of {limit} for an upload.")
    os.utime(path)
    return path


def require_files(file_ids: Iterable[str]) -> None:
    """Call `resolve_file` on each ID, but report all expired uploads in one error."""
    file_ids = list(dict.fromkeys(file_ids))
    if expired_ids := [x for x in file_ids if x not in EXAMPLES and not _find_upload(x)]:
        raise UploadExpiredError(expired_ids)
    for file_id in file_ids:
        resolve_file(file_id)


def create_output_path(filename: str) -> Path:
    """Return an unguessable path inside Gradio's cache, where Gradio's expiry applies."""
    return Path(get_upload_folder()) / secrets.token_hex(20) / filename


def format_error_message(error: TrGANError) -> str:
    """Return the message of `error` without server paths or decoder details."""
    message = re.sub(re.escape(get_upload_folder()) + r"[/\\]\w+[/\\]", "", str(error))
    return re.sub(r"(damaged or cut short|is not JSON|a damaged direction)\b.*", r"\1.", message)
