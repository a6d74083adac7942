"""What a config may say."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Self, Union

from pydantic import Field, model_validator

from trgan import TrGAN, TrGANError
from trgan.cards import Card
from trgan.hub import HubModel
from trgan.networks.state.names import STATE_AXES
from trgan.training import recipes
from trgan.training.config.architecture import BASELINES, Architecture
from trgan.training.recipes.stage import Section, Share, Stage, suggestion

if TYPE_CHECKING:
    AnyStage = Stage
else:
    _SETTINGS = tuple(recipe.settings for recipe in recipes.available().values())
    AnyStage = Annotated[Union[_SETTINGS], Field(discriminator="recipe")]  # noqa: UP007

Pair = Annotated[list[str], Field(min_length=2, max_length=2)]  # the ends of two files' paths


class Destination(Section):
    """Where a named direction takes a photo."""

    like: list[str] = Field(default=[])  # pictures whose mean look it is, if not the afters
    sky: str | None = None  # a JPEG of nothing but sky, beside the config; it is published
    credit: str = Field(default="", max_length=300)  # for that sky
    tint: Share = 0.0  # how much of that sky's colour falls on the land
    only: list[str] | None = None  # the regions that change
    state: dict[str, Share] = Field(default={})  # the state axes that it sets; the others stay
    lightness: float | None = Field(default=None, gt=0, le=100)  # the land's mean L*

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        for axis in self.state.keys() - set(STATE_AXES):
            raise ValueError(f"has the unknown state axis {axis!r}{suggestion(axis, STATE_AXES)}")
        return self


class Config(Architecture):
    stages: list[AnyStage] = Field(min_length=1)
    picture_size: int = Field(256, ge=32, le=1024)  # what the data is decoded to
    procedural: bool = False  # without data, train on the built-in scenes
    seed: int = 0
    directions: dict[str, list[Pair]] = Field({})  # by name: (before, after) pairs
    looks: dict[str, Destination] = Field({})  # for some of those names
    card: dict[str, str] = Field({})

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        texts = [field.name for field in fields(Card) if field.name != "scores"]
        for key in self.card.keys() - texts:
            raise ValueError(f"card.{key} is not a setting{suggestion(key, texts)}")
        for name in self.looks.keys() - self.directions.keys():
            raise ValueError(f"looks.{name} is not one of [directions]")
        for name in [name for name, look in self.looks.items() if look.sky and not look.credit]:
            raise ValueError(f"looks.{name} has a sky, which is published, and so needs a credit")
        if self.regions and len(set(self.regions)) < len(self.regions):
            raise ValueError("two regions have the same name")
        for name in self.spare():
            raise ValueError(f"{name} belongs to another kind of model than the rest")
        return self

    @property
    def kind(self) -> type[HubModel]:
        """The class of the model, which a config for `--init` shows only by its stages."""
        if self.missing():
            return self.stages[0].trains
        return BASELINES.get(self._baseline or "", TrGAN)

    def is_finished(self, steps: Sequence[int]) -> bool:
        """Whether a run is, that has taken so many steps in each stage."""
        return len(steps) == len(self.stages) and steps[-1] >= self.stages[-1].steps

    @property
    def needs_cameras(self) -> bool:
        return any(stage.needs_cameras for stage in self.stages)

    def with_stages(self, stages: list[Stage]) -> "Config":
        """Its card's `recipe` tells of its own stages, and so goes with them."""
        card = {k: text for k, text in self.card.items() if k != "recipe" or stages == self.stages}
        return self.model_copy(update={"stages": stages, "card": card})

    def only(self, wanted: Sequence[str]) -> "Config":
        """Keep the stages that are named, by recipe or by number from 1."""
        labels = [(str(number), stage.recipe) for number, stage in enumerate(self.stages, 1)]
        for name in wanted:
            if not any(name in both for both in labels):
                known = ", ".join(map(" ".join, labels))
                raise TrGANError(f"There is no stage {name!r}: the config has {known}.")
        kept = [s for s, both in zip(self.stages, labels, strict=True) if set(both) & set(wanted)]
        return self.with_stages(kept)
