"""A grade as a part of a direction's JSON."""

import base64
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trgan.direction import grade as grades
from trgan.direction.fields import check_keys, encode_tensor, read_tensor
from trgan.direction.grade import LUT, Grade, Table

MAX_LUT_ENTRIES = 20_000_000  # in all of a file's source LUTs, which decompress to a large size


def check_lut_entries(listed: Iterable[Grade], error: type[Exception]) -> None:
    if sum(x.table.source.table[0].numel() for x in listed if x.table.source) > MAX_LUT_ENTRIES:
        raise error(f"A direction's file holds at most {MAX_LUT_ENTRIES:,} LUT entries.")


def encode_table(steps: Tensor) -> str:
    """A table is smooth, so its differences along each axis compress well."""
    differences = steps.numpy()
    for axis in 1, 2, 3:
        differences = np.diff(differences, axis=axis, prepend=np.int16(0))
    return base64.b64encode(zlib.compress(differences.astype("<i2").tobytes())).decode()


def encode_grade(grade: Grade) -> dict[str, Any]:
    stored = {
        "weights": encode_tensor(grade.weights),
        "codes": encode_tensor(grade.codes),
        "in_scenes": grade.in_scenes,
        "table": encode_table(grade.table.steps),
    }
    if lut := grade.table.source:
        stored["source"] = {
            "curves": encode_tensor(lut.curves),
            "size": lut.table.shape[1],
            "table": encode_table(grades.quantize(lut.table)),
        }
    if grade.table.raw_table:
        stored["raw_table"] = encode_table(grade.table.raw_table.steps)
    return stored


def read_grade(stored: Any, shape: tuple[int, ...]) -> Grade:
    check_keys(stored, "weights", "codes", "in_scenes", "table", "source", "raw_table")
    source = _read_lut(stored["source"]) if "source" in stored else None
    raw = Table(_read_table(stored, grades.SIZE, "raw_table")) if "raw_table" in stored else None
    table = Table(_read_table(stored, grades.SIZE), raw_table=raw, source=source)
    if not isinstance(stored.get("in_scenes"), bool):
        raise ValueError("'in_scenes' must be true or false.")
    codes, weights = read_tensor(stored, "codes", shape), read_tensor(stored, "weights", (4,))
    return Grade(table, codes, weights, stored["in_scenes"])


def _read_lut(stored: Any) -> LUT:
    check_keys(stored, "curves", "size", "table")
    size, curves = stored.get("size"), read_tensor(stored, "curves", None)
    if not isinstance(size, int) or not 2 <= size <= grades.MAX_LUT_SIZE:
        raise ValueError(f"'size' must be an integer from 2 to {grades.MAX_LUT_SIZE}.")
    if len(curves) != 3 or curves.shape[1] < 2:
        raise ValueError("'curves' must be 3 rows of 2 or more numbers.")
    return LUT(_read_table(stored, size), curves)


def _read_table(stored: dict[str, Any], size: int, key: str = "table") -> Tensor:
    try:
        packed = base64.b64decode(stored.get(key, ""), validate=True)
        content = zlib.decompressobj().decompress(packed, 2 * 3 * size**3 + 2)
        steps = np.frombuffer(content, "<i2").reshape(3, size, size, size)
    except (TypeError, ValueError, zlib.error) as error:
        raise ValueError(f"{key!r} must be {size}³ packed colours.") from error
    for axis in 1, 2, 3:
        steps = steps.cumsum(axis, np.int16)
    return torch.from_numpy(steps) * grades.STEP
