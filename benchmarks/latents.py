"""Table I of the paper: directions in the transformation space against latent space arithmetic.

python -m benchmarks.latents runs/paper runs/paper-without-t --sequences timelapse/test \\
    --data landscapes/train timelapse/train [--sheet figure5.jpg]
"""

import argparse
import random
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PIL import Image

from trgan import TrGAN
from trgan.training.data import pictures
from trgan.training.metrics import features, scores, sheets

PAIR_COUNT, SEEDS_PER_PAIR, STEP_COUNT = 10, 10, 5
Sampler = Callable[[int, float], Image.Image]  # (seed, strength) -> generated image


def build_code_sampler(model: TrGAN, before: Image.Image, after: Image.Image) -> Sampler:
    direction = model.direction(before, after)
    return lambda seed, strength: model.generate(seed, direction, strength)


def build_inversion_sampler(model: TrGAN, before: Image.Image, after: Image.Image) -> Sampler:
    z_offset = model.invert(after).z - model.invert(before).z

    def generate_image(seed: int, strength: float) -> Image.Image:
        latents = model.scene(seed)
        return model.generate(replace(latents, z=latents.z + strength * z_offset))

    return generate_image


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("with_t")
    parser.add_argument("without_t")
    parser.add_argument("--sequences", nargs="+", required=True, help="source of the example pairs")
    parser.add_argument("--data", nargs="+", required=True, help="the models' training data")
    parser.add_argument("--sheet", type=Path)
    options = parser.parse_args()
    all_pairs = scores.frame_pairs(pictures.load([], options.sequences, 256))
    with_t, without_t = map(TrGAN.from_pretrained, (options.with_t, options.without_t))
    if (resolution := with_t.generator.size) != without_t.generator.size:
        parser.error(f"the models' resolutions differ: {resolution} and {without_t.generator.size}")
    dataset = pictures.load(options.data, [], 256)
    sample_count = PAIR_COUNT * SEEDS_PER_PAIR * STEP_COUNT
    if len(all_pairs) < PAIR_COUNT or len(dataset.stills) < 2 * sample_count:
        parser.error(
            f"--sequences requires {PAIR_COUNT} frames, and --data {2 * sample_count} images"
        )
    pairs = all_pairs[:: len(all_pairs) // PAIR_COUNT][:PAIR_COUNT]
    indices = random.Random(0).sample(dataset.stills, 2 * sample_count)
    real_images = [dataset.image(index) for index in indices[:sample_count]]
    control_images = [dataset.image(index) for index in indices[sample_count:]]
    strengths = [step / STEP_COUNT for step in range(STEP_COUNT + 1)]

    rows_by_model = []
    for model, build_sampler in (with_t, build_code_sampler), (without_t, build_inversion_sampler):
        start_time = time.process_time()
        samplers = [build_sampler(model, pair.before, pair.after) for pair in pairs]
        seconds_per_pair = (time.process_time() - start_time) / PAIR_COUNT
        interpolations = [
            (pair, [sampler(SEEDS_PER_PAIR * index + offset, strength) for strength in strengths])
            for index, (pair, sampler) in enumerate(zip(pairs, samplers, strict=True))
            for offset in range(SEEDS_PER_PAIR)
        ]
        fake_images = [image for _, frames in interpolations for image in frames[1:]]
        fid = features.distance("Inception", real_images, fake_images, resolution)
        metrics = scores.scene_scores(
            [pair for pair, _ in interpolations],
            [(frames[0], frames[-1]) for _, frames in interpolations],
        )
        print(
            f"{model.name} at {resolution} px: FID {fid:.1f}, "
            f"carry {metrics['carry']:.2f}, scene kept {metrics['scene kept']:.2f}, "
            f"{seconds_per_pair:.3f} CPU seconds per pair"
        )
        displayed = interpolations[:: 2 * SEEDS_PER_PAIR]
        rows_by_model.append([[pair.before, pair.after, *frames] for pair, frames in displayed])
    control_fid = features.distance("Inception", real_images, control_images, resolution)
    print(f"{sample_count} other real images: FID {control_fid:.1f}")
    if options.sheet:
        interleaved_rows = [row for rows in zip(*rows_by_model, strict=True) for row in rows]
        sheets.tiles(interleaved_rows, 96).save(options.sheet)
