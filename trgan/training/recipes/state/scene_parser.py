"""Training of the scene parser on partial labels.

A mask limits each pixel to a set of classes, such as trees or grass. A linear probe on the tokens
splits each set, and also labels the photos that have no mask.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from trgan import TrGAN
from trgan.networks.constants import constant
from trgan.networks.filters import blur, ramp
from trgan.networks.resampling import resize
from trgan.networks.state.backbone import get_patch_maps
from trgan.networks.state.names import BUILDING_CLASSES, PARSER_CLASSES, get_class_indices
from trgan.networks.state.parser import INPUT_SIZE, OUTPUT_SIZE
from trgan.training.data import augment
from trgan.training.data.pictures import pick
from trgan.training.metrics import sheets
from trgan.training.metrics.segmentation import IOU_GROUPS, compute_ious
from trgan.training.recipes import Batch, Data, Losses, Recipe, Student, float32
from trgan.training.recipes.stage import Share
from trgan.training.recipes.state.base import StateStageConfig, split_batches
from trgan.training.teachers.backbone import TokenCache
from trgan.training.teachers.depth import estimate_log_depth
from trgan.training.teachers.labels import named_probe

LOSS_SIZE = OUTPUT_SIZE // 2  # the loss uses every second pixel
PROBE_CLASSES = PARSER_CLASSES[: PARSER_CLASSES.index("buildings") + 1]
UNMASKED_WEIGHT = 0.15  # of the prior that a photo without a mask shows only PROBE_CLASSES
SMALL_CLASS_WEIGHT = 1.5  # the additional loss weight of the classes in `_SMALL_CLASSES`
_SMALL_CLASSES = get_class_indices("road", "vehicles", "people", "windows")
_BUILDING_INDICES = get_class_indices(*BUILDING_CLASSES)
_MERGED_CLASSES = torch.tensor(
    get_class_indices(*("buildings" if x in BUILDING_CLASSES else x for x in PARSER_CLASSES)),
    device="cpu",
)
EXCLUDED_LOGIT = -1e4


class SceneParserConfig(StateStageConfig):
    """The settings of the recipe `parser`.

    Attributes:
        probe: The file of the linear probe of regions, beside the config.
        roof_probe: The file of the linear probe of roofs.
        unmasked_fraction: The fraction of a batch that comes from `--data` and has no mask.
        min_crop: The smallest side of a random crop, as a fraction of the photo's. Below 1 the
            tokens cannot be cached, which makes a step on a CPU several times slower.
    """

    needs_annotations = True

    recipe: Literal["parser"]
    probe: str = "landscape-regions.safetensors"
    roof_probe: str = "landscape-roofs.safetensors"
    unmasked_fraction: Share = 0.2
    min_crop: Share = 1.0


class SceneParserRecipe(Recipe[TrGAN]):
    settings = SceneParserConfig

    def __init__(self, model: TrGAN, stage: SceneParserConfig, data: Data) -> None:
        assert data.annotations
        self.stage, self.annotations = stage, data.annotations
        self.parser = model.state_encoder.parser
        self.students = {"parser": Student(self.parser, stage.lr)}
        self.cache = TokenCache(model.state_encoder.backbone)
        regions = named_probe(stage.probe, [*PROBE_CLASSES, "horizon"])
        self.probe = torch.cat([regions, named_probe(stage.roof_probe, ["roofs"])]).to(model.device)
        self.unmasked = stage.select_images(data)[0]
        self.masked, validation = self.annotations.photos.split()
        self.validation_indices = validation.stills or self.masked.stills

        if stage.min_crop == 1:
            self.cache.precompute(self.masked, self.masked.stills)
            self.cache.precompute(self.unmasked, self.unmasked.stills)

        # Photos with a large area of a small class are sampled more often.
        is_small = self.annotations.allowed_classes[:, _SMALL_CLASSES[:3]].any(1)
        areas = is_small[self.annotations.masks[self.masked.stills, ::8, ::8].long()]
        self.sampling_weights = 1 + 3 * areas.float().mean((1, 2)).sqrt()

    def batch(self, count: int, seen: int) -> Batch:
        unmasked_count = int(count * self.stage.unmasked_fraction) if self.unmasked.stills else 0
        rows = torch.multinomial(self.sampling_weights, count - unmasked_count, replacement=True)
        masked = [self.masked.stills[row] for row in rows]
        unmasked = [pick(self.unmasked.stills) for _ in range(unmasked_count)]
        sources = [(self.masked, masked), (self.unmasked, unmasked)][: 1 + bool(unmasked)]
        # The last row of the table is that of a photo without a mask.
        unmasked_row = torch.tensor([[name in PROBE_CLASSES for name in PARSER_CLASSES]])
        table = torch.cat([self.annotations.allowed_classes, unmasked_row])
        masks = self.annotations.masks[masked]
        masks = F.pad(masks, (0, 0, 0, 0, 0, unmasked_count), value=len(table) - 1)
        sides = self.stage.min_crop, 1.3 - 0.3 * self.stage.min_crop
        windows = augment.boxes(count, sides, sides)
        windows[:, :, 2] *= windows[:, :, :2].abs().amax(2) < 1
        windows[:, :, :2].clamp_(-1, 1)
        batch = {
            "images": torch.cat([dataset.raw(indices) for dataset, indices in sources]),
            "masks": masks,
            "table": table,
            "windows": windows,
            "rows": torch.arange(LOSS_SIZE) * 2 + torch.randint(2, ()),
            "columns": torch.arange(LOSS_SIZE) * 2 + torch.randint(2, ()),
            "jitter": 1.3 * torch.rand(count),
        }
        if self.stage.min_crop == 1:
            batch["tokens"] = torch.cat([self.cache.load_tokens(*source) for source in sources])
        return batch

    def _augment_batch(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the cropped images, their recolored copies, their tokens and their masks."""
        windows = batch["windows"]
        images = augment.crop(batch["images"] / 255, windows, INPUT_SIZE)
        recolored = augment.colour_jitter(images, batch["jitter"])
        masks = augment.crop(batch["masks"][:, None].float(), windows, OUTPUT_SIZE, "nearest")
        masks = masks[:, 0, batch["rows"][:, None], batch["columns"]].long()
        if "tokens" not in batch:
            return images, recolored, self.cache.backbone(recolored).float(), masks
        tokens = batch["tokens"].float()
        patches = get_patch_maps(tokens)
        patches = patches.flip(3).where(windows[:, :1, :1, None] < 0, patches)
        return images, recolored, torch.cat([tokens[:, :1], patches.flatten(2).mT], 1), masks

    def _predict_probe(self, images: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the probe's class logits (batch, h, w, PROBE_CLASSES) and roof probability."""
        maps = get_patch_maps(tokens[..., tokens.shape[2] // 2 :])
        logits = F.conv2d(maps, self.probe[:, :-1, None, None], self.probe[:, -1])
        logits = resize(logits.lerp(blur(logits), 0.5), LOSS_SIZE)
        classes, horizon, roofs = logits.split([len(PROBE_CLASSES), 1, 1], 1)
        classes[:, :1] = classes[:, :1].logaddexp(horizon)
        # The probe calls a forested slope a mountain.
        red, green, blue = (blur(resize(images, LOSS_SIZE)) + 0.05).unbind(1)
        is_green = ramp(2 * green / (red + blue), 1.0, 1.12) * ramp(green / red, 0.95, 1.03)
        mountain, trees = get_class_indices("mountain", "trees")
        moved = classes[:, mountain] + (is_green + 1e-3).log()
        classes[:, trees] = classes[:, trees].logaddexp(moved)
        classes[:, mountain] += (1.001 - is_green).log()
        return classes.movedim(1, -1), roofs[:, 0].sigmoid()

    def losses(self, batch: Batch) -> Losses:
        images, recolored, tokens, masks = self._augment_batch(batch)
        allowed, has_mask = batch["table"][masks], masks < len(batch["table"]) - 1
        output = self.parser(recolored, tokens)
        with float32(images):
            logits, log_depth = (
                maps.movedim(1, -1).index_select(1, batch["rows"]).index_select(2, batch["columns"])
                for maps in output
            )
            probe_logits, roofs = self._predict_probe(images, tokens)
            restricted = logits.masked_fill(~allowed, EXCLUDED_LOGIT)
            is_labelled = allowed.any(3)
            is_small = torch.stack([allowed[..., k] for k in _SMALL_CLASSES]).any(0)
            weights = 1 + SMALL_CLASS_WEIGHT * (allowed.sum(3) == 1) * is_small
            weights *= is_labelled * torch.where(has_mask, 1, UNMASKED_WEIGHT)

            count = len(PROBE_CLASSES)
            probe_target = probe_logits.masked_fill(~allowed[..., :count], EXCLUDED_LOGIT).softmax(
                3
            )
            buildings = torch.stack([restricted[..., k] for k in _BUILDING_INDICES], 3)
            merged = torch.cat([restricted[..., : count - 1], buildings.logsumexp(3, True)], 3)
            probe_loss = -(probe_target * merged.log_softmax(3)).sum(3) * allowed[..., :count].any(
                3
            )
            roof_logits = buildings[..., 1] - buildings[..., ::2].logsumexp(3)
            roof_loss = F.binary_cross_entropy_with_logits(roof_logits, roofs, reduction="none")

            # Outside the probe's classes, the labels are those of the mask.
            labels = F.pad(probe_target * allowed[..., :count], (0, allowed.shape[3] - count))
            labels = labels + 1e-3 * allowed + 1e-4 * logits.detach().softmax(3)
            depth_target = estimate_log_depth(
                constant(_MERGED_CLASSES, images).long()[labels.argmax(3)]
            )
            depth_weights = is_labelled.float().mean((1, 2), keepdim=True) > 0.7
            terms = {
                "classes": (weights * (logits.logsumexp(3) - restricted.logsumexp(3))).mean(),
                "probe": 0.5 * probe_loss.mean(),
                "roofs": 2 * (roof_loss * allowed[..., _BUILDING_INDICES[1]]).mean(),
                "depth": 0.4
                * (depth_weights * (log_depth[..., 0] - depth_target[:, 0]).abs()).mean(),
            }
        return {"parser": terms}

    def _parse_images(self, model: TrGAN, indices: list[int]) -> tuple[Tensor, Tensor]:
        images = self.masked[indices]
        tokens = self.cache.load_tokens(self.masked, indices).to(images)
        logits, log_depth = model.state_encoder.parser(images, tokens)
        return logits.softmax(1).cpu(), log_depth.cpu()

    def score(self, model: TrGAN) -> dict[str, float]:
        indices = self.validation_indices
        probabilities = torch.cat(
            [self._parse_images(model, batch)[0] for batch in split_batches(indices)]
        )
        masks = F.interpolate(self.annotations.masks[indices, None], OUTPUT_SIZE)[:, 0].long()
        predictions = {
            name: probabilities[:, get_class_indices(*classes)].sum(1) > 0.5
            for name, classes in IOU_GROUPS.items()
        }
        scores = compute_ious(predictions, masks, self.annotations.allowed_classes)
        return {"IoU error": 1 - sum(scores.values()) / len(scores), **scores}

    def sheet(self, model: TrGAN) -> Image.Image:
        indices = self.validation_indices[:: 1 + len(self.validation_indices) // 12]
        probabilities, log_depth = self._parse_images(model, indices)
        depth = (log_depth / 7).expand(-1, 3, -1, -1)
        rows = [self.masked[indices], sheets.tint(probabilities), depth]
        return sheets.rows(rows, down=["photo", "classes", "depth"])
