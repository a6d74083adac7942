"""Changes between two frames of a camera, and the losses of a scene that is to follow one."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan import TrGAN
from trgan.networks.cielab import to_lab
from trgan.networks.filters import to_pixels
from trgan.networks.regions.generator import Noise, normal_noise
from trgan.networks.resampling import resize
from trgan.training import console
from trgan.training.data.pictures import Pictures, pick


class Frames(NamedTuple):
    """What is measured of frames, or the differences of that."""

    codes: Tensor
    look: Tensor
    summary: Tensor  # a ViT's class token, if there is one


class Changes:
    """Measures about `frames` frames of each of the first `cameras` cameras."""

    @torch.no_grad()
    def __init__(
        self,
        model: TrGAN,
        train: Pictures,
        cameras: int,
        frames: int,
        summarise: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.cameras: list[Frames] = []
        for camera in console.bar("Measuring cameras", train.cameras[:cameras], brief=True):
            x = train[camera[:: len(camera) // frames + 1]]
            summary = summarise(x) if summarise else x.new_zeros(len(x), 0)
            self.cameras.append(Frames(model.learner(x).cpu(), look(x).cpu(), summary.cpu()))

    def draw(self, count: int) -> Frames:
        return Frames(*map(torch.stack, zip(*(self._one() for _ in range(count)), strict=True)))

    def _one(self) -> Frames:
        frames = pick(self.cameras)
        before, after = torch.randperm(len(frames.codes))[:2]
        return Frames(*(x[after] - x[before] for x in frames))


def look(pictures: Tensor) -> Tensor:
    """The colours of a grid 4 high and 2 wide, in units of about a code."""
    return to_lab(to_pixels(resize(pictures.clamp(0, 1), (4, 2), "area"))) / 25


def twinned(draws: Tensor, count: int) -> Tensor:
    """The last `count` draws become copies of those before them."""
    rest = len(draws) - count
    return torch.cat([draws[:rest], draws[rest - count : rest]])


def twin_noise(count: int) -> Noise:
    return lambda shape, device: twinned(normal_noise(shape, device), count)


def carry_error(scenes: Tensor, wanted: Tensor) -> Tensor:
    """The batch ends with some scenes and then their moved twins, one for each change of look."""
    return (_changed(look(scenes[-2 * len(wanted) :])) - wanted).square().mean()


def direction_error(summaries: Tensor, wanted: Tensor) -> Tensor:
    """The same for changes of a ViT's class token, as in StyleGAN-NADA (Gal et al. 2022)."""
    got = _changed(summaries[-2 * len(wanted) :].float())
    return 1 - F.cosine_similarity(got, wanted).mean()


def _changed(twins: Tensor) -> Tensor:
    """From the first half to the second, which alone is to answer for it."""
    plain, moved = twins.chunk(2)
    return moved - plain.detach()
