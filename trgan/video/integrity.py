"""Detecting truncated files, which FFmpeg's demuxers read without an error."""

import os
import struct
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from trgan.errors import TrGANError
from trgan.video.container import create_damage_error
from trgan.video.decoding import DAMAGE_FLAGS

PROBE_SIZE = 2**17  # bytes; holds two Ogg pages of the maximum size
TS_PACKET_SIZE, TS_SYNC_BYTE = 188, 0x47
TS_PACKET_STRIDES = {188: 0, 192: 0, 204: 16}  # and the number of bytes after each packet
ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
MXF_PARTITION_KEY = bytes.fromhex("060e2b34020501010d01020101")
CONSTANT_BIT_RATE_CODECS = "mp2", "mp2float", "ac3", "eac3"
MAX_AUDIO_PADDING = 4  # bytes by which the frames of those codecs differ in size
MIN_MISSING_SECONDS = 0.25


def check_file_structure(container: InputContainer, path: Path) -> None:
    """Raise `TrGANError` if the file ends before its headers or its index say that it does."""
    file_size = path.stat().st_size
    format_name = container.format.name.partition(",")[0]
    if format_name == "mov":
        entries = (entry for stream in container.streams for entry in stream.index_entries)
        is_complete = all(entry.pos + entry.size <= file_size for entry in entries)
    elif format_name in _STRUCTURE_CHECKS:
        with path.open("rb") as file:
            is_complete = _STRUCTURE_CHECKS[format_name](file, file_size)
    else:
        return
    if not is_complete:
        raise create_damage_error(path, f"it ends prematurely, after {file_size:,} bytes")


def check_packets(
    packets: Iterable[av.Packet], format_name: str, path: Path
) -> Iterator[av.Packet]:
    """Yield `packets`, and raise `TrGANError` if one is incomplete or out of order."""
    is_last_corrupt: dict[int, bool] = {}
    positions: dict[int, int] = {}
    for packet in packets:
        if format_name == "mpegts" and packet.pos is not None:
            # When a stream moves to another PID, the demuxer emits its last packet out of order.
            if packet.pos < positions.get(packet.stream_index, 0):
                raise TrGANError(
                    f"{path} joins recordings with different stream IDs: edit them separately."
                )
            positions[packet.stream_index] = packet.pos
        # Concatenation resets a transport stream's continuity counters, which flags the intact
        # packet before the join. Real packet loss is detected by the decoder.
        if packet.is_corrupt and format_name != "mpegts":
            raise create_damage_error(path, "it has an incomplete packet")
        # A parser splits one incomplete PES packet into packets that have no position.
        was_corrupt = packet.pos is None and is_last_corrupt.get(packet.stream_index, False)
        is_last_corrupt[packet.stream_index] = packet.is_corrupt or was_corrupt
        yield packet
    if any(is_last_corrupt.values()):
        raise create_damage_error(path, "its last packet is incomplete")


def check_last_frames(packets: Iterable[av.Packet], path: Path) -> Iterator[av.Packet]:
    """Yield the `packets` of an MPEG stream, and raise `TrGANError` if it ends inside a frame.

    A cut between two transport packets leaves the container's structure valid.
    """
    last_gops: dict[av.VideoStream, list[bytes]] = {}
    audio_sizes: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=2))
    for packet in packets:
        stream = packet.stream
        if isinstance(stream, av.VideoStream) and stream.name in ("h264", "hevc"):
            if packet.is_keyframe:
                last_gops[stream] = []
            last_gops.get(stream, []).append(bytes(packet))
        elif isinstance(stream, av.AudioStream) and stream.name in CONSTANT_BIT_RATE_CODECS:
            audio_sizes[stream.index].append(packet.size)
        yield packet
    if any(sizes[-1] < sizes[0] - MAX_AUDIO_PADDING for sizes in audio_sizes.values()):
        raise create_damage_error(path, "its last audio frame is incomplete")
    for stream, gop in last_gops.items():
        checksum = _checksum_gop(stream, gop)
        # The HEVC decoder can read past the end of a truncated slice without an error. Only such
        # a slice decodes differently when bytes are appended to it.
        extended_gop = [*gop[:-1], gop[-1] + b"\xaa" * 64]
        is_overread = stream.name == "hevc" and _checksum_gop(stream, extended_gop) != checksum
        if checksum is None or is_overread:
            raise create_damage_error(path, "its last video frame is incomplete")


def _checksum_gop(stream: av.VideoStream, gop: list[bytes]) -> int | None:
    """Return the CRC of the luma that the packets of `gop` decode to, or None if one is damaged."""
    decoder, checksum = av.CodecContext.create(stream.codec_context.codec), 0
    decoder.extradata = stream.codec_context.extradata
    decoder.thread_count = 1  # with more threads, a frame's error flags can be lost
    if stream.name == "hevc":  # which sets no error flags
        decoder.options = {"err_detect": "explode"}
    try:
        for packet in [*map(av.Packet, gop), None]:
            for frame in decoder.decode(packet):
                assert isinstance(frame, av.VideoFrame)
                if frame.decode_error_flags & DAMAGE_FLAGS:
                    return None
                checksum = zlib.crc32(frame.to_ndarray(format="gray").tobytes(), checksum)
    except av.FFmpegError:
        return None
    return checksum


