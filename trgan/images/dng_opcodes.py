"""DNG opcode lists (DNG 1.7, chapter 7), which LibRaw does not apply.

Pixel opcodes, such as gain maps, run in place on the sensor values before LibRaw demosaics them.
Rectilinear warps run on the developed image.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from trgan.images.deep import strips

_HEADER = struct.Struct(">4I")  # opcode ID, DNG version, flags, parameter byte count
_AREA = struct.Struct(">8I")  # top, left, bottom, right, plane, plane count, row and column pitch
_GAIN_MAP = struct.Struct(">2I4dI")  # grid size, spacing and origin (each y, x), and plane count
_OPTIONAL_FLAG = 1


class OpcodeId(IntEnum):
    """The supported opcodes."""

    WARP_RECTILINEAR = 1
    FIX_VIGNETTE_RADIAL = 3
    FIX_BAD_PIXELS_CONSTANT = 4
    FIX_BAD_PIXELS_LIST = 5
    MAP_TABLE = 7
    MAP_POLYNOMIAL = 8
    GAIN_MAP = 9
    DELTA_PER_ROW = 10
    DELTA_PER_COLUMN = 11
    SCALE_PER_ROW = 12
    SCALE_PER_COLUMN = 13


UNSUPPORTED_NAMES = {2: "WarpFisheye", 6: "TrimBounds", 14: "WarpRectilinear2"}


class Opcode(NamedTuple):
    id: int
    is_optional: bool
    parameters: bytes


class SensorData(NamedTuple):
    """Sensor values, with the levels that normalize them to [0, 1]."""

    values: np.ndarray  # uint16 (height, width, channels), modified in place
    black_levels: np.ndarray  # of the same shape
    white_level: int
    cfa_planes: np.ndarray | None = None  # (height, width): color planes, for OpcodeList3


def parse_opcodes(content: bytes) -> Iterator[Opcode]:
    """Yield the entries of an OpcodeList tag."""
    offset = 4
    for _ in range(int.from_bytes(content[:4])):
        opcode_id, _, flags, byte_count = _HEADER.unpack_from(content, offset)
        offset += _HEADER.size + byte_count
        yield Opcode(opcode_id, bool(flags & _OPTIONAL_FLAG), content[offset - byte_count : offset])


def apply_pixel_opcode(opcode: Opcode, sensor: SensorData) -> None:
    """Apply any supported opcode except a warp to `sensor.values`."""
    if opcode.id in (OpcodeId.FIX_BAD_PIXELS_CONSTANT, OpcodeId.FIX_BAD_PIXELS_LIST):
        _interpolate_bad_pixels(opcode, sensor.values[..., 0])
        return
    height, width, channel_count = sensor.values.shape
    area = (0, 0, height, width, 0, 4, 1, 1)
    if opcode.id != OpcodeId.FIX_VIGNETTE_RADIAL:
        area = _AREA.unpack_from(opcode.parameters)
    top, left, bottom, right, first_plane, plane_count, row_pitch, column_pitch = area
    if bottom <= top or right <= left:  # An empty rectangle selects the full image.
        top, left, bottom, right = 0, 0, height, width
    region = np.s_[top:bottom:row_pitch, left:right:column_pitch]
    y, x = np.arange(height)[region[0]], np.arange(width)[region[1]]
    if not (y.size and x.size):
        return
    plane_limit = channel_count if sensor.cfa_planes is None else int(sensor.cfa_planes.max()) + 1
    for plane in range(first_plane, min(first_plane + plane_count, plane_limit)):
        channel = plane if sensor.cfa_planes is None else 0
        values = sensor.values[region][..., channel]
        for rows in strips(values):
            black = sensor.black_levels[region][rows, :, channel].astype(np.float32)
            scale = sensor.white_level - black
            levels = (values[rows] - black) / scale
            levels = _transform_levels(opcode, levels, y[rows], x, plane, (height, width))
            np.copyto(
                values[rows],
                (black + scale * levels).round().clip(0, sensor.white_level),
                casting="unsafe",
                where=sensor.cfa_planes is None or sensor.cfa_planes[region][rows] == plane,
            )


def _transform_levels(
    opcode: Opcode,
    levels: np.ndarray,
    y: np.ndarray,
    x: np.ndarray,
    plane: int,
    shape: tuple[int, int],
) -> np.ndarray:
    """Map the normalized `levels` at rows `y` and columns `x` of an image of `shape`."""
    if opcode.id == OpcodeId.FIX_VIGNETTE_RADIAL:
        *coefficients, center_x, center_y = struct.unpack(">7d", opcode.parameters)
        dy, dx, _ = _normalize_coordinates(y, x, (center_y, center_x), shape)
        return levels * polyval(dx**2 + dy**2, [1, *coefficients])
    payload = memoryview(opcode.parameters)[_AREA.size :]
    if opcode.id == OpcodeId.GAIN_MAP:
        return levels * _sample_gain_map(payload, (y + 0.5) / shape[0], (x + 0.5) / shape[1], plane)
    if opcode.id == OpcodeId.MAP_POLYNOMIAL:
        return polyval(levels, np.frombuffer(payload, ">f8", offset=4))
    if opcode.id == OpcodeId.MAP_TABLE:
        table = np.frombuffer(payload, ">u2", offset=4)
        return table.take((levels * 65535).round().astype(int), mode="clip") / 65535
    top, left, *_, row_pitch, column_pitch = _AREA.unpack_from(opcode.parameters)
    is_per_row = opcode.id in (OpcodeId.DELTA_PER_ROW, OpcodeId.SCALE_PER_ROW)
    indices = (y[:, None] - top) // row_pitch if is_per_row else (x - left) // column_pitch
    operands = np.frombuffer(payload, ">f4", offset=4)[indices]
    is_delta = opcode.id in (OpcodeId.DELTA_PER_ROW, OpcodeId.DELTA_PER_COLUMN)
    return levels + operands if is_delta else levels * operands


def _sample_gain_map(payload: memoryview, y: np.ndarray, x: np.ndarray, plane: int) -> np.ndarray:
    """Interpolate gains bilinearly at the relative coordinates `y` and `x`."""
    row_count, column_count, *geometry, plane_count = _GAIN_MAP.unpack_from(payload)
    spacing_y, spacing_x, origin_y, origin_x = geometry
    gains = np.frombuffer(payload, ">f4", offset=_GAIN_MAP.size)
    gains = gains.reshape(row_count, column_count, plane_count)[..., min(plane, plane_count - 1)]
    for coordinates, origin, spacing in (y, origin_y, spacing_y), (x, origin_x, spacing_x):
        position = ((coordinates - origin) / (spacing or 1)).clip(0, len(gains) - 1)
        lower = position.astype(int)
        upper, fraction = np.minimum(lower + 1, len(gains) - 1), (position - lower)[:, None]
        gains = (gains[lower] * (1 - fraction) + gains[upper] * fraction).T
    return gains


def _normalize_coordinates(
    y: np.ndarray, x: np.ndarray, center: tuple[float, float], shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return offsets from the relative `center` in units of the corner radius, and that radius."""
    center_y, center_x = center[0] * (shape[0] - 1), center[1] * (shape[1] - 1)
    radius = np.hypot(
        max(center_y, shape[0] - 1 - center_y), max(center_x, shape[1] - 1 - center_x)
    )
    return (y[:, None] - center_y) / radius, (x[None] - center_x) / radius, radius


