"""Supervised training of the state code, on frozen tokens and per-image scores."""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from trgan import TrGAN, TrGANError
from trgan.networks.state.encoder import measure_band_colors, pool_tokens
from trgan.networks.state.names import AUTUMN, DUSK, FOG, FOLIAGE, NIGHT, STATE_AXES, SUNSET
from trgan.training.data import augment
from trgan.training.data.annotations import Annotations
from trgan.training.data.pictures import Pictures
from trgan.training.metrics import sheets
from trgan.training.recipes import Batch, Data, Losses, Recipe, adam
from trgan.training.recipes.state.base import StateStageConfig, get_indices, split_batches
from trgan.training.teachers.backbone import TokenCache

COLOR_VARIANTS = 4  # random exposures and saturations that are precomputed per image
EXPOSURE_STD, SATURATION_STD = 0.22, 0.25  # of their log factors
PHOTO_WEIGHT = 3.0  # the sampling weight of a scored photo, relative to a camera's frame
# Few ordinary photos are in these states. An unscored photo counts as a negative for each of them,
# unless the head is confident that it is not (positive-unlabelled learning).
RARE_AXES = [NIGHT, DUSK, SUNSET, FOG, AUTUMN]
UNLABELLED_WEIGHT, UNLABELLED_THRESHOLD = 0.25, 0.35
AMBIGUOUS_AUTUMN, LUSH_THRESHOLD = (0.25, 0.85), 0.6
SHEET_COLUMNS = 10


class StateHeadConfig(StateStageConfig):
    """The settings of the recipe `state`.

    Attributes:
        token_dropout: The dropout probability of the pooled tokens.
        content_mixing: The standard deviation of the multiple of another location's mean tokens
            that is added to each sample, which makes the code independent of the location.
    """

    needs_annotations = True

    recipe: Literal["state"]
    token_dropout: float = 0.3
    content_mixing: float = 0.35


class StateSamples(NamedTuple):
    tokens: Tensor  # (images, channels), pooled
    colors: Tensor  # (images, COLOR_VARIANTS, features); variant 0 is the unmodified image
    scores: Tensor  # (images, STATE_AXES), with NaN if unknown


def _jitter_colors(images: Tensor) -> Tensor:
    exposure, saturation = torch.randn(2, len(images), 1, 1, 1, device=images.device)
    lighting = [(SATURATION_STD * saturation).exp(), 0 * exposure, (EXPOSURE_STD * exposure).exp()]
    return augment.light(images, torch.cat(lighting, 1).flatten(1)[:, [0, 1, 2, 2, 2]])


def _load_samples(dataset: Pictures, annotations: Annotations, cache: TokenCache) -> StateSamples:
    indices, tokens, colors = get_indices(dataset), [], []
    cache.precompute(dataset, indices)
    for batch in split_batches(indices):
        images = F.adaptive_avg_pool2d(dataset[batch], 32)
        variants = [images, *(_jitter_colors(images) for _ in range(COLOR_VARIANTS - 1))]
        colors.append(torch.stack(list(map(measure_band_colors, variants)), 1).cpu())
        tokens.append(pool_tokens(cache.load_tokens(dataset, batch).float()))
    scores = annotations.get_states(dataset, indices)
    # Crowd workers call many a dull scene autumn, so only the extremes of that score are used.
    autumn = scores[:, AUTUMN]
    autumn[scores[:, FOLIAGE] > LUSH_THRESHOLD] = 0
    autumn[(autumn > AMBIGUOUS_AUTUMN[0]) & (autumn < AMBIGUOUS_AUTUMN[1])] = torch.nan
    return StateSamples(torch.cat(tokens), torch.cat(colors), scores)


class StateHeadRecipe(Recipe[TrGAN]):
    settings = StateHeadConfig

    def __init__(self, model: TrGAN, stage: StateHeadConfig, data: Data) -> None:
        assert data.annotations
        self.stage, self.head = stage, model.state_encoder.head
        self.students = {"state_head": adam(self.head, stage.lr, beta1=0.9)}
        cache = TokenCache(model.state_encoder.backbone)
        train, self.validation_set = stage.select_images(data)
        samples, self.validation, annotated = (
            _load_samples(dataset, data.annotations, cache)
            for dataset in (train, self.validation_set, data.annotations.photos)
        )
        self.samples = StateSamples(*map(torch.cat, zip(samples, annotated, strict=True)))
        self.is_unlabelled = torch.zeros(self.samples.scores.shape, dtype=torch.bool)
        self.is_unlabelled[len(samples.scores) :, RARE_AXES] = True
        self.is_unlabelled &= self.samples.scores.isnan()
        self.weights = self.samples.scores.isfinite().float().mean(1)
        self.weights[: len(train.stills)] *= PHOTO_WEIGHT
        if self.samples.scores.isnan().all():
            raise TrGANError("states.csv of --annotations has no score for a training image.")

        # A camera's mean over its frames describes its location, and so does a random photo.
        counts = [len(train.stills), *map(len, train.cameras)]
        means = [frames.mean(0, keepdim=True) for frames in samples.tokens.split(counts)[1:]]
        locations = torch.cat([*means, annotated.tokens[:: 1 + len(annotated.tokens) // 200]])
        self.location_offsets = locations - locations.mean(0)

    def batch(self, count: int, seen: int) -> Batch:
        rows = torch.multinomial(self.weights, count, replacement=True)
        offsets = self.location_offsets[torch.randint(len(self.location_offsets), (count,))]
        mixing = self.stage.content_mixing * torch.randn(count, 1)
        return {
            "tokens": self.samples.tokens[rows] + mixing * offsets,
            "colors": self.samples.colors[rows, torch.randint(COLOR_VARIANTS, (count,))],
            "scores": self.samples.scores[rows],
            "is_unlabelled": self.is_unlabelled[rows],
        }

    def losses(self, batch: Batch) -> Losses:
        logits = self.head(F.dropout(batch["tokens"], self.stage.token_dropout), batch["colors"])
        is_negative = batch["is_unlabelled"] & (logits.sigmoid() < UNLABELLED_THRESHOLD)
        weights = batch["scores"].isfinite() + UNLABELLED_WEIGHT * is_negative
        loss = F.binary_cross_entropy_with_logits(logits, batch["scores"].nan_to_num(), weights)
        return {"state_head": {"state": loss}}

    def _predict_validation(self, model: TrGAN) -> Tensor:
        inputs = self.validation.tokens, self.validation.colors[:, 0]
        return model.state_encoder.head(*(x.to(model.device) for x in inputs)).sigmoid().cpu()

    def score(self, model: TrGAN) -> dict[str, float]:
        errors = (self._predict_validation(model) - self.validation.scores).abs()
        return {"state error": errors.nanmean().nan_to_num().item()}

    def sheet(self, model: TrGAN) -> Image.Image:
        """One row per axis: validation images in ascending order of that axis."""
        indices = get_indices(self.validation_set)
        order = self._predict_validation(model).argsort(0)
        ranks = (torch.linspace(0, 1, SHEET_COLUMNS) ** 0.3 * (len(order) - 1)).long()
        rows = [self.validation_set[[indices[row] for row in axis]] for axis in order[ranks].T]
        return sheets.rows(rows, down=STATE_AXES)
