"""What a run takes over from earlier ones: the meaning of its codes, and a release's schedule."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from trgan import TrGAN
from trgan.hub import HubModel
from trgan.networks.codes import code_space
from trgan.networks.regions.adapter import Adapter
from trgan.training.config.schema import AnyStage, Config
from trgan.training.engine.checkpoint import Progress
from trgan.training.recipes import Stage
from trgan.training.recipes.trgan.regions import Distillation

DRAWING = "generator", "inverter", "prior"


def name_codes(model: HubModel, schedule: Sequence[Stage], inherited: bool) -> None:
    """Fix the model's fingerprint wherever training leaves the meaning of its codes as it is.

    Codes are measurements of regions. A probe's regions are known by their names, and those of
    k-means only by the weights that find them.
    """
    if not isinstance(model, TrGAN) or model.is_paper:
        return
    relearnt = [stage for stage in schedule if isinstance(stage, Distillation)]
    if relearnt:
        meaning = code_space(model.config["regions"]) if relearnt[-1].probe else None
    else:
        meaning = model.fingerprint if inherited else None
    model.register_to_config(code_space=meaning)


def only_draws_otherwise(changed: Iterable[str], schedule: Sequence[Stage]) -> bool:
    """Whether only keys of the networks that draw scenes have changed, and a stage trains those."""
    trained = any(stage.learns_scenes for stage in schedule)
    return trained and all(key.startswith(DRAWING) for key in changed)


def with_generator(model: TrGAN, architecture: Mapping[str, Any]) -> TrGAN:
    """Its learner, rerenderer and directions, with untrained networks to draw scenes.

    A model that has that architecture already is returned as it is.
    """
    config = {key: value for key, value in model.config.items() if not key.startswith("_")}
    if all(config[key] == value for key, value in architecture.items()):
        return model
    new = TrGAN(**config | dict(architecture))
    kept = {name: x for name, x in model.state_dict().items() if not name.startswith(DRAWING)}
    new.load_state_dict(new.state_dict() | kept)
    new.name, new.card, new.directions = model.name, model.card, model.directions
    return new


def as_begun(saved: Progress | None, config: Config, model: HubModel) -> tuple[Config, HubModel]:
    """Give the model the adapter, or the untrained kind of learner, that a saved run has."""
    if not (saved and saved.step):
        return config, model
    architecture = saved.setup.architecture
    if isinstance(views := architecture.get("adapter_views"), int) and views:
        model.register_to_config(adapter_views=views)
        model.add_module("adapter", Adapter(len(model.config["regions"]), views))
    if (
        not model.config.get("learner_pretrained")
        or architecture.get("learner_pretrained")
        or architecture.get("regions") != model.config["regions"]
    ):
        return config, model
    assert isinstance(model, TrGAN)
    begun = TrGAN(**architecture, code_space=model.config["code_space"])
    begun.name, begun.card, begun.directions = model.name, model.card, model.directions
    stages = TypeAdapter(list[AnyStage]).validate_python(saved.setup.stages)
    return config.model_copy(update={"stages": stages, "looks": {}}), begun
