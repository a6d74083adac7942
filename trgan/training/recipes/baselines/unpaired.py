"""Base recipes of unpaired translation between two domains, A and B."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from typing import ClassVar, Generic, TypeVar

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import PositiveInt
from torch import Tensor

from trgan import TrGANError
from trgan.baselines.multimodal import Varied
from trgan.baselines.translators import Directed
from trgan.hub import HubModel
from trgan.training.data import augment
from trgan.training.data.pictures import Pictures
from trgan.training.metrics import scores, sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Stage


def filter_by_patterns(dataset: Pictures, patterns: Sequence[str]) -> Pictures:
    """Return the images whose "filename" or "directory/filename" matches any glob in `patterns`."""

    def matches_pattern(path: str, pattern: str) -> bool:
        component_count = 2 if "/" in pattern else 1
        return fnmatch("/".join(path.split("/")[-component_count:]), pattern)

    indices = [
        index
        for index in dataset.loose().stills
        if any(matches_pattern(dataset.names[index], pattern) for pattern in patterns)
    ]
    return replace(dataset, stills=indices, cameras=[])


def validate_domains(domains: Sequence[Pictures], patterns: Sequence[Sequence[str]]) -> None:
    """Raise a TrGANError that names the `patterns` of the first empty domain, if there is one."""
    for dataset, domain_patterns in zip(domains, patterns, strict=True):
        if not dataset.stills:
            raise TrGANError(
                f"The recipe requires {len(domains)} domains, "
                f"but no image matches {' or '.join(domain_patterns)}."
            )


def _translate_clamped(model: Directed, images: Tensor, direction: int) -> Tensor:
    return model.translate(images, direction).clamp(0, 1)


class UnpairedConfig(Stage):
    direction_count: ClassVar[int] = 2  # direction 0 is A to B, and direction 1 is B to A

    domain_a: list[str] = ["trainA/*"]  # glob patterns of "filename" or "directory/filename"
    domain_b: list[str] = ["trainB/*"]
    critic_width: PositiveInt = 16

    def sets(self, pictures: Pictures) -> list[Pictures]:
        return [
            filter_by_patterns(pictures, patterns) for patterns in (self.domain_a, self.domain_b)
        ]

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        if len(model.config["styles"]) != self.direction_count or model.config.get("palette"):
            styles = "two styles, one per direction," if self.direction_count == 2 else "one style"
            return f"needs a model with {styles} and no palette"
        return None


Model = TypeVar("Model", bound=Directed)
MultimodalModel = TypeVar("MultimodalModel", bound=Varied)
Config = TypeVar("Config", bound=UnpairedConfig)


class UnpairedRecipe(Recipe[Model], Generic[Model, Config]):
    """Subclasses set `students` and implement `compute_direction_losses`."""

    def __init__(self, model: Model, stage: Config, data: Data) -> None:
        self.model, self.stage, self.size = model, stage, model.config["size"]
        self.train_domains = stage.sets(data.train)
        self.validation_domains = stage.sets(data.held_out)
        validate_domains(self.train_domains, [stage.domain_a, stage.domain_b])

    def compute_direction_losses(
        self, direction: int, source: Tensor, target: Tensor, batch: Batch
    ) -> Losses:
        """Compute the losses of one translation direction.

        Args:
            direction: 0 for A to B, or 1 for B to A.
            source: Real images of the source domain, (batch, 3, size, size) in [0, 1].
            target: Real images of the target domain, of the same shape.
            batch: The full batch, for the entries that a subclass adds.

        Returns:
            Each student's weighted loss terms. `losses` sums them over the directions.
        """
        raise NotImplementedError

    def batch(self, count: int, seen: int) -> Batch:
        return {
            "images": torch.cat([domain.raw(domain.draw(count)) for domain in self.train_domains]),
            "boxes": augment.boxes(2 * count, (0.8, 1), (0.8, 1)),
        }

    def losses(self, batch: Batch) -> Losses:
        real = augment.crop(batch["images"] / 255, batch["boxes"], self.size).chunk(2)
        direction_losses = [
            self.compute_direction_losses(direction, real[direction], real[1 - direction], batch)
            for direction in range(self.stage.direction_count)
        ]
        return {
            student: {
                name: torch.stack([losses[student][name] for losses in direction_losses]).sum()
                for name in terms
            }
            for student, terms in direction_losses[0].items()
        }

    def sample_validation_images(self, count: int) -> list[Tensor]:
        """Return one batch (count, 3, size, size) per domain."""
        return [
            augment.shrink(domain[domain.draw(count)], self.size)
            for domain in self.validation_domains
        ]

    def score(self, model: Model) -> dict[str, float]:
        real, directions = self.sample_validation_images(32), range(self.stage.direction_count)
        translated = [_translate_clamped(model, real[k], k) for k in directions]
        distances = [
            scores.frechet(scores.colour_grid(real[1 - k]), scores.colour_grid(translated[k]))
            for k in directions
        ]
        metrics = {"distance": sum(distances) / len(distances)}
        return metrics | self.compute_method_metrics(model, real, translated)

    def compute_method_metrics(
        self, model: Model, real: list[Tensor], translated: list[Tensor]
    ) -> dict[str, float]:
        """Return method-specific metrics. `translated[k]` is the translation of `real[k]`."""
        cycle_errors = [
            F.l1_loss(_translate_clamped(model, translated[k], 1 - k), real[k]).item()
            for k in (0, 1)
        ]
        return {"cycle error": sum(cycle_errors)}

    def sheet(self, model: Model) -> Image.Image:
        rows = []
        for direction, real in enumerate(self.sample_validation_images(8)):
            translated = _translate_clamped(model, real, direction)
            rows += [real, translated, _translate_clamped(model, translated, 1 - direction)]
        return sheets.rows(rows, down=["A", "as B", "A again", "B", "as A", "B again"])


class MultimodalRecipe(UnpairedRecipe[MultimodalModel, Config]):
    """Base recipe of models that sample a different output for each latent code."""

    def compute_method_metrics(
        self, model: MultimodalModel, real: list[Tensor], translated: list[Tensor]
    ) -> dict[str, float]:
        distances = [
            F.l1_loss(_translate_clamped(model, real[k], k), translated[k]).item() for k in (0, 1)
        ]
        return {"variety": sum(distances) / 2}

    def sheet(self, model: MultimodalModel) -> Image.Image:
        rows = []
        for direction, real in enumerate(self.sample_validation_images(8)):
            rows += [real, *(_translate_clamped(model, real, direction) for _ in range(3))]
        row_labels = ["A", *sheets.numbered("as B", 3), "B", *sheets.numbered("as A", 3)]
        return sheets.rows(rows, down=row_labels)
