"""Opening a video file with FFmpeg, and reporting its errors as `TrGANError`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from trgan.errors import TrGANError

DEMUXER_OPTIONS = {
    # Playlist demuxers are excluded, because they open other files.
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mxf,asf,flv,ogg,dv",
    "merge_pmt_versions": "1",  # or the parts of a joined file with other PIDs are dropped
}
# These formats start at an arbitrary timestamp and declare no duration.
MPEG_FORMATS = "mpegts", "mpeg"


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """Open `path` for demuxing, or raise `TrGANError`."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*merge_pmt_versions")  # unused by other demuxers
            # FFmpeg parses the text before a colon in a relative path as a protocol.
            container = av.open(str(path.absolute()), "r", container_options=DEMUXER_OPTIONS)
    except OSError as error:
        raise TrGANError(f"Cannot read {path}: {error.strerror}.") from error
    except av.FFmpegError as error:
        raise TrGANError(f"{path} is not a clip in a known format, or is damaged.") from error
    with container:
        yield container


def create_damage_error(path: Path, reason: str) -> TrGANError:
    """Return the error for a corrupt or truncated file."""
    return TrGANError(f"{path} is damaged or truncated (cut short): {reason}.")


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Attribute the FFmpeg errors raised in the block to the input file at `path`."""
    try:
        yield
    except av.FFmpegError as error:
        raise create_damage_error(path, str(error.strerror)) from error


def read_packets(container: InputContainer, path: Path) -> Iterator[av.Packet]:
    """Yield the non-empty packets of all streams."""
    with translate_read_errors(path):
        yield from (packet for packet in container.demux() if packet.size)


def to_fraction(ratio: av.AVRational | Fraction | int) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)
