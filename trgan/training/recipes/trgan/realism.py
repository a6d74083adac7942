"""Realism without a critic: scenes are to have the statistics of photos, in frozen features."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trgan.networks.resampling import resize
from trgan.training.data import augment
from trgan.training.recipes import float32
from trgan.training.recipes.frechet import Frechet, Moments
from trgan.training.teachers.convnet import ConvNet
from trgan.training.teachers.dino import Tokens

WINDOW = 7 / 8  # of a picture's side: what the teachers are shown
WEIGHTS = {
    "edges": 1.0,
    "slopes": 1.0,
    "patches 1": 0.3,
    "patches 2": 0.3,
    "patches 3": 0.5,
    "patches 4": 0.5,
    "style": 0.5,
    "pooled": 1.0,
    "vit patches 2": 0.7,
    "vit patches 3": 0.7,
    "vit summary": 1.4,
}


class Views(nn.Module):
    """Rows of features by name, for each picture or for each patch. `side` is the ConvNet's."""

    def __init__(self, convnet: str, vit: str | None, grid: int, side: int) -> None:
        super().__init__()
        self.convnet, self.side = ConvNet(convnet), round(side * WINDOW)
        self.vit = Tokens(vit, grid) if vit else None

    def forward(self, pictures: Tensor, windows: Tensor) -> dict[str, Tensor]:
        seen = augment.crop(pictures, windows, self.side)
        *stages, last = self.convnet(seen)
        rows = {f"patches {k}": _patches(maps) for k, maps in enumerate(stages, 1)}
        with float32(pictures):
            moments = (torch.std_mean(maps.float(), (2, 3), correction=0) for maps in stages[:3])
            rows["style"] = torch.cat([x for both in moments for x in both], 1)
            rows |= {"pooled": last.float().mean((2, 3))} | _outlines(pictures)
        if self.vit:
            patches, rows["vit summary"] = self.vit.maps(seen)
            rows |= {f"vit patches {k}": _patches(patches[k - 1]) for k in (2, 3)}
        return rows


def windows(count: int, size: int) -> Tensor:
    """At whole pixels, since resampling would hide the finest ones, and often at an edge."""
    boxes = augment.boxes(count, (WINDOW, WINDOW), (WINDOW, WINDOW), mirrored=0)
    margin = size * (1 - WINDOW) / 2
    boxes[..., 2] = (boxes[..., 2] * 0.8 * size).round().clamp(-margin, margin) * 2 / size
    return boxes


def _patches(maps: Tensor) -> Tensor:
    step = maps.shape[2] // 32 + 1  # neighbours in a fine map add time, and little else
    return maps[..., ::step, ::step].movedim(1, -1).flatten(0, 2)


def _outlines(pictures: Tensor) -> dict[str, Tensor]:
    """Where edges lie, and how they lean. Pooled features cannot see a bank recur in one place."""
    down, across = torch.gradient(resize(pictures, 64).mean(1, keepdim=True), dim=(2, 3))
    energy = down**2 + across**2 + 1e-5
    edges = F.avg_pool2d(energy.sqrt(), 4).flatten(1)
    scale = F.avg_pool2d(energy, 4) + energy.mean((2, 3), keepdim=True)
    slopes = F.avg_pool2d(down * across, 4) / scale
    return {"edges": F.layer_norm(edges, edges.shape[1:]), "slopes": slopes.flatten(1)}


class Realism(nn.ModuleDict):
    """A Fréchet loss for each view, with the widths of those in an `example`."""

    def __init__(self, example: dict[str, Tensor], rank: int) -> None:
        super().__init__({name: Frechet(rows.shape[1], rank) for name, rows in example.items()})

    def fit(self, photos: Iterable[dict[str, Tensor]]) -> None:
        moments = {name: Moments(len(self.get_buffer(f"{name}.mean"))) for name in self}
        for views in photos:
            for name, rows in views.items():
                moments[name].add(rows.float())
        for name, loss in self.items():
            loss.fit(moments[name])  # type: ignore[operator]

    def forward(self, views: dict[str, Tensor], count: int) -> dict[str, Tensor]:
        """`views` are of so many pictures."""
        return {name: WEIGHTS[name] * self[name](rows, count) for name, rows in views.items()}
