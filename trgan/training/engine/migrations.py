"""Checkpoints of earlier releases, read as today's. Each function takes one version a step on."""

import re
from collections.abc import Mapping, Sequence

from pydantic import JsonValue

from trgan.training.config.renamed import RENAMED

MOMENT = re.compile(r"(.+\.optimizer)\.mean\.(\d+)")


def settings_from_1(settings: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """A stage or an architecture, under today's keys."""
    return {RENAMED.get(key, key): value for key, value in settings.items()}


def tensors_from_1(names: Mapping[str, str]) -> dict[str, str]:
    """Add torch.optim's names for the optimisers' state. Each maps to a name in the file."""
    renamed = dict(names)
    for match in filter(None, map(MOMENT.fullmatch, names)):
        mean, optimizer, index = match[0], match[1], match[2]
        square = f"{optimizer}.square.{index}"
        adam = {"exp_avg": mean, "exp_avg_sq": square, "step": f"{optimizer}.steps"}
        state = adam if square in names else {"momentum_buffer": mean}
        renamed |= {f"{optimizer}.{index}.{key}": names[old] for key, old in state.items()}
    return renamed


def count_supported_stages(stages: Sequence[Mapping[str, JsonValue]]) -> int:
    """Return the number of stages before the first of the removed recipe `adaptation`."""
    recipes = [stage.get("recipe") for stage in stages]
    return recipes.index("adaptation") if "adaptation" in recipes else len(recipes)


def is_state_tensor(name: str) -> bool:
    """Whether a tensor belongs to the state networks, which versions 1 and 2 did not have."""
    return name.split(".")[1:2] in (["state_encoder"], ["state_renderer"])