def check_duration(container: InputContainer, path: Path, end_time: float, rate: float) -> None:
    """Raise `TrGANError` if the packets, which end at `end_time`, miss the declared duration."""
    if not container.format.name.startswith(("mov", "matroska", "flv")):
        return
    duration = (container.duration or 0) / av.time_base
    if end_time < duration - max(MIN_MISSING_SECONDS, 2 / rate):
        raise create_damage_error(path, f"it ends after {end_time:.1f} of {duration:.1f} seconds")


def _read_tail(file: BinaryIO, file_size: int) -> bytes:
    file.seek(max(0, file_size - PROBE_SIZE))
    return file.read()


def _is_avi_complete(file: BinaryIO, file_size: int) -> bool:
    """Check each top-level RIFF chunk; an OpenDML file has several."""
    while (header := file.read(8)).startswith(b"RIFF"):
        chunk_size = int.from_bytes(header[4:], "little")
        if chunk_size in (0, 2**32 - 1):  # written to a pipe, so the size is unknown
            return True
        if file.tell() + chunk_size > file_size:
            return False
        file.seek(chunk_size + chunk_size % 2, os.SEEK_CUR)
    return True


def _is_matroska_complete(file: BinaryIO, file_size: int) -> bool:
    """Check the size of the Segment element, a variable-length integer."""
    header, _, segment = file.read(PROBE_SIZE).partition(MATROSKA_SEGMENT_ID)
    length = 9 - int.from_bytes(segment[:1]).bit_length()
    unknown_size = 2 ** (7 * length) - 1
    size = int.from_bytes(segment[:length]) & unknown_size
    return size == unknown_size or len(header) + 4 + length + size <= file_size


def _is_transport_stream_complete(file: BinaryIO, file_size: int) -> bool:
    """Require a complete last packet that is not a table, which only precedes a payload."""
    tail = _read_tail(file, file_size)
    unpadded_size = len(tail.rstrip(b"\0"))
    for stride, trailer_size in TS_PACKET_STRIDES.items():
        for end in range(max(unpadded_size, 3 * stride), len(tail) + 1):
            start = end - trailer_size - TS_PACKET_SIZE
            if set(tail[start::-stride][:8]) == {TS_SYNC_BYTE}:
                return not _starts_table(tail[start:end])
    return False


def _starts_table(packet: bytes) -> bool:
    is_unit_start, has_adaptation_field = packet[1] & 0x40, packet[3] & 0x20
    payload = packet[5 + packet[4] :] if has_adaptation_field else packet[4:]
    # A zero pointer field and the table ID of a PAT, a PMT or an SDT; a PES starts with 00 00 01.
    is_table = payload[:2] in (b"\0\x00", b"\0\x02", b"\0\x42") and payload[:3] != b"\0\0\1"
    return bool(is_unit_start) and is_table


def _is_program_stream_complete(file: BinaryIO, file_size: int) -> bool:
    """Follow the PES packet lengths from the last pack header."""
    tail = _read_tail(file, file_size)
    position = tail.rfind(b"\0\0\1\xba")
    while position >= 0 and tail.startswith(b"\0\0\1", position):
        header = tail[position : position + 14].ljust(14, b"\xff")
        if header[3] == 0xB9:  # program end code
            return True
        if header[3] == 0xBA:  # MPEG-2 or MPEG-1 pack header
            position += 14 + (header[13] & 7) if header[4] >> 6 == 1 else 12
        else:
            position += 6 + int.from_bytes(header[4:6])
    return position <= len(tail)


def _is_asf_complete(file: BinaryIO, file_size: int) -> bool:
    properties = file.read(PROBE_SIZE).partition(ASF_FILE_PROPERTIES_GUID)[2][:76]
    if len(properties) < 76:
        return True
    declared_size, flags = struct.unpack("<24xQ40xI", properties)
    return bool(flags & 1) or declared_size <= file_size  # a broadcast declares no size


def _is_mxf_complete(file: BinaryIO, file_size: int) -> bool:
    """Require the footer partition that the header partition points to."""
    pack = file.read(PROBE_SIZE).partition(MXF_PARTITION_KEY)[2]
    value = pack[4 + (pack[3] & 0x7F if pack[3] & 0x80 else 0) :]  # after the BER length
    return int.from_bytes(value[24:32]) < file_size


def _is_ogg_complete(file: BinaryIO, file_size: int) -> bool:
    """Require a complete last page with the end-of-stream flag."""
    page = _read_tail(file, file_size).rpartition(b"OggS\0")[2]
    if len(page) < 22:
        return False
    body_start = 22 + page[21]
    return bool(page[0] & 4) and body_start + sum(page[22:body_start]) <= len(page)


def _is_dv_complete(file: BinaryIO, file_size: int) -> bool:
    return file_size % 120_000 == 0 or file_size % 144_000 == 0  # NTSC and PAL frame sizes


_STRUCTURE_CHECKS: dict[str, Callable[[BinaryIO, int], bool]] = {
    "asf": _is_asf_complete,
    "avi": _is_avi_complete,
    "dv": _is_dv_complete,
    "matroska": _is_matroska_complete,
    "mpeg": _is_program_stream_complete,
    "mpegts": _is_transport_stream_complete,
    "mxf": _is_mxf_complete,
    "ogg": _is_ogg_complete,
}
