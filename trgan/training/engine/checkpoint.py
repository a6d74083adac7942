"""All that a run needs to go on, in one safetensors file: tensors, and JSON in the header."""

import os
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, JsonValue, NonNegativeInt, ValidationError
from torch import Tensor

from trgan import TrGANError
from trgan.training.console import counted
from trgan.training.engine import migrations
from trgan.utils.files import writing

FORMAT, VERSION = "trgan-checkpoint", "3"
ADJUSTABLE = {
    "images",
    "lr",
    "critic_lr",
    "cooldown",
    "lr_decay_every",
    "ema_halflife",
    "eval_every",
}


class Setup(BaseModel):
    """What a run was asked to do."""

    architecture: dict[str, JsonValue]
    stages: list[dict[str, JsonValue]]
    seed: int
    init: str | None
    data: str  # how many pictures, and a digest of them
    processes: int
    accumulate: int
    precision: str


class Progress(BaseModel):
    """How far a run has come."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    setup: Setup
    steps: list[NonNegativeInt] = []  # taken in each stage that has begun
    seconds: float = 0.0
    scored_at: int = 0
    scores: dict[str, float] = {}  # the latest of each, over all stages
    first_scores: dict[str, float] = {}  # of the model of --init, at step 0
    best_at: int = 0
    best_scores: dict[str, float] = {}  # of the latest stage

    @property
    def step(self) -> int:
        return sum(self.steps)

    def adopt(self, setup: Setup) -> list[str]:
        """Go on under another setup, and name what differs. Refuse one that cannot go on."""
        old, current = self.setup, len(self.steps) - 1
        if changes := differences(old.architecture, setup.architecture):
            raise TrGANError(f"it holds another architecture ({'; '.join(changes.values())})")
        if old.init != setup.init:
            raise TrGANError(f"its --init was {old.init or 'not given'}")
        if len(setup.stages) <= current:
            raise TrGANError(f"it has reached stage {current + 1}, which this schedule lacks")
        notes = []
        for number in range(current + 1):
            changes = differences(old.stages[number], setup.stages[number])
            for key, change in changes.items():
                if number < current or key not in ADJUSTABLE:
                    state = "is finished" if number < current else "has begun"
                    raise TrGANError(f"its stage {number + 1} {state}, and {change}")
                notes.append(f"In stage {number + 1}, {change}.")
        if old.data != setup.data:
            notes.append(f"The data has changed: it was {old.data}, and is now {setup.data}.")
            self.best_scores = {}  # of other held-out pictures
        if old.processes != setup.processes:
            was = counted(old.processes, "process")
            notes.append(f"The run had {was} and now has {setup.processes}, so its batches differ.")
        rest = {"seed", "accumulate", "precision"}
        changes = differences(old.model_dump(include=rest), setup.model_dump(include=rest))
        self.setup = setup
        return notes + [f"The setting {change}." for change in changes.values()]


def differences(old: Mapping[str, object], new: Mapping[str, object]) -> dict[str, str]:
    """A phrase for each key that has changed."""
    changed = [key for key in old if key in new and old[key] != new[key]]
    changed.sort(key=lambda key: key != "recipe")
    return {key: f"{key} was {old[key]!r} and is now {new[key]!r}" for key in changed}


def save(path: Path, progress: Progress, state: Mapping[str, Tensor]) -> None:
    """Replace the file in one rename, so that a kill or a full disk leaves the one before."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise TrGANError(f"The tensor {name!r} is not finite, so {path} was left as it was.")
    header = {"format": FORMAT, "format_version": VERSION, "progress": progress.model_dump_json()}
    with writing(path, overwrite=True) as draft, draft.open("wb") as file:
        file.write(safetensors.torch.save(tensors, header))
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave a new name on an empty file


def read_progress(path: Path) -> Progress:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
        if header.get("format") != FORMAT:
            raise TrGANError(f"{path} is not a checkpoint of this trainer.")
        if (version := header.get("format_version")) not in ("1", "2", VERSION):
            raise TrGANError(
                f"{path} has the format version {version!r}, and this release reads 1 to {VERSION}."
            )
        progress = Progress.model_validate_json(header.get("progress", ""))
    except (safetensors.SafetensorError, ValidationError, OSError) as error:
        raise TrGANError(f"{path} is damaged, or is not a checkpoint.") from error
    if version == "1":
        setup = progress.setup
        setup.architecture = migrations.settings_from_1(setup.architecture)
        setup.stages = list(map(migrations.settings_from_1, setup.stages))
    if version != VERSION:
        # A trained adapter stays in the model, but its stage cannot be continued.
        count = migrations.count_supported_stages(progress.setup.stages)
        del progress.setup.stages[count:], progress.steps[count:]
        progress.scored_at = min(progress.scored_at, progress.step)
        progress.best_at = min(progress.best_at, progress.step)
    return progress


@torch.no_grad()
def restore(path: Path, state: Mapping[str, Tensor]) -> None:
    """Fill the given tensors from the file."""
    with safetensors.safe_open(path, "pt") as file:
        names = {name: name for name in file.keys()}  # noqa: SIM118 (it is no dict)
        if (version := file.metadata()["format_version"]) == "1":
            names = migrations.tensors_from_1(names)
        if version != VERSION:
            state = {name: x for name, x in state.items() if not migrations.is_state_tensor(name)}
        for name, tensor in state.items():
            saved = file.get_tensor(names[name]) if name in names else None
            if saved is None or saved.shape != tensor.shape or not saved.isfinite().all():
                raise TrGANError(f"{path} does not hold the tensor {name!r} as this run needs it.")
            tensor.copy_(saved)
