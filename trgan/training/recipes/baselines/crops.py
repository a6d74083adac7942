"""Random square crops for the style transfer recipes."""

from torch import Tensor

from trgan.training.data import augment
from trgan.training.data.pictures import Pictures
from trgan.training.recipes import Batch


def sample_crop_batch(dataset: Pictures, count: int) -> Batch:
    """Sample `count` uint8 images and their crop boxes, as the input of `extract_crops`."""
    boxes = augment.boxes(count, (0.5, 1), (0.5, 1))
    return {"images": dataset.raw(dataset.draw(count)), "boxes": boxes}


def extract_crops(batch: Batch, size: int) -> Tensor:
    """Return the crops (batch, 3, size, size) in [0, 1]."""
    return augment.crop(augment.shrink(batch["images"] / 255, 2 * size), batch["boxes"], size)


def sample_validation_crops(dataset: Pictures, count: int, size: int) -> Tensor:
    """Return random crops (count, 3, size, size) on the device of `dataset`."""
    return extract_crops(sample_crop_batch(dataset, count), size).to(dataset.device)