def _interpolate_bad_pixels(opcode: Opcode, mosaic: np.ndarray) -> None:
    """Replace each bad Bayer pixel with the mean of its valid neighbors of the same color."""
    parameters = np.frombuffer(opcode.parameters, ">u4").astype(int)
    if opcode.id == OpcodeId.FIX_BAD_PIXELS_CONSTANT:
        is_bad = mosaic == parameters[0]
    else:
        points, rectangles = np.split(parameters[3:], [2 * parameters[1]])
        points = points.reshape(-1, 2)
        is_bad = np.zeros(mosaic.shape, bool)
        for top, left, bottom, right in [*np.c_[points, points + 1], *rectangles.reshape(-1, 4)]:
            is_bad[top:bottom, left:right] = True
    y, x = is_bad.nonzero()
    total, count = np.zeros((2, len(y)))
    for dy, dx in (-2, 0), (2, 0), (0, -2), (0, 2):
        is_inside = (y + dy >= 0) & (y + dy < len(mosaic)) & (x + dx >= 0)
        is_inside &= x + dx < mosaic.shape[1]
        neighbors = y + dy * is_inside, x + dx * is_inside
        total += mosaic[neighbors] * ~is_bad[neighbors]
        count += ~is_bad[neighbors]
    mosaic[y, x] = np.where(count > 0, (total / count.clip(1)).round(), mosaic[y, x])


def apply_rectilinear_warp(opcode: Opcode, image: np.ndarray) -> np.ndarray:
    """Correct the lens distortion of a developed `image` with the green plane's coefficients."""
    import cv2

    parameters = np.frombuffer(opcode.parameters, ">f8", offset=4)
    planes, (center_x, center_y) = parameters[:-2].reshape(-1, 6), parameters[-2:]
    *radial, tangential_0, tangential_1 = planes[min(1, len(planes) - 1)]
    result, y, x = np.empty_like(image), np.arange(image.shape[0]), np.arange(image.shape[1])
    for rows in strips(image):
        dy, dx, radius = _normalize_coordinates(y[rows], x, (center_y, center_x), image.shape)
        squared, product = dx**2 + dy**2, 2 * dx * dy
        stretch = polyval(squared, radial) - 1
        shift_x = stretch * dx + tangential_0 * product + tangential_1 * (squared + 2 * dx**2)
        shift_y = stretch * dy + tangential_1 * product + tangential_0 * (squared + 2 * dy**2)
        source_x = (x + radius * shift_x).astype(np.float32)
        source_y = (y[rows, None] + radius * shift_y).astype(np.float32)
        result[rows] = np.atleast_3d(
            cv2.remap(image, source_x, source_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        )
    return result
