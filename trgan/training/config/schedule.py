"""Skipping the stages of a config that the given data or the given model cannot run."""

from trgan import TrGAN, TrGANError
from trgan.hub import HubModel
from trgan.training.config.schema import Config
from trgan.training.console import say
from trgan.training.recipes import Stage
from trgan.training.recipes.state.base import StateStageConfig


def _find_missing_input(
    stage: Stage, model: HubModel, has_sequences: bool, has_annotations: bool
) -> str | None:
    if isinstance(stage, StateStageConfig) and not model.config.get("state_encoder_depth"):
        return "a model with a [state_encoder]"
    if stage.needs_cameras and not has_sequences:
        return "--sequences"
    return "--annotations" if stage.needs_annotations and not has_annotations else None


def skip_unavailable_stages(
    config: Config, model: HubModel, has_sequences: bool, has_annotations: bool
) -> Config:
    """Return `config` without the stages that lack an input, and print which those are.

    Raises:
        TrGANError: If no stage remains.
    """
    missing = [_find_missing_input(x, model, has_sequences, has_annotations) for x in config.stages]
    if all(missing):
        raise TrGANError(f"The stage {config.stages[0].recipe} needs {missing[0]}.")
    for name in dict.fromkeys(filter(None, missing)):
        say(f"Passing over the stages that need {name}.")
    stages = zip(config.stages, missing, strict=True)
    return config.with_stages([stage for stage, name in stages if not name])


def initialize_state_networks(config: Config, model: HubModel) -> None:
    """Use the bundled state networks if the model's are untrained and no stage trains them."""
    if not isinstance(model, TrGAN) or not model.config["state_encoder_depth"]:
        return
    is_trained = model.state_encoder.backbone.position_embedding.any()
    if not is_trained and not any(stage.needs_annotations for stage in config.stages):
        say("Starting from the state encoder and the state renderer of landscape.")
        model.load_bundled_state_networks()
