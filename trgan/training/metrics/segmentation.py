"""Intersection over union between region masks and annotations."""

from collections.abc import Mapping

import torch
from torch import Tensor

from trgan import TrGAN, images
from trgan.networks.state.names import BUILDING_CLASSES, get_class_indices
from trgan.training.data.annotations import Annotations

IOU_GROUPS = {  # each scored region, and the parser's classes that it consists of
    "sky": ("sky",),
    "road": ("road",),
    "plants": ("trees", "grass"),
    "buildings": BUILDING_CLASSES,
    "vehicles": ("vehicles",),
    "people": ("people",),
}


def compute_ious(
    predictions: Mapping[str, Tensor], masks: Tensor, allowed_classes: Tensor
) -> dict[str, float]:
    """Return each group's IoU, with the pixels of all images pooled.

    A pixel whose label allows classes both inside and outside a group is ignored for that group.

    Args:
        predictions: Boolean masks (images, h, w), for each of `IOU_GROUPS`.
        masks: Row indices (images, h, w) into `allowed_classes`.
        allowed_classes: See `Annotations`.
    """
    ious = {}
    for name, classes in IOU_GROUPS.items():
        inside = allowed_classes[:, get_class_indices(*classes)].sum(1)
        total = allowed_classes.sum(1)
        is_decided = ((total > 0) & ((inside == 0) | (inside == total)))[masks.long()]
        predicted, target = predictions[name] & is_decided, (inside > 0)[masks.long()] & is_decided
        union = (predicted | target).sum().clamp(min=1)
        ious[f"{name} IoU"] = ((predicted & target).sum() / union).item()
    return ious


def compute_mask_ious(model: TrGAN, annotations: Annotations) -> dict[str, float]:
    """Score `model.masks` on the annotated photos."""
    predictions: dict[str, list[Tensor]] = {name: [] for name in IOU_GROUPS}
    for index in annotations.photos.stills:
        masks = model.masks(annotations.photos.image(index))
        empty = torch.zeros(annotations.masks.shape[1:])
        for name, classes in IOU_GROUPS.items():
            regions = (images.to_tensor(masks[x])[0] for x in classes if x in masks)
            predictions[name].append(sum(regions, empty) > 0.5)
    stacked = {name: torch.stack(masks) for name, masks in predictions.items()}
    return compute_ious(stacked, annotations.masks, annotations.allowed_classes)
