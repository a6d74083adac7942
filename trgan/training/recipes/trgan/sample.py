"""The photos that a generator takes after, segmented once and not at every step."""

from collections.abc import Iterator

import torch
from torch import Tensor

from trgan.networks.regions.learner import Learner
from trgan.training import console
from trgan.training.data.pictures import Pictures

MOST = 5000  # photos
ENOUGH = 100  # loose photos, to do without the cameras' frames


class Sample:
    """Evenly spaced pictures, with their `codes` and masks on the CPU.

    Those with a border are left out, unless most have one: a generator would smudge its edges.
    """

    @torch.no_grad()
    def __init__(self, learner: Learner, train: Pictures) -> None:
        stills = train.stills if len(train.stills) >= ENOUGH else train.loose().stills
        spaced = torch.tensor(stills[:: len(stills) // MOST + 1])
        plain = torch.cat([~has_border(train[part.tolist()]) for part in spaced.split(64)]).cpu()
        self.train, self.indices = train, spaced[plain] if plain.float().mean() > 0.5 else spaced
        found = [[x.cpu() for x in learner.analyse(x)] for x in self.photos("Finding regions")]
        masks, self.codes = map(torch.cat, zip(*found, strict=True))
        self.masks = _alternated(masks).half()

    def photos(self, title: str) -> Iterator[Tensor]:
        """In batches, with every other one mirrored."""
        for part in console.bar(title, self.indices.split(8), brief=True):
            yield _alternated(self.train[part.tolist()])

    def draw(self, count: int) -> tuple[list[int], Tensor]:
        """Random indices into the data, and those pictures' masks."""
        chosen = torch.randint(len(self.indices), (count,))
        return self.indices[chosen].tolist(), self.masks[chosen].float()


def has_border(pictures: Tensor) -> Tensor:
    """Whether a side is flat, and meets the picture in a straight step in its outer tenth."""
    grey = pictures.mean(1)
    depth = grey.shape[1] // 10 + 2
    sides = torch.stack([x[:, :depth] for x in (grey, grey.flip(1), grey.mT, grey.mT.flip(1))])
    steps = (sides[:, :, 2:] - sides[:, :, :-2]).abs() > 0.04
    is_straight = (steps.float().mean(3) > 0.7).any(2)
    return (is_straight & (sides[:, :, 0].std(2) < 0.03)).any(0)


def _alternated(maps: Tensor) -> Tensor:
    maps[1::2] = maps[1::2].flip(3)
    return maps
