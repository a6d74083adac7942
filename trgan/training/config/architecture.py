"""The part of a config that describes the model: a table for each network."""

import inspect
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, create_model, model_validator

from trgan import TrGAN
from trgan.hub import HubModel
from trgan.networks.regions.mobilenet import MobileNet
from trgan.networks.state.backbone import HEAD_WIDTH
from trgan.networks.state.names import supports_state_networks
from trgan.training import recipes
from trgan.training.recipes.stage import Section

NETWORKS = ("learner", "rerenderer", "generator", "inverter", "prior")
_TRAINED = {recipe.settings.trains for recipe in recipes.available().values()} - {TrGAN}
BASELINES = {kind.__name__.lower(): kind for kind in _TRAINED}  # by the name of their table

Colour = Annotated[list[Annotated[int, Field(ge=0, le=255)]], Field(min_length=3, max_length=3)]
LIMITS: dict[str, object] = {  # of the arguments that baselines have in common
    "width": Annotated[int, Field(ge=4)],
    "depth": Annotated[int, Field(ge=1, le=9)],
    "size": Annotated[int, Field(ge=32, le=1024)],
    "styles": Annotated[list[str], Field(min_length=1)],
    "style_weight": PositiveFloat,
    "palette": list[Colour],
}


class Learner(Section):
    channels: list[PositiveInt] = Field(min_length=2, max_length=7)
    width: PositiveInt
    pretrained: bool = False  # the segmenter stands on MobileNet, and also finds mattes

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if self.pretrained and len(self.channels) != len(MobileNet.channels):
            raise ValueError(f"is pretrained, and so needs {len(MobileNet.channels)} channels")
        return self


class Width(Section):
    width: int = Field(ge=4)


class Generator(Section):
    latent: PositiveInt
    channels: list[PositiveInt] = Field(min_length=4, max_length=8)
    full: bool = False  # the kind that the recipe `projected` trains
    mirrored: bool | None = None  # its margin; by default as in --init's model, or else true


class StateEncoder(Section):
    width: int = Field(ge=HEAD_WIDTH, multiple_of=HEAD_WIDTH)  # of the DINOv2 model's tokens
    depth: int = Field(ge=0, le=40)  # the number of its blocks that are kept; 0 disables it


class Prior(Section):
    components: PositiveInt


def _table(kind: type[HubModel]) -> type[Section]:
    """A baseline's table holds the arguments of its constructor."""
    plain = {int: PositiveInt}
    fields = {
        name: (LIMITS.get(name) or plain.get(x.annotation, x.annotation), x.default)
        for name, x in inspect.signature(kind).parameters.items()
    }
    return create_model(kind.__name__, __base__=Section, **fields)  # type: ignore[call-overload]


TABLES = {name: _table(kind) for name, kind in BASELINES.items()}
SECTIONS: list[type[Section]] = [Learner, Generator, Prior, StateEncoder, *TABLES.values()]

if TYPE_CHECKING:
    Baselines = Section
else:
    _optional = {name: (table | None, None) for name, table in TABLES.items()}
    Baselines = create_model("Baselines", __base__=Section, **_optional)


class Architecture(Baselines):
    """TrGAN's networks, or the table of one baseline. A config for `--init` may have neither."""

    design: Literal["regions", "paper"] | None = None
    regions: list[str] | None = Field(None, min_length=2)
    dims: int | None = Field(None, ge=0, le=64)  # of each of the paper's layers
    learner: Learner | None = None
    rerenderer: Width | None = None
    generator: Generator | None = None
    inverter: Width | None = None
    prior: Prior | None = None
    state_encoder: StateEncoder | None = None  # optional; it implies a state renderer

    @property
    def _baseline(self) -> str | None:
        return next((name for name in sorted(BASELINES) if getattr(self, name)), None)

    @property
    def _needed(self) -> tuple[str, ...]:
        if self._baseline:
            return (self._baseline,)
        return ("dims", *NETWORKS[:3]) if self.design == "paper" else ("regions", *NETWORKS)

    def missing(self) -> list[str]:
        return [name for name in self._needed if getattr(self, name) is None]

    def spare(self) -> list[str]:
        """What is given, but belongs to another kind of model."""
        given = [name for name in Architecture.model_fields if getattr(self, name) is not None]
        optional = () if self._baseline or self.design == "paper" else ("state_encoder",)
        return [name for name in given if name not in ("design", *optional, *self._needed)]

    def architecture(self) -> dict[str, JsonValue]:
        """The model's arguments that are given: `[learner] width` is `learner_width`."""
        if self._baseline:
            return getattr(self, self._baseline).model_dump(exclude_unset=True)
        # A config that extends `landscape` for another subject cannot use its state encoder.
        is_outdoor = self.learner and supports_state_networks(
            self.learner.pretrained, self.regions or ()
        )
        tables = (*NETWORKS, "state_encoder") if is_outdoor else NETWORKS
        given = {f"{n}_{key}": value for n in tables for key, value in getattr(self, n) or ()}
        given = {key: value for key, value in given.items() if value is not None}
        given |= self.model_dump(include={"design", "regions"}, exclude_none=True)
        if self.dims is not None:
            dims = [f"dim {number}" for number in range(self.dims)]
            given |= {"regions": dims, "inverter_width": 0, "prior_components": 0}
        return given
