"""The .cube format of Adobe and Resolve: a 1D LUT, a 3D LUT, or a 1D shaper before a 3D LUT."""

import json
import math
import re
import reprlib
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from trgan.direction import grade as grades
from trgan.errors import TrGANError
from trgan.utils import files

MAX_BYTES = 100_000_000  # a 3D LUT of size 129 takes about 60 MB
VIDEO_BLACK, VIDEO_WHITE = 64 / 1023, 940 / 1023
MIN_INTEGER_SCALE = 255  # a domain that reaches this holds integer code values

# The permitted numbers of values after each keyword.
KEYWORDS = {
    "LUT_1D_SIZE": (1,),
    "LUT_3D_SIZE": (1,),
    "LUT_1D_INPUT_RANGE": (2,),
    "LUT_3D_INPUT_RANGE": (2,),
    "DOMAIN_MIN": (3, 1),
    "DOMAIN_MAX": (3, 1),
    "LUT_IN_VIDEO_RANGE": (0,),
    "LUT_OUT_VIDEO_RANGE": (0,),
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ROW = re.compile(rf"{_NUMBER}(?:\s+{_NUMBER}){{2}}", re.ASCII)

Array = NDArray[np.floating]
Header = dict[str, list[float]]


def write_cube(table: Array, path: Path, title: str, overwrite: bool) -> None:
    """Write `table` [blue, green, red, channel] as a 3D LUT."""
    # The format has no escapes, holds only ASCII and allows 250 bytes a line.
    title = re.sub(r"[^ !#-~]", "_", title)[:200]
    header = f'TITLE "{title}"\nLUT_3D_SIZE {len(table)}'
    with files.streaming(path, overwrite) as file:
        np.savetxt(file, table.reshape(-1, 3), "%.6f", header=header, comments="")


def read_cube(path: Path) -> grades.LUT:
    """Read a .cube file, and raise `TrGANError` with the cause if it is invalid."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TrGANError(f"{path} cannot be read: {error.strerror}.") from error
    try:
        if len(content) > MAX_BYTES:
            raise TrGANError(f"it is larger than {MAX_BYTES // 10**6} MB")
        return _build_lut(*_parse_text(content.decode(json.detect_encoding(content), "replace")))
    except TrGANError as error:
        raise TrGANError(f"{path} is not a usable .cube LUT: {error}.") from error


def _parse_text(text: str) -> tuple[Header, Array]:
    """Return the values of each keyword, and the data rows (row_count, 3)."""
    if "\0" in text[:1000] and "LUT_" not in text.upper():
        raise TrGANError("it is a binary file, not text")
    header: Header = {}
    rows = []
    for line_number, line in enumerate(re.split(r"\r*\n|\r", text.rstrip("\x1a")), 1):
        line = line.partition("#")[0].replace("\xa0", " ").strip()
        if _ROW.fullmatch(line):
            rows.append(line)
        elif line.upper().startswith(("LUT_", "DOMAIN_")):
            _parse_keyword(line, line_number, header)
        elif re.match(r"[-+.\d]|(nan|inf)\b", line, re.IGNORECASE):
            raise TrGANError(
                f"line {line_number} is {reprlib.repr(line)}, but a row is three numbers with "
                "decimal points, separated by spaces"
            )
        # Any other line is a title or a vendor's metadata. The row count exposes a corrupt row.
    return header, np.loadtxt(rows, ndmin=2) if rows else np.empty((0, 3))


def _parse_keyword(line: str, line_number: int, header: Header) -> None:
    """Add the keyword on `line` to `header`."""
    keyword, *tokens = line.upper().split()
    location = f"line {line_number} is {reprlib.repr(line)}"
    if keyword not in KEYWORDS:
        raise TrGANError(f"line {line_number} has the unknown keyword {keyword[:40]!r}")
    values = [float(token) for token in tokens if re.fullmatch(_NUMBER, token)]
    counts = KEYWORDS[keyword]
    if len(values) != len(tokens) or len(values) not in counts or math.inf in map(abs, values):
        expected = ("no value", "one number", "two numbers", "three numbers")[counts[0]]
        raise TrGANError(f"{location}, but {keyword} takes {expected}")
    if keyword.endswith("SIZE") and not (values[0].is_integer() and 2 <= values[0] < 10**7):
        raise TrGANError(f"{location}, but {keyword} must be an integer of 2 or more")
    if header.setdefault(keyword, values) != values:
        raise TrGANError(f"{location}, which contradicts an earlier {keyword}")


def _build_lut(header: Header, rows: Array) -> grades.LUT:
    """Fold the domains and the video-range flags into per-channel curves and a 3D table."""
    size_1d, size_3d = (int(header.get(f"LUT_{n}D_SIZE", [0])[0]) for n in (1, 3))
    if not size_1d and not size_3d:
        raise TrGANError("it has neither a LUT_3D_SIZE nor a LUT_1D_SIZE")
    if len(rows) != (row_count := size_1d + size_3d**3):
        raise TrGANError(f"it needs {row_count:,} rows of three numbers, and has {len(rows):,}")

    curves: Array = np.tile(np.linspace(0, 1, grades.CURVE_SIZE if size_1d else 2), (3, 1))
    if "LUT_IN_VIDEO_RANGE" in header:
        curves = VIDEO_BLACK + (VIDEO_WHITE - VIDEO_BLACK) * curves
    if size_1d:
        channels = zip(_normalize_domain(curves, header, 1), rows[:size_1d].T, strict=True)
        curves = np.stack([np.interp(x, np.linspace(0, 1, size_1d), y) for x, y in channels])
    if size_3d:
        curves = _normalize_domain(curves, header, 3)
        table = rows[size_1d:].T.reshape(3, size_3d, size_3d, size_3d)
    else:
        table = grades.lattice(2).numpy()
    if size_1d:
        _check_scale(curves)
    if "LUT_OUT_VIDEO_RANGE" in header:
        table = (table - VIDEO_BLACK) / (VIDEO_WHITE - VIDEO_BLACK)

    # Entries outside the domain of sRGB inputs may be large, as in an HDR LUT.
    ends = np.ceil(curves.max(1).clip(0, 1) * (table.shape[1] - 1)).astype(int) + 1
    _check_scale(table[:, : ends[2], : ends[1], : ends[0]])
    return grades.LUT(torch.from_numpy(table), torch.from_numpy(curves))


def _normalize_domain(values: Array, header: Header, dimension_count: int) -> Array:
    """Map `values` (3, n) from the domain of the 1D or the 3D LUT to the range from 0 to 1."""
    input_range = header.get(f"LUT_{dimension_count}D_INPUT_RANGE", [0, 1])
    low = np.array(header.get("DOMAIN_MIN", input_range[:1]))[:, None]
    high = np.array(header.get("DOMAIN_MAX", input_range[1:]))[:, None]
    if not (high > low).all():
        raise TrGANError("the maximum of its domain must be above the minimum")
    is_first_stage = dimension_count == 1 or "LUT_1D_SIZE" not in header
    if is_first_stage and high.max() >= MIN_INTEGER_SCALE:
        raise TrGANError(f"its domain reaches {high.max():g}, but sRGB values run from 0 to 1")
    return (values - low) / (high - low)


def _check_scale(values: Array) -> None:
    """Reject integer code values and linear HDR output, which would be clipped to white."""
    if np.abs(values).max() > 1 + grades.FARTHEST:
        raise TrGANError(
            f"its values run from {values.min():g} to {values.max():g}, but sRGB values run "
            "from 0 to 1, so export it with floating-point sRGB output"
        )
