"""What the engine asks of a recipe: students, teachers, and the losses between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, TypeVar

import torch
from PIL import Image
from torch import Tensor, nn

from trgan.hub import HubModel
from trgan.training.data.annotations import Annotations
from trgan.training.data.pictures import Pictures
from trgan.training.recipes.stage import Stage

Batch = dict[str, Tensor]
Losses = dict[str, dict[str, Tensor]]  # student -> name of a term -> its weighted value
Model = TypeVar("Model", bound=HubModel, contravariant=True)


@dataclass(frozen=True)
class Student:
    """A network that learns, and how."""

    network: nn.Module
    lr: float
    beta1: float = 0.9  # also Muon's momentum
    muon: bool = True  # for its matrices; the rest learns by Adam
    delay: int = 0  # images that pass before it starts to learn
    pretrained: nn.Module | None = None  # a part of it that learns more slowly


def adam(network: nn.Module, lr: float, beta1: float = 0.5) -> Student:
    return Student(network, lr, beta1, muon=False)


def float32(like: Tensor) -> torch.autocast:
    """Leave mixed precision on that tensor's device: a variance in bf16 is mostly rounding."""
    return torch.autocast(like.device.type, enabled=False)


class Data(NamedTuple):
    train: Pictures
    held_out: Pictures
    styles: Pictures | None = None
    people: tuple[Tensor, Tensor] | None = None  # photos, and masks of the people in them
    annotations: Annotations | None = None


class Recipe(Protocol[Model]):
    """Made as `Recipe(model, stage, data)`, with the model already on its device.

    All randomness comes from torch's global generators, which the engine seeds.
    """

    settings: ClassVar[type[Stage]]
    students: dict[str, Student]
    teachers: Mapping[str, nn.Module] = {}  # the engine keeps them frozen, and in eval mode

    def prepare(self) -> None:
        """Fit what needs no gradient. Runs when the stage begins, and not when it resumes."""
        return

    def batch(self, count: int, seen: int) -> Batch:
        """`count` examples on the CPU, for when the stage has `seen` so many.

        It is made a step ahead, while the device works, so it must not depend on the students.
        """

    def losses(self, batch: Batch) -> Losses:
        """Each student's terms, of a batch on the device. It runs under autocast.

        Reading a value or copying from the CPU would wait for the device, so branch only on the
        settings and on the batch's keys and shapes.
        """

    def score(self, model: Model) -> dict[str, float]:
        """Held-out scores of the EMA model. The first one picks the best, and lower wins."""

    def sheet(self, model: Model) -> Image.Image:
        """What the EMA model does, to look at."""


class RecipeClass(Protocol):
    @property
    def settings(self) -> type[Stage]: ...

    def __call__(self, model: HubModel, stage: Stage, data: Data) -> Recipe[HubModel]: ...
