"""The directory of `--annotations`: photos with region masks, and state scores of any image."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from trgan import TrGANError
from trgan.networks.state.names import PARSER_CLASSES, STATE_AXES
from trgan.training.data import pictures
from trgan.training.data.pictures import Pictures


@dataclass(frozen=True)
class Annotations:
    """Labels for the state encoder.

    Attributes:
        photos: The photos that have masks.
        masks: uint8 (photos, size, size). Each value is a row index of `allowed_classes`.
        allowed_classes: bool (mask values, PARSER_CLASSES). An all-false row means unlabelled.
        states: Scores (STATE_AXES,) from 0 to 1, or NaN if unknown, by `get_image_key`.
    """

    photos: Pictures
    masks: Tensor
    allowed_classes: Tensor
    states: dict[str, Tensor]

    def get_states(self, dataset: Pictures, indices: Sequence[int]) -> Tensor:
        """Return the scores (indices, STATE_AXES) of `dataset`'s images, with NaN if unknown."""
        unknown = torch.full((len(STATE_AXES),), math.nan)
        keys = (get_image_key(dataset.names[index]) for index in indices)
        return torch.stack([self.states.get(key, unknown) for key in keys])


def get_image_key(path: str) -> str:
    """Return the name of the image's parent directory and its file name."""
    return "/".join(path.replace("\\", "/").split("/")[-2:])


def load_annotations(directory: Path, size: int, device: torch.device) -> Annotations:
    """Read `photos/`, `masks/`, `classes.json` and `states.csv` of `directory`.

    Raises:
        TrGANError: If a file is missing or invalid.
    """
    try:
        allowed_classes = _read_classes(directory / "classes.json")
        states = _read_states(directory / "states.csv")
        photos = replace(pictures.load([str(directory / "photos")], [], size), device=device)
        paths = [directory / "masks" / f"{Path(name).stem}.png" for name in photos.names]
        masks = torch.stack([_read_mask(path, size, len(allowed_classes)) for path in paths])
    except (OSError, UnicodeDecodeError) as error:
        raise TrGANError(f"Cannot read the annotations in {directory}: {error}.") from error
    return Annotations(photos, masks, allowed_classes, states)


def _read_classes(path: Path) -> Tensor:
    try:
        rows = TypeAdapter(list[list[str]]).validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        raise TrGANError(f"{path} must be a JSON list of lists of class names.") from error
    if unknown := {name for row in rows for name in row} - set(PARSER_CLASSES):
        raise TrGANError(
            f"{path} has the unknown class {min(unknown)!r}; "
            f"the classes are {', '.join(PARSER_CLASSES)}."
        )
    return torch.tensor([[name in row for name in PARSER_CLASSES] for row in rows])


def _read_mask(path: Path, size: int, value_count: int) -> Tensor:
    with Image.open(path) as image:
        mask = np.array(image.resize((size, size), Image.Resampling.NEAREST))
    if mask.ndim != 2 or mask.max() >= value_count:
        raise TrGANError(f"{path} must have one channel, with values below {value_count}.")
    return torch.from_numpy(mask.astype(np.uint8))


def _read_states(path: Path) -> dict[str, Tensor]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        columns = set(reader.fieldnames or ())
        if "image" not in columns or not columns <= {"image", *STATE_AXES}:
            raise TrGANError(
                f"{path} must have the column 'image', and others only from "
                f"{', '.join(STATE_AXES)}, separated by commas."
            )
        return {get_image_key(row["image"]): _parse_scores(row, path) for row in reader}


def _parse_scores(row: dict[str, str], path: Path) -> Tensor:
    message = f"In {path}, each score of {row['image']!r} must be empty or from 0 to 1."
    try:
        scores = torch.tensor([float(row.get(axis) or math.nan) for axis in STATE_AXES])
    except ValueError as error:
        raise TrGANError(message) from error
    if ((scores < 0) | (scores > 1)).any():
        raise TrGANError(message)
    return scores


def select_diverse(states: Tensor, count: int) -> list[int]:
    """Return up to `count` row indices of `states` (rows, axes), by farthest-point sampling."""
    states = states.nan_to_num(0.5)
    distances, selected = torch.full((len(states),), math.inf), [0]
    while len(selected) < min(count, len(states)):
        distances = distances.minimum((states - states[selected[-1]]).norm(dim=1))
        distances[selected] = -1
        selected.append(int(distances.argmax()))
    return sorted(selected)
