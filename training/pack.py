"""Pack a run for a GPU machine that has no network and takes only a small upload.

docs/training.md has the commands, what goes into the bundle, and what that machine must have.
"""

import argparse
import io
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import packing
from huggingface_hub import snapshot_download
from PIL import Image
from safetensors.torch import load_file

from trgan import TrGAN
from trgan.training.config import loading
from trgan.training.data.pictures import Pictures
from trgan.training.engine import lineage
from trgan.training.metrics import sheets

ROOT = Path(__file__).resolve().parents[1]
LIBRARIES = (  # those that images for machine learning tend to lack
    *("diffusers", "importlib_metadata", "pydantic", "pydantic_core"),
    *("annotated_types", "typing_extensions", "typing_inspection"),
)
PLATFORM = "manylinux_2_17_x86_64"
TEACHERS = {"facebook/dinov2-small": 0.2, "timm/efficientnet_lite0.ra_in1k": 0.05}  # and rounding
MODEL_ROUNDING = 0.06
FRAMES, FRAME_QUALITY = 12, 25  # of each camera. They are only measured, and never imitated.

RUN = """#!/bin/sh
# Usage: sh run.sh RESULTS [flags of trgan train]
set -eu
bundle=$(cd "$(dirname "$0")" && pwd) results=$1 work=${WORK:-$(mktemp -d)}
shift
mkdir -p "$work"  # with the same WORK again, a run resumes with its critic
for archive in "$bundle"/*.tar*; do tar -xf "$archive" -C "$work"; done
export PYTHONPATH="$work:$work/site${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
export HF_HUB_CACHE="$work/hub" HF_HUB_OFFLINE=1 ACCELERATE_MIXED_PRECISION=${PRECISION:-bf16}
python3 "$work/training/packing.py" restore "$work"
trap 'python3 "$work/training/packing.py" collect "$work/run" "$results"' EXIT
python3 "$work/training/train.py" --init "$work/init" --output "$work/run" \\
    --config CONFIG --data "$work/photos" --sequences "$work/cameras" "$@"
"""


def pack_libraries(archive: Path, python: str) -> None:
    with tempfile.TemporaryDirectory() as site, tarfile.open(archive, "w:xz") as tar:
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        pinned = [f"{name}=={version(name)}" for name in LIBRARIES]
        there = "--python-version", python, "--platform", PLATFORM
        subprocess.run([*install, "--target", site, *there, *pinned], check=True)
        tar.add(site, "site")


def pack_code(archive: Path) -> None:
    with tarfile.open(archive, "w:xz") as tar:
        for file in *ROOT.glob("tr*/**/*.py"), *ROOT.glob("hub_configs/**/*.*"):
            tar.add(file, file.relative_to(ROOT))


def pack_weights(archive: Path, model: TrGAN) -> None:
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive, "w") as tar:
        model.directions, model.sheet = {}, None
        model.save_pretrained(Path(folder, "init"))
        rounding = {Path(folder, "init"): MODEL_ROUNDING}
        for name, step in TEACHERS.items():
            source = Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors"]))
            cache = Path(folder, "hub", source.parents[1].name)
            shutil.copytree(source.parents[1] / "refs", cache / "refs")
            rounding[shutil.copytree(source, cache / "snapshots" / source.name)] = step
        for place, step in rounding.items():
            packing.shrink(next(place.glob("*.safetensors")), step)
        tar.add(folder, ".")


def pack_cameras(archive: Path, cameras: Path, rng: random.Random) -> None:
    with tarfile.open(archive, "w:gz") as tar:
        for camera in sorted(filter(Path.is_dir, cameras.iterdir())):
            frames = sorted(camera.iterdir())
            for frame in rng.sample(frames, min(FRAMES, len(frames))):
                Image.open(frame).save(small := io.BytesIO(), "WEBP", quality=FRAME_QUALITY)
                entry = tarfile.TarInfo(f"cameras/{camera.name}/{frame.stem}.webp")
                entry.size = small.tell()
                tar.addfile(entry, io.BytesIO(small.getvalue()))


def pack_photos(archive: Path, photos: Iterable[Path], room: float) -> int:
    """As many as fit, untouched: a generator would learn the blur of a second compression."""
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        for photo in photos:
            if archive.stat().st_size + photo.stat().st_size > room - 200_000:  # for the buffers
                break
            tar.add(photo, f"photos/{photo.name}")
        return len(tar.getmembers())


def learnt_from(photos: list[Path]) -> list[Path]:
    """Those that a run would hold out need not travel."""
    names = [photo.name for photo in photos]
    train, _ = Pictures(np.empty(0), names, list(range(len(names))), []).split()
    return [photos[index] for index in train.stills]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--init", required=True, metavar="MODEL", help="the model whose generator is to learn")
    add("--config", default="landscape-more", choices=loading.built_in(), metavar="NAME")
    add("--output", required=True, type=Path, metavar="DIR")
    add("--data", type=Path, metavar="DIR", help="a folder of small photos")
    add("--sequences", type=Path, metavar="DIR", help="a folder for each fixed camera")
    add("--mib", type=float, default=62, help="the size of the bundle (%(default)s)")
    add("--python", default="3.12", help="its version on that machine (%(default)s)")
    add("--seed", type=int, default=0, help="picks the photos and frames that fit")
    add("--merge", type=Path, metavar="RESULTS", help="put a run's results into the model")
    args = parser.parse_args()
    if not (args.merge or (args.data and args.sequences)):
        parser.error("give --data and --sequences, or --merge")

    model, folder = TrGAN.from_pretrained(args.init), args.output
    model = lineage.with_generator(model, loading.load(args.config).architecture())
    if args.merge:
        model.load_state_dict(model.state_dict() | load_file(args.merge / packing.RESULT))
        model.card = replace(model.card, recipe="", scores={}, scores_note="")  # of other weights
        model.sheet = sheets.scenes(model)
        model.save_pretrained(folder)
        return
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(args.seed)
    (folder / "run.sh").write_text(RUN.replace("CONFIG", args.config))
    if not (folder / "libraries.tar.xz").exists():  # it takes the longest, and seldom changes
        pack_libraries(folder / "libraries.tar.xz", args.python)
    pack_code(folder / "code.tar.xz")
    pack_weights(folder / "weights.tar", model)
    pack_cameras(folder / "cameras.tar.gz", args.sequences, rng)
    archive, photos = folder / "photos.tar.gz", learnt_from(sorted(args.data.iterdir()))
    used = sum(file.stat().st_size for file in folder.iterdir() if file != archive)
    count = pack_photos(archive, rng.sample(photos, len(photos)), args.mib * 2**20 - used)
    print(f"Packed {folder}, with {count:,} of {len(photos):,} photos.")


if __name__ == "__main__":
    main()
