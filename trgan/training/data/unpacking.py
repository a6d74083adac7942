"""The pictures inside a file: itself, an archive's members, a table's rows or a video's frames.

Each is named by a path that goes on through its file, as in `lake.mp4/000120`.
"""

import errno
import io
import itertools
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
from PIL import Image

from trgan import TrGANError, images
from trgan.images.video import to_picture
from trgan.training.data.splits import is_other_split
from trgan.utils.extras import require
from trgan.utils.files import is_visible

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream

FRAMES = 256  # the most that are taken from one video, evenly spread
LONG_VIDEO = 20_000  # frames; of a longer video only the key frames are decoded
LARGEST_PICTURE = 2**30  # bytes, for a member of an archive

Job = tuple[str, Callable[[], Image.Image]]  # a picture's name, and what decodes it on any thread


class Kind(Enum):
    PICTURE, VIDEO, ARCHIVE, TABLE, OTHER = auto(), auto(), auto(), auto(), auto()


_VIDEOS = ("mp4", "m4v", "mov", "mkv", "webm", "avi", "mpg", "mpeg", "mts", "m2ts", "wmv", "ogv")
_DEMUXERS = "mov,matroska,avi,mpeg,mpegvideo,mpegts,asf,ogg"  # no playlists, which open other files
_KINDS = dict.fromkeys(_VIDEOS, Kind.VIDEO) | dict.fromkeys(("zip", "tar"), Kind.ARCHIVE)


def kind(name: str) -> Kind:
    _, dot, suffix = name.rpartition(".")
    return _kind(suffix.lower()) if dot else Kind.OTHER


@cache
def _kind(suffix: str) -> Kind:
    if "/" not in suffix and images.is_picture(f"picture.{suffix}"):
        return Kind.PICTURE
    return Kind.TABLE if suffix == "parquet" else _KINDS.get(suffix, Kind.OTHER)


def require_reader(name: str) -> None:
    if kind(name) is Kind.VIDEO:
        require("av", "video", f"Reading {name}")
    if kind(name) is Kind.TABLE:
        require("pyarrow", "train", f"Reading {name}")


