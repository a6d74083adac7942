"""Render rooms with a known light position, and measure whether a model can move the light.

python -m benchmarks.lamps render rooms/
accelerate launch training/train.py --config light --sequences rooms/ --output runs/light
python -m benchmarks.lamps check runs/light [--pair RIGHT LEFT] [--sheet light.jpg]
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image

from trgan import Direction, TrGAN, images
from trgan.training.metrics import sheets

ROOM_COUNT, FRAME_COUNT, RESOLUTION, SEED_COUNT = 6, 40, 128, 200


def render_room(seed: int, light_x: float, light_y: float) -> Image.Image:
    """Ray-trace a wall, a floor and three spheres. `light_x` and `light_y` are in [-1, 1]."""
    rng = torch.Generator().manual_seed(seed)
    albedos = 0.35 + 0.65 * torch.rand(5, 3, generator=rng)  # wall, floor, three spheres
    radii = 0.2 + 0.2 * torch.rand(3, generator=rng)
    jitter = torch.rand(2, 3, generator=rng) - 0.5
    centers = torch.stack(
        [torch.tensor([-0.7, 0, 0.7]) + 0.3 * jitter[0], radii - 0.8, 2.3 + 0.6 * jitter[1]], 1
    )
    light_position = torch.tensor([1.1 * light_x, 0.35 + 0.4 * light_y, 1.75])

    def intersect_spheres(origins, rays):
        offsets = centers - origins[:, None]
        projection = (offsets * rays[:, None]).sum(2)
        discriminant = projection.square() - offsets.square().sum(2) + radii.square()
        distance = projection - discriminant.clamp(min=0).sqrt()
        return distance.where((discriminant > 0) & (distance > 1e-3), torch.inf)

    y, x = torch.meshgrid(*[torch.linspace(-0.5, 0.5, RESOLUTION)] * 2, indexing="ij")
    rays = F.normalize(torch.stack([x, -y, torch.ones_like(x)], -1).flatten(0, 1))
    plane_distances = torch.stack([3 / rays[:, 2], -0.8 / rays[:, 1].clamp(max=-1e-6)], 1)
    distance, object_ids = torch.cat([plane_distances, intersect_spheres(0 * rays, rays)], 1).min(1)
    points = distance[:, None] * rays
    plane_normals = torch.tensor([[0.0, 0, -1], [0, 1, 0]])[object_ids.clamp(max=1)]
    sphere_normals = F.normalize(points - centers[(object_ids - 2).clamp(min=0)])
    normals = plane_normals.where(object_ids[:, None] < 2, sphere_normals)
    light_distance = (light_position - points).norm(dim=1)
    light_direction = F.normalize(light_position - points)
    is_unoccluded = intersect_spheres(points, light_direction).amin(1) > light_distance
    cosine = (normals * light_direction).sum(1).clamp(min=0)
    irradiance = 0.015 + 2.2 * is_unoccluded * cosine / light_distance**4
    radiance = albedos[object_ids] * irradiance[:, None]
    return images.to_image(radiance.T.view(3, RESOLUTION, RESOLUTION) ** 0.6)


def compute_brightness_centroid(image: Image.Image | str) -> float:
    """Return the horizontal centroid of brightness, from -1 (left edge) to 1 (right edge)."""
    column_means = images.to_tensor(images.thumbnail(image, (32, 32))).mean((0, 1))
    return (column_means @ torch.linspace(-1, 1, 32) / column_means.sum()).item()


def evaluate_relighting(model: TrGAN, pairs: dict, grid_path: Path | None) -> None:
    rows, seeds = [], range(SEED_COUNT)
    centroids = [compute_brightness_centroid(model.generate(seed)) for seed in seeds]
    for name, (right, left) in pairs.items():
        direction = model.direction(right, left)
        pair_shift = compute_brightness_centroid(left) - compute_brightness_centroid(right)
        shifts = torch.tensor(
            [
                compute_brightness_centroid(model.generate(seed, direction)) - centroids[seed]
                for seed in seeds
            ]
        )
        print(
            f"{name}: centroid shift {pair_shift:+.2f} in the pair and {shifts.mean():+.2f} in "
            f"samples; negative in {(shifts < 0).float().mean():.0%} of samples"
        )
        right_lit_seeds = [seed for seed in seeds if centroids[seed] > 0.08]
        for seed in right_lit_seeds[:4]:
            rows.append(
                [right, left, *(model.generate(seed, direction, step / 4) for step in range(5))]
            )

    # Figure 9: for each layer, the unit code with the largest peak brightness gain, and its map.
    best_directions, best_gain_maps = [], []
    for layer in range(model.generator.size.bit_length() - 2)[: len(model.layer_names)]:
        unit_codes = torch.eye(model.prior(1).numel()).view(-1, *model.prior(1).shape[1:])
        unit_codes = unit_codes[unit_codes[:, layer].any(1)]
        candidates = [model.direction_from_codes(codes) for codes in [*unit_codes, *-unit_codes]]
        gain_maps = torch.stack([_compute_gain_map(model, direction) for direction in candidates])
        best_index = int(gain_maps.flatten(1).amax(1).argmax())
        gain_map = gain_maps[best_index]
        best_directions.append(candidates[best_index])
        best_gain_maps.append(gain_map.flatten())
        row, column = divmod(int(gain_map.argmax()), 8)
        print(f"Layer {layer}: peak gain {gain_map.max():.2f}, at row {row}, column {column} of 8")
    correlations = torch.corrcoef(torch.stack(best_gain_maps)).abs().triu(1)
    print(f"Mean |correlation| between gain maps: {correlations[correlations > 0].mean():.2f}")
    for seed in 0, 1:
        rows.append(
            [
                model.generate(seed),
                *(model.generate(seed, direction) for direction in best_directions),
            ]
        )
    if grid_path:
        sheets.tiles(rows).save(grid_path)


def _compute_gain_map(model: TrGAN, direction: Direction) -> torch.Tensor:
    """Return the brightness (8, 8) that `direction` adds, averaged over 16 samples."""
    samples = [
        [model.generate(seed, direction, strength) for seed in range(16)] for strength in (0, 1)
    ]
    original, edited = (torch.stack([images.to_tensor(x) for x in row]) for row in samples)
    return F.adaptive_avg_pool2d(edited - original, 8).mean((0, 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=["render", "check"])
    parser.add_argument("path", help="the output directory for render, or the model for check")
    parser.add_argument("--pair", nargs=2, help="real images, lit from the right and from the left")
    parser.add_argument("--sheet", type=Path)
    options = parser.parse_args()
    if options.action == "render":
        rng = torch.Generator().manual_seed(0)
        light_positions = 2 * torch.rand(ROOM_COUNT, FRAME_COUNT, 2, generator=rng) - 1
        for room_index, positions in enumerate(light_positions.tolist()):
            (directory := Path(options.path, f"room{room_index}")).mkdir(parents=True)
            for x, y in positions:
                render_room(room_index, x, y).save(directory / f"{x:+.3f} {y:+.3f}.png")
    else:
        pairs = {"Unseen room": (render_room(ROOM_COUNT, 0.8, 0), render_room(ROOM_COUNT, -0.8, 0))}
        if options.pair:
            pairs["Real pair"] = options.pair
        evaluate_relighting(TrGAN.from_pretrained(options.path), pairs, options.sheet)
