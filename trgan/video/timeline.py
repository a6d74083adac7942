"""Mapping packet timestamps that restart or jump onto one continuous timeline.

The first video stream's discontinuities divide a file into segments. All streams of a segment
share one offset, which preserves audio/video synchronization.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import av

from trgan.video.container import MPEG_FORMATS

MAX_GAP_SECONDS = 10  # the default of FFmpeg's dts_delta_threshold
MAX_GAP_INTERVALS = 10  # a gap must also exceed this many of the preceding packet intervals
DTS_TOLERANCE_SECONDS = 0.25  # outside MPEG streams, a demuxer may estimate the DTS


@dataclass
class _Run:
    """Consecutive packets of one stream with continuous timestamps. Times are in seconds."""

    first_packet_index: int
    start_byte: int
    end_byte: int
    start_time: float
    end_time: float
    last_dts: float
    interval: float = math.inf

    @property
    def center_byte(self) -> float:
        return (self.start_byte + self.end_byte) / 2


class Timeline:
    """Timestamp offsets, computed from one pass over a file's `packets`.

    Attributes:
        end_times: The end in seconds, after retiming, of each stream that has timestamps.
    """

    def __init__(
        self, packets: Iterable[av.Packet], format_name: str, video_indices: list[int]
    ) -> None:
        is_mpeg = format_name in MPEG_FORMATS
        runs = _find_runs(packets, is_mpeg)
        self.end_times: dict[int, float] = {}
        self._offsets: dict[tuple[int, int], float] = {}  # by stream index and packet index
        for number, segment in enumerate(_group_segments(runs, video_indices)):
            if number:
                offset = self._compute_offset(segment, runs)
            else:
                offset = -min(run.start_time for _, run in segment) if is_mpeg else 0
            for index, run in segment:
                # A stream that restarts on its own continues after its previous packets.
                minimum = self.end_times.get(index, -math.inf) - run.start_time
                run_offset = max(offset, minimum) if runs.is_continuous[index] else offset
                self._offsets[index, run.first_packet_index] = run_offset
                self.end_times[index] = run.end_time + run_offset

    def _compute_offset(self, segment: list[tuple[int, _Run]], runs: "_Runs") -> float:
        """Return the smallest offset at which no stream overlaps its previous segment."""
        start_times = {index: run.start_time for index, run in reversed(segment)}
        return max(
            self.end_times[index] - start_time
            for index, start_time in start_times.items()
            if index in self.end_times and runs.is_continuous[index]
        )

    def retime_packets(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """Shift the timestamps of `packets`, a new pass over the same file, in place."""
        packet_counts: Counter[int] = Counter()
        offsets: dict[int, float] = defaultdict(float)
        for packet in packets:
            index = packet.stream_index
            offsets[index] = self._offsets.get((index, packet_counts[index]), offsets[index])
            packet_counts[index] += 1
            ticks = round(offsets[index] / float(packet.time_base))
            if packet.pts is not None:
                packet.pts += ticks
            if packet.dts is not None:
                packet.dts += ticks
            yield packet


@dataclass
class _Runs:
    by_stream: dict[int, list[_Run]]
    is_continuous: dict[int, bool]  # false for sparse streams, in which each packet is a run


def _find_runs(packets: Iterable[av.Packet], is_mpeg: bool) -> _Runs:
    runs = _Runs(defaultdict(list), {})
    packet_counts: Counter[int] = Counter()
    positions: dict[int, int] = defaultdict(int)
    tolerance = 0 if is_mpeg else DTS_TOLERANCE_SECONDS
    for packet in packets:
        index, time_base = packet.stream_index, float(packet.time_base)
        packet_counts[index] += 1
        position = positions[index] = packet.pos or positions[index]
        timestamps = [ticks * time_base for ticks in (packet.dts, packet.pts) if ticks is not None]
        if not timestamps or packet.stream is None:
            continue
        dts, pts = timestamps[0], timestamps[-1]
        end_time = pts + max(1, packet.duration or 0) * time_base
        runs.is_continuous[index] = packet.stream.type in ("video", "audio")
        if runs.is_continuous[index] and runs.by_stream[index]:
            run = runs.by_stream[index][-1]
            interval = dts - run.last_dts
            is_gap = is_mpeg and interval > max(MAX_GAP_SECONDS, MAX_GAP_INTERVALS * run.interval)
            if interval >= -tolerance and not is_gap:
                run.start_time, run.end_time = min(run.start_time, pts), max(run.end_time, end_time)
                run.end_byte = position
                if packet.dts is not None:
                    run.last_dts, run.interval = dts, interval
                continue
        # The PTS of a packet without a DTS may exceed the DTS of the packets that follow it.
        last_dts = dts if packet.dts is not None else dts - DTS_TOLERANCE_SECONDS
        run = _Run(packet_counts[index] - 1, position, position, pts, end_time, last_dts)
        runs.by_stream[index].append(run)
    return runs


def _group_segments(runs: _Runs, video_indices: list[int]) -> list[list[tuple[int, _Run]]]:
    """Group (stream index, run) pairs by segment, in file order."""
    all_runs = [(index, run) for index, items in runs.by_stream.items() for run in items]

    def is_dropout(before: _Run, after: _Run) -> bool:
        """Whether another stream continues through a gap in the video, which must then stay."""
        gap_center = (before.end_time + after.start_time) / 2
        return after.start_time > before.end_time and any(
            run.start_time < gap_center < run.end_time
            and run.start_byte < after.start_byte
            and run.end_byte > before.end_byte
            for _, run in all_runs
        )

    video_runs = next(filter(None, map(runs.by_stream.get, video_indices)), [])
    boundaries = [
        after.start_byte for before, after in pairwise(video_runs) if not is_dropout(before, after)
    ]
    segments: dict[int, list[tuple[int, _Run]]] = defaultdict(list)
    for index, run in all_runs:
        segments[bisect_right(boundaries, run.center_byte)].append((index, run))
    return [segments[number] for number in sorted(segments)]
