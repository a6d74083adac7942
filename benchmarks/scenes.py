"""Stage 5 of `landscape`, scenes at 64 px, beside release 0.1.0's: images a second, and FID.

git worktree add ../release f2c99cb
OMP_NUM_THREADS=1 python benchmarks/scenes.py ../release PHOTOS CAMERAS runs/scenes

Both start from one generator, which the release trains briefly, and use the release's learner. The
same command resumes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

sys.path.insert(0, str(ROOT := Path(__file__).resolve().parents[1]))

import torch
from safetensors.torch import load_file, save_file

from trgan import TrGAN, images
from trgan.training.metrics import features

START = {3: 16_000, 4: 12_000}  # the images of each stage before the one that is compared
SCORED = 1000


def untrained(release: Path, folder: Path) -> Path:
    """The release's model in its own format, with a generator and an inverter that know nothing."""
    if not folder.exists():
        shutil.copytree(release / "trgan/pretrained/landscape", folder)
        torch.manual_seed(0)
        config = TrGAN.from_pretrained(folder).config
        new = TrGAN(**{k: v for k, v in config.items() if not k.startswith("_")}).state_dict()
        weights = load_file(file := next(folder.glob("diffusion*.safetensors")))
        new = {k: x for k, x in new.items() if k.startswith(("generator", "inverter"))}
        save_file({k: x.contiguous().clone() for k, x in (weights | new).items()}, file)
    return folder


def train(checkout: Path, number: int, count: int, run: Path, *flags: str | Path) -> Path:
    """One stage of that checkout's `landscape`, by its own trainer."""
    stages = tomllib.loads((checkout / "hub_configs/landscape.toml").read_text())["stages"]
    stage = stages[number - 1] | {"images": count, "cooldown": 0.3}
    stage |= dict.fromkeys(stage.keys() & {"score_every", "eval_every"}, count)
    lines = [f"{key} = {json.dumps(value)}" for key, value in stage.items()]
    (config := run.with_suffix(".toml")).write_text("\n".join(["[[stages]]", *lines]))
    trainer = sys.executable, checkout / "training/train.py", "--config", config, "--output", run
    subprocess.run([*trainer, *flags], check=True, env=os.environ | {"PYTHONPATH": str(checkout)})
    return run


@torch.no_grad()
def fid(run: Path, photos: Path) -> float:
    model, drawn = TrGAN.from_pretrained(run), []
    for scene in map(model.scene, range(SCORED)):
        rng = torch.Generator().manual_seed(scene.noise)
        picture = model.generator(scene.z[None], scene.t[None], rng, size=64)[0]
        drawn.append(images.to_image(picture.clamp(0, 1)))
    real = [images.load(file) for file in sorted(photos.iterdir())[:SCORED]]
    return features.distance("Inception", real, drawn, 64)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "release", "photos", "cameras", "output":
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--images", type=int, default=8000)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    start = untrained(args.release, args.output / "untrained")
    data = "--data", args.photos, "--sequences", args.cameras
    for number, count in START.items():
        run = args.output / f"stage-{number}"
        start = train(args.release, number, count, run, "--init", start, *data)
    for name, checkout in ("release", args.release), ("today", ROOT):
        run = train(checkout, 5, args.images, args.output / name, "--init", start, *data)
        seconds = json.loads((run / "log.jsonl").read_text().splitlines()[-1])["seconds"]
        speed = args.images / seconds
        print(f"{name}: {speed:.1f} images a second, FID {fid(run, args.photos):.1f}")
