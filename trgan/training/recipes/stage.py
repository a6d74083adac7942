"""The settings that every `[[stages]]` of a config has. Each recipe adds its own."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from trgan import TrGAN
from trgan.hub import HubModel
from trgan.training.data.pictures import Pictures
from trgan.utils.extras import require

Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """A table of a config."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Stage(Section):
    """A part of the schedule. A recipe's subclass narrows `recipe` to its name, as a Literal."""

    trains: ClassVar[type[HubModel]] = TrGAN
    design: ClassVar[str] = "regions"  # if it trains a TrGAN
    needs_styles: ClassVar[bool] = False  # the pictures of --styles
    needs_cameras: ClassVar[bool] = False  # it is passed over without --sequences
    needs_annotations: ClassVar[bool] = False  # it requires --annotations
    across: ClassVar[int] = 1  # how many pictures each file holds side by side
    least_batch: ClassVar[int] = 1  # in each process's part of a step
    learns_scenes: ClassVar[bool] = False  # it can train a generator that starts afresh
    replayable: ClassVar[bool] = False  # every batch has the same shapes, as a CUDA graph needs

    recipe: str
    images: PositiveInt
    batch_size: PositiveInt  # the whole of a step, however many processes share it
    lr: PositiveFloat
    cooldown: Share = 0.4  # the last part of the stage, over which the learning rate falls
    lr_decay_every: PositiveInt | None = None  # images, after which it falls to a tenth
    ema_halflife: PositiveInt = 2000  # in images
    eval_every: PositiveInt = 20_000  # in images

    @property
    def steps(self) -> int:
        return -(-self.images // self.batch_size)

    def sets(self, pictures: Pictures) -> list[Pictures]:
        """The domains that the recipe sorts the data into. None may be empty."""
        return []

    def extend(self, model: HubModel, train: Pictures) -> None:
        """Give the model any network that only this recipe needs, before the run begins."""

    def fault(self, model: HubModel, earlier: Sequence["Stage"]) -> str | None:
        """Why this stage cannot train that model after those stages: "Stage 2 ..." goes before."""
        return None


def timm_fault(teacher: str | None) -> str | None:
    """The fault of a stage whose teacher is a timm model."""
    if not teacher:
        return None
    require("timm", "train", f"The teacher {teacher}")
    import timm

    known = ":" in teacher or timm.is_model(teacher)
    return None if known else f"names the teacher {teacher!r}, which timm does not have"


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, sorted(known), 1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def size_fault(size: int, model: HubModel) -> str | None:
    """The fault of a stage that trains a TrGAN's generator up to `size`."""
    most = 2 << len(model.config["generator_channels"])
    if size > most:
        return f"has the size {size}, but the generator's channels reach only {most}"
    return None
