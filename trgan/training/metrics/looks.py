"""Whether an edit arrives: likeness, look error and detail kept. docs/scores.md defines them."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image, ImageFilter
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from trgan import images
from trgan.networks.codes import mask_name
from trgan.networks.resampling import resize
from trgan.training.metrics.scores import lab
from trgan.training.teachers import dino, labels
from trgan.training.teachers.named_regions import PROBE, REGIONS

Edit = Callable[[Image.Image, Image.Image, Image.Image, str], Image.Image]
"""(before, after, photo, the look's name) to the edited photo."""

DAY = "day"


class LookSet(NamedTuple):
    """The pictures of a `looks.json`."""

    labelled: dict[str, list[Image.Image]]
    photos: list[Image.Image]
    afters: dict[str, list[Image.Image]]

    @classmethod
    def read(cls, path: Path) -> "LookSet":
        def load(names: list[str]) -> list[Image.Image]:
            return [images.thumbnail(path.parent / name, (256, 256)) for name in names]

        listed = json.loads(path.read_text(encoding="utf-8"))
        labelled, afters = (
            {look: load(names) for look, names in listed[key].items()}
            for key in ("labels", "afters")
        )
        return cls(labelled, load(listed["photos"]), afters)

    def cases(self, look: str) -> Iterator[tuple[Image.Image, Image.Image, Image.Image]]:
        """Each photo, with the next one as the before, and the look's afters in turn."""
        photos, afters = self.photos, self.afters[look]
        for k, photo in enumerate(photos):
            yield photos[(k + 1) % len(photos)], afters[k % len(afters)], photo


class Judge:
    """A logistic regression on DINOv2, which tells the looks apart."""

    def __init__(self, looks: LookSet) -> None:
        self.looks, self.network = looks, dino.Tokens()
        self.names = list(looks.labelled)
        features = [self.features(pictures) for pictures in looks.labelled.values()]
        x = torch.cat(features).double()
        y = torch.arange(len(features)).repeat_interleave(torch.tensor(list(map(len, features))))
        self.deviation, mean = torch.std_mean(x, 0, correction=0)
        regression = LogisticRegression(C=0.02, class_weight="balanced", max_iter=1000)
        weights = torch.from_numpy(regression.fit((x - mean) / self.deviation, y).coef_)
        # Of two classes, scikit-learn gives only the second's lead over the first.
        self.weights = F.pad(weights, (0, 0, len(features) - len(weights), 0))

    def features(self, pictures: Sequence[Image.Image]) -> Tensor:
        tokens = torch.cat([self.network(images.to_tensor(x)[None]) for x in pictures])
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    @cached_property
    def _reference_features(self) -> dict[str, Tensor]:
        """The mean features of the photos, under `DAY`, and of each look's after images."""
        groups = {**self.looks.afters, DAY: self.looks.photos}
        return {name: self.features(group).mean(0) for name, group in groups.items()}

    def compute_likeness(
        self, edits: Sequence[Image.Image], look: str, baselines: Sequence[str] = (DAY,)
    ) -> float:
        """Return 0 for the unedited photos, and 1 for the after images of `look`.

        The score follows the logit of `look` minus the mean logit of `baselines`.
        """
        baseline = self.weights[[self.names.index(name) for name in baselines]].mean(0)
        axis = (self.weights[self.names.index(look)] - baseline) / self.deviation
        start, end = self._reference_features[DAY], self._reference_features[look]
        change = self.features(edits).mean(0) - start
        return ((change * axis).sum() / ((end - start) * axis).sum()).item()

    def likeness(self, edit: Edit) -> dict[str, float]:
        return {
            look: self.compute_likeness(
                [edit(*case, look) for case in self.looks.cases(look)], look
            )
            for look in self.looks.afters
        }


def look_error(edit: Edit, looks: LookSet) -> tuple[float, float]:
    """The look error and the detail kept, with the teacher's regions as the segments."""
    probe = labels.named_probe(PROBE, REGIONS)
    teacher = labels.Labeller(labels.by_teacher(dino.DINO), probe, REGIONS)
    merged = torch.tensor([REGIONS.index(mask_name(name)) for name in REGIONS])
    axes = F.normalize(torch.randn(3, 64, generator=torch.Generator().manual_seed(0)), dim=0)

    def segments(image: Image.Image) -> Tensor:
        regions = teacher(images.to_tensor(image)[None]).regions
        return merged[resize(regions[None], image.size[::-1])[0].argmax(0)]

    def quantiles(colours: Tensor) -> Tensor:
        ordered = (colours[:: len(colours) // 4000 + 1] @ axes).sort(0).values
        return ordered[((torch.arange(50) + 0.5) / 50 * len(ordered)).long()]

    errors, details = [], []
    for look in looks.afters:
        for _, reference, photo in looks.cases(look):
            result = edit(photo, reference, photo, look)
            own, theirs, got, wanted = (
                segments(photo),
                segments(reference),
                lab(result),
                lab(reference),
            )
            shared = [(own == k, theirs == k) for k in own.unique()]
            shared = [both for both in shared if min(x.float().mean() for x in both) > 0.02]
            apart = [(quantiles(got[a]) - quantiles(wanted[b])).abs().mean() for a, b in shared]
            errors += [fmean(apart, [float(a.sum()) for a, _ in shared])] if shared else []
            details.append(torch.corrcoef(torch.stack([_detail(photo), _detail(result)]))[0, 1])
    return fmean(errors), fmean(details)


def _detail(image: Image.Image) -> Tensor:
    fine = lab(image) - lab(image.filter(ImageFilter.GaussianBlur(2)))
    return fine[image.height // 2 :, :, 0].flatten()
