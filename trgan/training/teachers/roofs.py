"""Fit the linear probe that tells roofs from the rest of a building. No public mask has roofs.

Usage: python -m trgan.training.teachers.roofs ANNOTATIONS OUTPUT.safetensors
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from trgan.networks.state.backbone import GRID_SIZE, VisionTransformer
from trgan.networks.state.names import PARSER_CLASSES
from trgan.training.data.annotations import load_annotations
from trgan.training.teachers.backbone import TokenCache, load_dinov2
from trgan.training.teachers.dino import DINO

# Model-labelled: the index of one patch of a roof in each of these photos.
ROOF_PATCHES = {
    "atlantis-14499008145": 148,
    "atlantis-49103372823": 165,
    "atlantis-10043275413": 202,
    "atlantis-13630602954": 139,
    "atlantis-33412889632": 245,
    "atlantis-37845724115": 132,
}
ROOF_FRACTION, AMBIGUOUS_FRACTION = 0.05, 0.08  # of all building patches
MIN_BUILDING_FRACTION = 0.85  # of a patch
REFINEMENT_STEPS = 3


def fit_roof_probe(features: Tensor, exemplars: Tensor) -> Tensor:
    """Return a weight per column of `features` (patches, width), and then a bias.

    The patches nearest to the `exemplars` are the positives, and the next nearest are ignored.
    """
    counts = [round(len(features) * x) for x in (ROOF_FRACTION, AMBIGUOUS_FRACTION)]
    for _ in range(REFINEMENT_STEPS):
        order = (F.normalize(features) @ F.normalize(exemplars).mean(0)).argsort(descending=True)
        exemplars = features[order[: counts[0]]]
    samples = torch.cat([exemplars, features[order[sum(counts) :]]])
    regression = LogisticRegression(C=0.002, class_weight={False: 1, True: 4}, max_iter=300)
    regression.fit(samples.numpy(), (torch.arange(len(samples)) < counts[0]).numpy())
    return torch.tensor([*regression.coef_[0], *regression.intercept_], dtype=torch.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("annotations", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    annotations = load_annotations(arguments.annotations, 256, torch.device("cpu"))
    load_dinov2(backbone := VisionTransformer(384, 12), DINO)
    cache, photos = TokenCache(backbone), annotations.photos
    may_be_roof = annotations.allowed_classes[:, PARSER_CLASSES.index("roofs")].float()
    features, exemplars = [], []
    for index in photos.stills:
        name = Path(photos.names[index]).stem
        areas = F.adaptive_avg_pool2d(may_be_roof[annotations.masks[None, index].long()], GRID_SIZE)
        is_building = areas.flatten() > MIN_BUILDING_FRACTION
        if name.startswith("atlantis") and is_building.any():
            patches = cache.load_tokens(photos, [index])[0, 1:].float().chunk(2, 1)[1]
            features.append(patches[is_building])
            exemplars += [patches[ROOF_PATCHES[name]]] if name in ROOF_PATCHES else []
    probe = fit_roof_probe(torch.cat(features), torch.stack(exemplars))
    save_file({"roofs": probe}, arguments.output)


if __name__ == "__main__":
    main()
