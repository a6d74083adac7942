"""A direction as JSON. docs/python.md has the format."""

import base64
import io
import json
import reprlib
from collections.abc import Mapping
from typing import Any

from PIL import Image

from trgan.direction import migrations
from trgan.direction.change import Change, Pull
from trgan.direction.effects import KINDS, Effect
from trgan.direction.fields import (
    MAX_LIST_LENGTH,
    check_keys,
    encode_tensor,
    read_list,
    read_tensor,
    read_text,
)
from trgan.direction.grade_file import check_lut_entries, encode_grade, read_grade
from trgan.direction.look import BINS, LAND, SKY_SIDE, Look, Sky
from trgan.errors import TrGANError
from trgan.networks.codes import LAYERS, mask_names
from trgan.networks.state.names import STATE_AXES

FORMAT, VERSION = "trgan-direction", 3
MAX_BYTES = 16_000_000  # a pair takes about 20 kB, and a sky up to 300 kB
MAX_PULLS = MAX_LIST_LENGTH
MAX_GRADES = 100

Parts = Mapping[frozenset[str], Change]
Names = tuple[str, ...]


def dumps(content: dict[str, Any], name: object) -> bytes:
    """JSON with a line for each key. What could not be opened again is refused."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    text = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if len(text) > MAX_BYTES:
        raise TrGANError(f"{name} would be over the limit of {MAX_BYTES // 10**6} MB.")
    return text


def write(parts: Parts, learner: str, model: str, regions: Names, layers: Names) -> dict[str, Any]:
    if sum(len(change.pulls) for change in parts.values()) > MAX_PULLS:
        raise TrGANError(f"A direction's file holds at most {MAX_PULLS} pairs.")
    _check_grades(list(parts.values()), TrGANError)
    return {
        "format": FORMAT,
        "version": VERSION,
        "model": model,
        "learner": learner,
        "regions": list(regions),
        **({} if layers == LAYERS else {"layers": list(layers)}),
        "parts": [_write_part(spared, change) for spared, change in parts.items()],
    }


def _check_grades(changes: list[Change], error: type[Exception]) -> None:
    counts = [sum(len(x.grades) for x in changes), sum(len(x.effects) for x in changes)]
    if counts[0] > MAX_GRADES or counts[1] > MAX_PULLS:
        raise error(
            f"A direction's file holds at most {MAX_GRADES} grades and {MAX_PULLS} effects."
        )
    check_lut_entries((grade for change in changes for grade in change.grades), error)


def _write_part(spared: frozenset[str], change: Change) -> dict[str, Any]:
    part: dict[str, Any] = {"spares": sorted(spared), "residual": encode_tensor(change.residual)}
    if change.offset.any():
        part["offset"] = encode_tensor(change.offset)
    if change.grades:
        part["grades"] = list(map(encode_grade, change.grades))
    if change.effects:
        part["effects"] = [
            {"name": x.name, "shape": list(x.shape), "amounts": encode_tensor(x.amounts)}
            for x in change.effects
        ]
    part["pulls"] = [
        {
            "weights": encode_tensor(pull.weights),
            "new_sky": pull.new_sky,
            "before": pull.before and _write_look(pull.before),
            "after": _write_look(pull.after),
        }
        for pull in change.pulls
    ]
    return part


def _write_look(look: Look) -> dict[str, Any]:
    stored = {name: encode_tensor(tensor) for name, tensor in look.tensors.items()}
    if look.sky:
        stored |= {"sky": base64.b64encode(look.sky.jpeg).decode(), "credit": look.sky.credit}
    return stored


def read(stored: Any, source: object) -> tuple[Parts, str, str, Names, Names]:
    """The fields of a `Direction`."""
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise TrGANError(f"{source} is not a TrGAN direction.")
    if stored.get("version") not in range(1, VERSION + 1):
        raise TrGANError(
            f"{source} is a direction of version {reprlib.repr(stored.get('version'))}, "
            f"and this TrGAN reads versions 1 to {VERSION}."
        )
    try:
        if stored["version"] <= 1:
            stored = migrations.migrate_version_1(stored)
        if stored["version"] <= 2:
            stored = migrations.migrate_version_2(stored)
        return _read(stored)
    except ValueError as error:
        raise TrGANError(f"{source} is a damaged direction: {error}") from error


def _read(stored: dict[str, Any]) -> tuple[Parts, str, str, Names, Names]:
    check_keys(stored, "format", "version", "model", "learner", "regions", "layers", "parts")
    learner, model = read_text(stored.get("learner"), "learner"), stored.get("model")
    if not isinstance(model, str):  # a folder's name, which may hold any character
        raise ValueError("'model' must be a short line of text.")
    regions = tuple(read_text(name, "regions") for name in read_list(stored, "regions"))
    listed = []
    for part in read_list(stored, "parts"):  # counted as they come, since a table unpacks large
        listed.append(_read_part(part, regions))
        _check_grades([change for _, change in listed], ValueError)
    if len(parts := dict(listed)) < len(listed) or len({c.residual.shape for _, c in listed}) != 1:
        raise ValueError("'parts' must have codes of one shape, and spare different regions.")
    layers = tuple(read_text(name, "layers") for name in read_list(stored, "layers")) or LAYERS
    if len(listed[0][1].residual) != len(layers):
        raise ValueError(f"its codes must have {len(layers)} rows.")
    return parts, learner, model, regions, layers


def _read_part(stored: Any, regions: tuple[str, ...]) -> tuple[frozenset[str], Change]:
    check_keys(stored, "spares", "residual", "offset", "pulls", "grades", "effects")
    spared = frozenset(read_text(name, "spares") for name in read_list(stored, "spares"))
    codes = read_tensor(stored, "residual", None)
    offset = read_tensor(stored, "offset", codes.shape) if "offset" in stored else 0 * codes
    if regions and len(regions) != codes.shape[1]:
        raise ValueError("'regions' must name every column of the codes.")
    for name in spared - set(mask_names(regions) if regions else ()):
        raise ValueError(f"it spares the unknown region {name!r}.")
    pulls = tuple(_read_pull(pull, codes.shape[1]) for pull in read_list(stored, "pulls"))
    effects = tuple(map(_read_effect, read_list(stored, "effects")))
    if (pulls or spared or effects) and len(codes) != len(LAYERS):
        raise ValueError(f"its codes must have {len(LAYERS)} rows.")
    tables = []
    for grade in read_list(stored, "grades", MAX_GRADES):
        tables.append(read_grade(grade, codes.shape))
        check_lut_entries(tables, ValueError)
    return spared, Change(codes, pulls, tuple(tables), effects, offset=offset)


def _read_effect(stored: Any) -> Effect:
    check_keys(stored, "name", "shape", "amounts")
    if not (kind := KINDS.get(name := read_text(stored.get("name"), "name"))):
        raise ValueError(f"it has the unknown effect {name!r}.")
    shape = read_list(stored, "shape")
    if len(shape) != len(kind.shape) or not all(
        isinstance(number, int | float) and low <= number <= high
        for number, (low, high) in zip(shape, kind.shape, strict=True)
    ):
        raise ValueError(f"the 'shape' of {kind.phrase} must be numbers within {kind.shape}.")
    return Effect(name, tuple(map(float, shape)), read_tensor(stored, "amounts", kind.amounts))


def _read_pull(stored: Any, dims: int) -> Pull:
    check_keys(stored, "weights", "new_sky", "before", "after")
    before = None if stored.get("before") is None else _read_look(stored["before"], dims)
    weights = read_tensor(stored, "weights", (len(LAYERS),))
    read_tensor(stored, "new_sky", (), 0, MAX_PULLS)
    return Pull(before, _read_look(stored.get("after"), dims), weights, float(stored["new_sky"]))


def _read_look(stored: Any, dims: int) -> Look:
    check_keys(stored, "codes", "shares", "tones", "scatter", "state", "sky", "credit")
    rows = dims - LAND
    return Look(
        read_tensor(stored, "codes", (len(LAYERS), dims), -1000, 1000),
        read_tensor(stored, "shares", (rows,), 0, 1.01),
        read_tensor(stored, "tones", (rows, BINS, 3), -200, 200),
        read_tensor(stored, "scatter", (rows, 2, 2)),
        read_tensor(stored, "state", (len(STATE_AXES),), 0, 1),
        _read_sky(stored) if "sky" in stored else None,
    )


def _read_sky(stored: dict[str, Any]) -> Sky:
    try:
        jpeg = base64.b64decode(stored["sky"], validate=True)
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
            if max(image.size) > SKY_SIDE:
                raise ValueError
            image.draft(None, (1, 1))
            image.load()
    except (TypeError, ValueError, OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"'sky' must be a whole JPEG of at most {SKY_SIDE} px a side.") from error
    return Sky.of(jpeg, read_text(stored.get("credit", ""), "credit"))
