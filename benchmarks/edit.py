"""Time and peak memory of one edit, pair included, beside color-matcher. Linux only.

    python -m benchmarks.edit PHOTO... --pair BEFORE AFTER [--megapixels 12 120]

Each method runs in a process of its own. "Decoded" starts from pictures already in memory, "files"
from their paths, and neither writes the result. Memory is the peak of the run from files, beyond
what the process held with its model loaded.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trgan import TrGAN, images

PEER_LIMIT = 25_000_000  # pixels; color-matcher needs over 4 GB beyond this


def trgan(model_name: str) -> Callable[..., Any]:
    model = TrGAN.from_pretrained(model_name)
    return lambda photo, before, after: model.edit(photo, model.direction(before, after))


def color_matcher(_: str) -> Callable[..., Any]:
    from color_matcher import ColorMatcher

    def match(photo: Any, _: Any, after: Any) -> np.ndarray:
        source, reference = (np.asarray(images.load(x)) for x in (photo, after))
        return ColorMatcher().transfer(source, reference, method="mkl").clip(0, 255).astype("uint8")

    return match


def memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def timed(edit: Callable[..., Any], pictures: list[Any]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    edit(*pictures)
    return time.perf_counter() - wall, time.process_time() - cpu


def measure(method: Callable[..., Any], model: str, paths: list[Path], repeats: int) -> list[float]:
    """Seconds decoded, CPU seconds decoded, seconds from files, and peak bytes."""
    edit = method(model)
    edit(*(Image.effect_noise((64, 64), spread) for spread in (20, 40, 60)))  # loads lazy code
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    held = memory("VmRSS")
    from_files = timed(edit, paths)[0]
    peak = memory("VmHWM") - held
    decoded = [images.load(path) for path in paths]
    times = np.min([timed(edit, decoded) for _ in range(repeats)], axis=0)
    return [*times, from_files, peak]


def scaled(photo: Path, megapixels: float, folder: str) -> Path:
    image, path = images.load(photo), Path(folder, f"{photo.stem}-{megapixels:g}.jpg")
    scale = (megapixels * 1e6 / (image.width * image.height)) ** 0.5
    images.save(image.resize((round(image.width * scale), round(image.height * scale))), path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--pair", nargs=2, type=Path, required=True, metavar=("BEFORE", "AFTER"))
    parser.add_argument("--megapixels", nargs="+", type=float, help="resize each photo to these")
    parser.add_argument("--model", default="landscape")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest is reported")
    args = parser.parse_args()

    print("| Photo | MP | Method | Decoded, s | Decoded, CPU s | Files, s | Bytes a pixel |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        resized = [scaled(p, size, folder) for p in args.photos for size in args.megapixels or ()]
        for photo in resized or args.photos:
            pixels = int(np.prod(images.load(photo).size))
            for method in (trgan, color_matcher) if pixels <= PEER_LIMIT else (trgan,):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    job = method, args.model, [photo, *args.pair], args.repeats
                    *seconds, peak = pool.submit(measure, *job).result()
                cells = [photo.name, f"{pixels / 1e6:.0f}", method.__name__.replace("_", "-")]
                cells += [*(f"{s:.2f}" for s in seconds), f"{peak / pixels:.1f}"]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
