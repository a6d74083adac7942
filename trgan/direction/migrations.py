"""Direction files of earlier format versions. Each function advances one version."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from trgan.direction import grade as grades
from trgan.direction.fields import encode_tensor, read_list, read_tensor
from trgan.direction.grade import Table
from trgan.direction.grade_file import encode_table
from trgan.direction.look import BINS, EDGES
from trgan.networks.codes import LAYERS, LOOK, RELEASED, code_space
from trgan.networks.filters import ramp
from trgan.networks.paper.layers import STYLED, layer_names
from trgan.networks.state.names import EXTRA_REGIONS, REGIONS, STATE_AXES, get_region_name

ROUNDING_ERROR = 1e-5
MIN_TIED_REGIONS = 3  # no measured change has so many regions with one value in every layer


def migrate_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held one change of codes, and did not name its regions or its layers."""
    header = {key: x for key, x in stored.items() if key not in ("codes", "grade", "graded")}
    part = {"codes": stored.get("codes")}
    if "grade" in stored or "graded" in stored:
        shifts = _evaluate_grade_basis(read_tensor(stored, "grade", (3, 25)))
        graded = read_tensor(stored, "graded", read_tensor(stored, "codes", None).shape)
        weight = max(1, float(shifts.abs().max()) / grades.FARTHEST)
        grade = {"weights": [weight] * 4, "codes": graded.tolist(), "in_scenes": False}
        part["grades"] = [grade | {"table": encode_table(Table(shifts / weight).steps)}]
    header["regions"] = list(RELEASED.get(str(stored.get("learner")), ()))
    if header["regions"]:
        header["learner"] = code_space(header["regions"])
    if isinstance(rows := stored.get("codes"), list) and len(rows) <= STYLED:
        header["layers"] = list(layer_names(len(rows)))  # only the paper's design has so few
    return header | {"parts": [part]}


def _evaluate_grade_basis(coefficients: Tensor) -> Tensor:
    """Each channel had affine and quadratic terms, sines of itself, and sines of luma."""
    colors = grades.lattice().flatten(1)
    luma, waves = grades.LUMA @ colors, torch.arange(1, 9)[:, None] * math.pi
    y, u, v = luma - 0.5, colors[2] - luma, colors[0] - luma
    polynomial = [torch.ones_like(y), *(colors - 0.5), y * u, y * v, u * u, u * v, v * v]
    terms = torch.stack(polynomial), (waves * colors[:, None]).sin(), (waves * luma).sin()
    shifts = coefficients[:, None] @ torch.cat([x.expand(3, -1, -1) for x in terms], 1)
    return shifts.view(grades.SHAPE)


def migrate_version_2(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 2 stored the sum of a part's terms, and had no state codes, road or vehicles."""
    regions = read_list(stored, "regions")
    return stored | {"parts": [_migrate_part(part, regions) for part in read_list(stored, "parts")]}


def _migrate_part(stored: Any, regions: Sequence[str]) -> dict[str, Any]:
    residual, pulls = read_tensor(stored, "codes", None), []
    for grade in read_list(stored, "grades"):
        residual -= read_tensor(grade, "codes", residual.shape)
    for pull in read_list(stored, "pulls"):
        weights = read_tensor(pull, "weights", (len(residual),))
        ends = {end: pull[end] for end in ("before", "after") if pull.get(end) is not None}
        if len(ends) == 2:
            before, after = (read_tensor(x, "codes", residual.shape) for x in ends.values())
            residual -= weights[:, None] * (after - before)
        looks = {end: _migrate_look(x, residual.shape[1], regions) for end, x in ends.items()}
        pulls.append(pull | looks)
    residual = residual.where(residual.abs() >= ROUNDING_ERROR, 0)
    offset = _extract_manual_offset(residual)

    excluded = read_list(stored, "spares")
    if tuple(regions) == REGIONS:
        excluded = excluded + [name for name in EXTRA_REGIONS if get_region_name(name) in excluded]
    terms = {"residual": encode_tensor(residual - offset), "offset": encode_tensor(offset)}
    others = {key: value for key, value in stored.items() if key != "codes"}
    return others | terms | {"spares": excluded, "pulls": pulls}


def _extract_manual_offset(codes: Tensor) -> Tensor:
    """Version 2 took codes as manual if they had ties, less the value that most regions shared."""
    offset = torch.zeros_like(codes)
    if len(codes) == len(LAYERS):
        ties = ((codes[LOOK, :, None] - codes[LOOK, None]).abs() < ROUNDING_ERROR).sum(2)
        if (ties.amax(1) >= MIN_TIED_REGIONS).all():
            offset[LOOK] = codes[LOOK] - codes[LOOK].gather(1, ties.argmax(1, keepdim=True))
    return offset


def _migrate_look(stored: Any, region_count: int, regions: Sequence[str]) -> dict[str, Any]:
    """A version 2 look had a fog score, and a last row for snow."""
    row_count = region_count + 2
    shares = read_tensor(stored, "shares", (row_count,), 0, 1.01)
    tones = read_tensor(stored, "tones", (row_count, BINS, 3), -200, 200)
    scatter = read_tensor(stored, "scatter", (row_count, 2, 2))
    scores = {
        "fog": read_tensor(stored, "fog", (), 0, 1),
        "snow": ramp(shares[-1] / (shares[-2] + 0.02), 0.1, 0.4),
    }
    if tuple(regions) == REGIONS:
        scores |= _estimate_scores(EDGES.diff() @ tones, shares, scores["fog"], scores["snow"])
    state = torch.tensor([float(scores.get(axis, 0.0)) for axis in STATE_AXES])
    tensors = {"shares": shares[:-1], "tones": tones[:-1], "scatter": scatter[:-1], "state": state}
    others = {key: value for key, value in stored.items() if key != "fog"}
    return others | {key: encode_tensor(tensor) for key, tensor in tensors.items()}


def _estimate_scores(means: Tensor, shares: Tensor, fog: Tensor, snow: Tensor) -> dict[str, Tensor]:
    """Estimate state scores from each region's mean CIELAB color, for lack of the image."""

    def pool_means(*names: str) -> Tensor:
        rows = [REGIONS.index(name) for name in names]
        return ((shares[rows] + 1e-6) @ means[rows]) / (shares[rows] + 1e-6).sum()

    sky, horizon, plants = pool_means("sky"), pool_means("horizon"), pool_means("trees", "grass")
    has_sky = ramp(shares[:2].sum(), 0.01, 0.04)
    has_plants = ramp(shares[REGIONS.index("trees")] + shares[REGIONS.index("grass")], 0.02, 0.1)
    night = ramp(means[len(REGIONS), 0].maximum(has_sky * sky[0]), 40, 20)
    sunset = has_sky * ramp(horizon[1] + horizon[2], 6, 24) * (1 - night)
    daylight = (1 - night) * (1 - sunset)
    sun = ramp(-sky[2], 4, 16).lerp(torch.tensor(0.5), 1 - has_sky) * daylight * (1 - fog)
    return {
        "night": night,
        "dusk": 0.7 * sunset + 0.3 * night,
        "sunset": sunset,
        "sun": sun,
        "clouds": daylight - sun,
        "autumn": has_plants * daylight * (1 - snow) * ramp(plants[1], 0, 9),
        "foliage": has_plants * ramp(-plants[1], 0, 12),
    }