class Unpacker:
    """Makes pictures of `size`. Members wait in `scratch`, because `trgan.images` reads paths."""

    def __init__(self, size: tuple[int, int], scratch: Path) -> None:
        self.size, self.scratch, self.numbers = size, scratch, itertools.count()

    def jobs(
        self, path: Path, name: str, videos: bool = True, splits: bool = True
    ) -> Iterator[Job]:
        """A file that turns out damaged gives what came before, and then a job that fails."""
        if kind(name) is Kind.PICTURE:
            yield name, partial(self._picture, path, name)
            return
        kinds = {Kind.PICTURE, Kind.VIDEO} if videos else {Kind.PICTURE}
        readers: dict[Kind, Callable] = {
            Kind.VIDEO: self._frames,
            Kind.ARCHIVE: partial(self._members, kinds=kinds, splits=splits),
            Kind.TABLE: self._rows,
        }
        try:
            require_reader(name)
            yield from readers[kind(name)](path, name)
        except Exception as error:  # decoders report damage with exceptions of every kind
            yield name, partial(_fail, name, error)

    def _picture(self, path: Path, name: str) -> Image.Image:
        try:
            return images.thumbnail(path, self.size)
        except TrGANError as error:
            raise TrGANError(str(error).replace(str(path), name)) from None
        finally:
            if path.parent == self.scratch:
                path.unlink()

    def _spill(self, stream: IO[bytes], name: str) -> Path:
        """Copy to a file whose name is ours, whatever the archive calls it."""
        path = self.scratch / f"{next(self.numbers)}.{name.rpartition('.')[2]}"
        with path.open("wb") as file:
            shutil.copyfileobj(stream, file)
        return path

    def _members(self, path: Path, name: str, kinds: set[Kind], splits: bool) -> Iterator[Job]:
        for inner, length, open_member in _listing(path):
            parts = [part for part in inner.replace("\\", "/").split("/") if part not in ("", ".")]
            member = "/".join([name, *parts])
            if kind(member) not in kinds or not all(map(is_visible, parts)):
                continue
            if not splits and is_other_split("/".join(parts)):
                continue
            try:
                if kind(member) is Kind.PICTURE and length > LARGEST_PICTURE:
                    raise TrGANError(f"{member} is larger than {LARGEST_PICTURE:,} bytes.")
                with open_member() as stream:
                    copy = self._spill(stream, member)
            except Exception as error:
                yield member, partial(_fail, member, error)
                continue
            yield from self.jobs(copy, member)
            if kind(member) is Kind.VIDEO:
                copy.unlink()

    def _rows(self, path: Path, name: str) -> Iterator[Job]:
        """Parquet as the Hub stores pictures. A `camera` or `label` column stands for a folder."""
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(path) as table:
            schema = table.schema_arrow
            pictures = [
                c.name for c in schema if f"{c.name}.bytes" in (f.name for f in c.flatten())
            ]
            if not pictures:
                raise TrGANError(f"{name} has no column of pictures.")
            column = "image" if "image" in pictures else pictures[0]
            folders = [key for key in ("camera", "label") if key in schema.names][:1]
            batches = table.iter_batches(64, columns=[column, *folders])
            for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
                picture = row[column] or {}
                file = (picture.get("path") or f"{number:06d}").rpartition("/")[2]
                member = "/".join([name, *(str(row[key]) for key in folders), file])
                copy = self._spill(io.BytesIO(picture.get("bytes") or b""), "row.png")
                yield member, partial(self._picture, copy, member)

    def _frames(self, path: Path, name: str) -> Iterator[Job]:
        """Every n-th frame. n may double on the way, since not every header gives the length."""
        import av

        from trgan.video.concatenation import check_not_concatenated

        kept: dict[int, Image.Image] = {}
        damage: Exception | None = None
        stride = 1
        with av.open(str(path), container_options={"format_whitelist": _DEMUXERS}) as video:
            if not video.streams.video:
                raise TrGANError(f"{name} has sound but no pictures.")
            stream = video.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            length = (video.duration or 0) / av.time_base * float(stream.average_rate or 0)
            if length > LONG_VIDEO:
                stream.codec_context.skip_frame = "NONKEY"
            while length / stride > FRAMES and length <= LONG_VIDEO:
                stride *= 2
            try:
                for number, frame in enumerate(video.decode(stream)):
                    if number % stride == 0:
                        kept[number] = self._convert_frame(stream, frame)
                    if len(kept) > FRAMES:
                        stride *= 2
                        kept = {n: picture for n, picture in kept.items() if n % stride == 0}
                check_not_concatenated(video, path, name)
            except (av.FFmpegError, TrGANError) as error:
                damage = error
        yield from ((f"{name}/{number:06d}", picture.copy) for number, picture in kept.items())
        if damage or not kept:
            raise damage or TrGANError(f"{name} has no frames.")

    def _convert_frame(self, stream: "VideoStream", frame: "VideoFrame") -> Image.Image:
        """Return `frame` at `self.size`, with the container's crop, rotation and mirror applied."""
        from trgan.video import conversion
        from trgan.video.frames import Orientation

        orientation = Orientation.from_display_matrix(conversion.read_display_matrix(stream, frame))
        frame = conversion.crop_frame(frame, conversion.read_container_crop(stream))
        shrink = max(1, min(frame.width, frame.height) // (2 * max(self.size)))
        stored_size = self.size[::-1] if orientation.is_transposed else self.size
        thumbnail = images.thumbnail(to_picture(frame, shrink), stored_size)
        return Image.fromarray(orientation.orient_plane(np.asarray(thumbnail)))


def _listing(path: Path) -> Iterator[tuple[str, int, Callable[[], IO[bytes]]]]:
    """An archive's files, in the order that a folder's would have: name, length and opener."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in sorted(archive.infolist(), key=lambda entry: entry.filename.split("/")):
                if not entry.is_dir():
                    yield entry.filename, entry.file_size, partial(archive.open, entry)
    else:
        with tarfile.open(path) as tar:
            for member in sorted(tar, key=lambda member: member.name.split("/")):
                if member.isfile():
                    yield member.name, member.size, partial(tar.extractfile, member)  # type: ignore[misc]


def _fail(name: str, error: Exception) -> Image.Image:
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if full or isinstance(error, TrGANError | MemoryError):  # this machine's fault ends the run
        raise error
    reason = getattr(error, "strerror", None) or " ".join(str(error).split())
    raise TrGANError(f"{name} is damaged or cannot be read ({reason}).")
