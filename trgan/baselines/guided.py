"""Baselines that also use their pretrained feature extractor for inference."""

from functools import lru_cache

import torch
from torch import Tensor

from trgan.baselines.baseline import Baseline
from trgan.baselines.teacher import Teacher


@lru_cache(2)
def _teacher(name: str, depth: int, device: torch.device) -> Teacher:
    return Teacher(name, range(depth)).to(device)


class Guided(Baseline):
    """The config's `teacher` names a feature extractor, which is loaded lazily and never saved."""

    snippet = Baseline.snippet.replace("style=None", 'style="painting.jpg"')

    def features(self, images: Tensor) -> list[Tensor]:
        return _teacher(self.config["teacher"], self.config["depth"], images.device)(images)
