"""StarGAN (Choi et al. 2018): one generator, and a discriminator with a domain classifier."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from trgan.baselines import StarGAN
from trgan.hub import HubModel
from trgan.networks.codes import to_opponent
from trgan.networks.resampling import resize
from trgan.training.data import augment
from trgan.training.data.pictures import Pictures
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, Stage, adam
from trgan.training.recipes.baselines.discriminators import PatchDiscriminator
from trgan.training.recipes.baselines.losses import (
    compute_gradient_penalty,
    compute_pixel_loss,
    compute_wgan_losses,
)
from trgan.training.recipes.baselines.unpaired import filter_by_patterns, validate_domains


class StarGANConfig(Stage):
    trains = StarGAN

    recipe: Literal["star"]
    domains: list[str] = Field(min_length=2)  # one glob pattern per entry of the model's `styles`
    class_weight: NonNegativeFloat = 1.0
    cycle_weight: NonNegativeFloat = 10.0
    penalty_weight: NonNegativeFloat = 10.0
    critic_width: PositiveInt = 16
    critic_pace: PositiveFloat = 2.0  # discriminator learning rate, as a multiple of `lr`

    def sets(self, pictures: Pictures) -> list[Pictures]:
        return [filter_by_patterns(pictures, [pattern]) for pattern in self.domains]

    def fault(self, model: HubModel, earlier: Sequence[Stage]) -> str | None:
        if len(styles := model.config["styles"]) != len(self.domains):
            return f"has {len(self.domains)} domains, but needs one for each of {', '.join(styles)}"
        return None


def _extract_color_features(images: Tensor) -> list[list[float]]:
    """Return each image's opponent-color std and mean in four horizontal bands."""
    bands = to_opponent(resize(images, 32).cpu().movedim(1, -1)).reshape(len(images), 4, -1, 3)
    return torch.cat(torch.std_mean(bands, 2), 1).flatten(1).tolist()


class StarGANRecipe(Recipe[StarGAN]):
    settings = StarGANConfig

    def __init__(self, model: StarGAN, stage: StarGANConfig, data: Data) -> None:
        self.model, self.stage, self.size = model, stage, model.config["size"]
        self.train_domains = stage.sets(data.train)
        self.validation_domains = stage.sets(data.held_out)
        self.domain_count = len(stage.domains)
        validate_domains(self.train_domains, [[pattern] for pattern in stage.domains])
        # Output channel 0 is the adversarial logit, and the others are the domain logits.
        self.discriminator = PatchDiscriminator(
            3, stage.critic_width, depth=5, out_channels=1 + self.domain_count
        )
        self.students = {
            "generator": adam(model, stage.lr),
            "critic": adam(self.discriminator, stage.critic_pace * stage.lr),
        }

    def batch(self, count: int, seen: int) -> Batch:
        source_labels, target_labels = torch.randint(self.domain_count, (2, count))
        datasets = [self.train_domains[label] for label in source_labels.tolist()]
        return {
            "images": torch.cat([dataset.raw(dataset.draw(1)) for dataset in datasets]),
            "boxes": augment.boxes(count, (0.7, 1), (0.7, 1)),
            "source_labels": source_labels,
            "target_labels": target_labels,
        }

    def losses(self, batch: Batch) -> Losses:
        stage = self.stage
        source_labels, target_labels = batch["source_labels"], batch["target_labels"]
        real = augment.crop(batch["images"] / 255, batch["boxes"], self.size)
        fake = self.model.towards(real, target_labels)
        cycle_loss = compute_pixel_loss(self.model.towards(fake, source_labels), real)
        real_logits, fake_logits = (self.discriminator(x).mean((2, 3)) for x in (real, fake))
        generator_loss, discriminator_loss = compute_wgan_losses(
            real_logits[:, 0], fake_logits[:, 0]
        )
        penalty = compute_gradient_penalty(lambda x: self.discriminator(x)[:, 0], real, fake)
        return {
            "generator": {
                "adversarial": generator_loss,
                "domain": stage.class_weight * F.cross_entropy(fake_logits[:, 1:], target_labels),
                "cycle": stage.cycle_weight * cycle_loss,
            },
            "critic": {
                "critic": discriminator_loss,
                "naming": stage.class_weight * F.cross_entropy(real_logits[:, 1:], source_labels),
                "penalty": stage.penalty_weight * penalty,
            },
        }

    def _sample_labeled_images(self, domains: list[Pictures], count: int) -> tuple[Tensor, Tensor]:
        """Return `count` images of each of `domains`, and their domain indices."""
        images = torch.cat(
            [augment.shrink(domain[domain.draw(count)], self.size) for domain in domains]
        )
        return images, torch.arange(len(domains)).repeat_interleave(count)

    def score(self, model: StarGAN) -> dict[str, float]:
        """Return the error rates of a color classifier that is independent of the training loss."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        train_images, train_labels = self._sample_labeled_images(self.train_domains, 48)
        classifier = LinearDiscriminantAnalysis("lsqr", 0.05)
        classifier.fit(_extract_color_features(train_images), train_labels.numpy())
        real, source_labels = self._sample_labeled_images(self.validation_domains, 8)
        accuracies = []
        for label in range(self.domain_count):
            fake = model.translate(real, label).clamp(0, 1).cpu()[source_labels != label]
            accuracies.append(classifier.score(_extract_color_features(fake), [label] * len(fake)))
        real_accuracy = classifier.score(_extract_color_features(real), source_labels.numpy())
        return {
            "domains missed": 1 - sum(accuracies) / len(accuracies),
            "real photos missed": 1 - real_accuracy,
        }

    def sheet(self, model: StarGAN) -> Image.Image:
        real, _ = self._sample_labeled_images(self.validation_domains, 1)
        translated = [model.translate(real, label) for label in range(self.domain_count)]
        return sheets.rows([real, *translated], down=["photo", *model.config["styles"]])
