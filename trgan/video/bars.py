"""Detecting letterbox and pillarbox bars, which an edit must leave black.

A bar is a black margin with a straight, sharp inner edge. A dark frame may show no edge, so it
takes the bars of the nearest frames that do, or mirrors the bar on the opposite side.
"""

from collections.abc import Iterable
from itertools import groupby
from statistics import median_low

import numpy as np

from trgan.video.frames import Frame, Margins

BLACK_TOLERANCE = 6  # 8-bit levels above black, for noise and compression artifacts
MIN_EDGE_CONTRAST = 8  # 8-bit levels
MIN_EDGE_FRACTION = 0.6  # of the edge's length
EDGE_WIDTH = 2  # pixels over which scaling may blur the edge
MAX_RINGING_FRACTION = 0.15  # of the content's level; darker lines at the edge belong to the bar
MIN_CONTENT_SIZE = 16  # pixels
SAMPLES_PER_LINE = 128
MIN_DURATION_SECONDS = 0.2  # the edge of a moving black object changes sooner

# Per side: the number of black lines, and whether the line after them is a sharp edge.
Measurement = tuple[tuple[int, bool], ...]


def measure_bars(frame: Frame) -> Measurement:
    """Measure the left, top, right and bottom sides of the frame's first viewport."""
    luma, *alpha = frame.get_luma_and_alpha()
    scale = 2 ** (frame.signal.bits - 8)
    black_level = 0 if frame.signal.is_full_range else 16

    def sample_lines(axis: int) -> np.ndarray:
        """Return levels above black as (lines, samples). Transparent pixels are not black."""
        step = max(1, luma.shape[1 - axis] // SAMPLES_PER_LINE)
        levels = luma.swapaxes(0, axis)[:, ::step].astype(np.int16) // scale - black_level
        for plane in alpha:
            levels[plane.swapaxes(0, axis)[:, ::step] < 128 * scale] = 128
        # Exclude the samples that lie in the bars of the other axis.
        is_content = (levels > BLACK_TOLERANCE).mean(0) > 0.1
        return levels[:, is_content] if is_content.any() else levels

    rows, columns = sample_lines(0), sample_lines(1)
    return tuple(map(_measure_side, [columns, rows, columns[::-1], rows[::-1]]))


def _measure_side(lines: np.ndarray) -> tuple[int, bool]:
    is_black = (lines <= BLACK_TOLERANCE).mean(1) > 0.5  # tolerates subtitles and logos
    count = len(lines) if is_black.all() else int(is_black.argmin())
    if count == 0:
        return 0, True
    if count > len(lines) - MIN_CONTENT_SIZE:
        return count, False
    outer, inner, interior = lines[count - 1 :: EDGE_WIDTH + 1][:3].clip(min=0)
    min_contrast = np.maximum(MIN_EDGE_CONTRAST, 2 * (interior - inner))  # a step, not a gradient
    is_edge = (outer <= BLACK_TOLERANCE) & (inner - outer >= min_contrast)
    if is_edge.mean() < MIN_EDGE_FRACTION:
        return count, False
    is_ringing = lines[count : count + EDGE_WIDTH].mean(1) < MAX_RINGING_FRACTION * inner.mean()
    return count + int(is_ringing.cumprod().sum()), True


def resolve_margins(measurements: Iterable[Measurement], frame_rate: float) -> list[Margins]:
    """Return each frame's bar widths, which are constant while the bars do not change."""
    sides = list(zip(*measurements, strict=True))
    min_frame_count = min(max(2, round(MIN_DURATION_SECONDS * frame_rate)), len(sides[0]))
    widths = [_resolve_side(side, min_frame_count) for side in sides]
    for side_index, side in enumerate(sides):  # bars are usually symmetric
        side_widths, opposite_widths = widths[side_index], widths[side_index - 2]
        for index, (count, _) in enumerate(side):
            if not side_widths[index] and count and opposite_widths[index] <= count + EDGE_WIDTH:
                side_widths[index] = min(opposite_widths[index], count)
    return [Margins(*frame_widths) for frame_widths in zip(*widths, strict=True)]


def _resolve_side(side: tuple[tuple[int, bool], ...], min_frame_count: int) -> list[int]:
    # Group the frames that show an edge into runs of nearly equal width.
    runs: list[list[int]] = []
    for index, (count, has_edge) in enumerate(side):
        if not has_edge:
            continue
        if not runs or abs(count - side[runs[-1][0]][0]) > EDGE_WIDTH:
            runs.append([])
        runs[-1].append(index)
    confirmed: list[int | None] = [None] * len(side)
    for run in runs:
        width = median_low(side[index][0] for index in run)
        if len(run) >= min_frame_count:
            confirmed[run[0] : run[-1] + 1] = [width] * (run[-1] + 1 - run[0])

    widths: list[int] = []
    for confirmed_width, group in groupby(confirmed):
        start, end = len(widths), len(widths) + len(list(group))
        if confirmed_width is not None:
            widths += [confirmed_width] * (end - start)
            continue
        neighbors = [width or 0 for width in widths[-1:] + confirmed[end : end + 1]]
        for count, _ in side[start:end]:
            widths.append(next((width for width in neighbors if width <= count + EDGE_WIDTH), 0))
    return widths
