"""Measure shape transfer from pairs of unrelated buildings to generated ones (figures 10 and 15).

python -m benchmarks.shapes runs/church-64 churches/test [--sheet shapes.jpg]
"""

import argparse
from pathlib import Path

import torch
from PIL import Image

from trgan import TrGAN, images
from trgan.training.data import pictures
from trgan.training.metrics import sheets

MAX_PAIR_COUNT = 100


def compute_silhouette_features(image: Image.Image) -> torch.Tensor:
    """Return the non-sky area fraction of the full image, its outer columns and its center columns.

    The sky mask uses no network: it selects blue or bright pixels with a small gradient.
    """
    pixels = images.to_tensor(images.thumbnail(image, (32, 32)))
    red, _, blue = pixels
    gradient_magnitude = sum(gradient.abs() for gradient in torch.gradient(pixels.mean(0)))
    has_sky_color = (blue - red > 0.08) | ((pixels.amin(0) > 0.55) & (blue >= red))
    foreground = 1 - has_sky_color * (gradient_magnitude < 0.08).float()
    outer_columns = [*range(8), *range(24, 32)]
    return torch.stack(
        [foreground.mean(), foreground[:, outer_columns].mean(), foreground[:, 8:24].mean()]
    )


def compute_silhouette_change(before: Image.Image, after: Image.Image) -> torch.Tensor:
    return compute_silhouette_features(after) - compute_silhouette_features(before)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("data_directory")
    parser.add_argument("--sheet", type=Path)
    options = parser.parse_args()
    model = TrGAN.from_pretrained(options.model)
    dataset = pictures.load([options.data_directory], [], 128)
    offset = len(dataset.stills) // 2
    pairs = [
        (dataset.image(index), dataset.image(offset + index))
        for index in range(min(MAX_PAIR_COUNT, offset))
    ]
    directions = [model.direction(*pair) for pair in pairs]
    target_changes = torch.stack([compute_silhouette_change(*pair) for pair in pairs])
    # The silhouette features also depend on color, so the other layers serve as a control.
    layer_subsets = {
        "only the cover layer": [0],
        "all other layers": model.layer_names[1:],
        "all layers": model.layer_names,
    }
    for name, layers in layer_subsets.items():
        actual_changes = torch.stack(
            [
                compute_silhouette_change(
                    model.generate(seed), model.generate(seed, direction.only(layers))
                )
                for seed, direction in enumerate(directions)
            ]
        )
        changes = torch.stack([target_changes.flatten(), actual_changes.flatten()])
        print(f"Silhouette change correlation with {name}: {torch.corrcoef(changes)[0, 1]:.2f}")
    if options.sheet:
        top_indices = target_changes[:, 0].abs().argsort(descending=True)[:8].tolist()
        rows = [
            [
                *pairs[index],
                *(model.generate(index, directions[index], step / 4) for step in range(5)),
            ]
            for index in top_indices
        ]
        sheets.tiles(rows).save(options.sheet)
