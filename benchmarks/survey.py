"""Train each baseline for the same CPU time, and print its validation metrics as a table row.

    python -m benchmarks.survey DATA runs/survey [METHOD ...]

DATA contains `timelapse/`, `facades/` and `landscapes/`, each with `train/` and `test/`, and
`paintings/`. Training uses one core and fp32. Repeating the command resumes it.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from trgan import baselines
from trgan.training import recipes
from trgan.training.arguments import parse
from trgan.training.data import pictures
from trgan.training.engine import checkpoint
from trgan.training.engine.loop import seed
from trgan.training.engine.run import Interrupted, Run
from trgan.training.recipes.baselines.clips import compute_clip_metrics, sample_validation_clips
from trgan.training.recipes.baselines.pix2pix import Pix2PixConfig
from trgan.training.start import train


class BenchmarkSpec(NamedTuple):
    dataset: str
    needs_styles: bool = False
    overrides: tuple[str, ...] = ()  # values of --set


METHODS = {
    "munit": BenchmarkSpec("timelapse"),
    "stargan": BenchmarkSpec("looks"),
    "ghiasi": BenchmarkSpec("landscapes", needs_styles=True),
    "vid2vid": BenchmarkSpec("facades"),
    # The per-frame baseline for vid2vid, with the same resolution and learning rate.
    "pix2pix": BenchmarkSpec(
        "facades",
        overrides=("picture_size=80", "translator.size=64", "lr=0.0005", "lr_decay_every=1000000"),
    ),
    "texturegan": BenchmarkSpec("facades"),
    "augcgan": BenchmarkSpec("timelapse"),
    "din": BenchmarkSpec("landscapes", needs_styles=True),
    "stylebank": BenchmarkSpec("landscapes", needs_styles=True),
    **dict.fromkeys(["unit", "discogan", "dualgan", "dagan"], BenchmarkSpec("timelapse")),
}


def copy_images_by_label(dataset_directory: Path, output_directory: Path) -> Path:
    """Copy images into one subdirectory per label of `looks.json`, as StarGAN's domains."""
    paths_by_label = json.loads((dataset_directory / "looks.json").read_text())["labels"]
    for label, paths in paths_by_label.items():
        (output_directory / label).mkdir(parents=True, exist_ok=True)
        for path in paths:
            if not (destination := output_directory / label / Path(path).name).exists():
                shutil.copy(dataset_directory / path, destination)
    return output_directory


def train_with_timeout(flags: list[str], cpu_seconds: float) -> None:
    """Train until a timer raises SIGINT after `cpu_seconds`. The trainer saves on SIGINT."""
    signal.signal(signal.SIGPROF, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        train(parse([*flags, "--steps", str(10**9)]))
    except Interrupted:
        if signal.getitimer(signal.ITIMER_PROF)[0]:  # the timer has not expired: a user interrupt
            raise
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@torch.no_grad()
def evaluate_run(
    run: Run, run_directory: Path, test_directory: Path | None
) -> dict[str, dict[str, float]]:
    """Return the metrics of the trained and an untrained model, on the same random samples."""
    stage, data, trained = run.config.stages[0], run.data, baselines.load(run_directory)
    if test_directory:
        test_dataset = pictures.load(
            [str(test_directory)], [], run.config.picture_size, stage.across
        )
        data = data._replace(held_out=replace(test_dataset, device=data.train.device))
    assert data.held_out is not data.train, "the dataset is too small for a validation split"
    seed(run.config.seed)
    untrained = type(trained)(**{key: trained.config[key] for key in trained._arguments()}).eval()
    recipe, metrics = recipes.available()[stage.recipe](trained, stage, data), {}
    for name, model in {"untrained": untrained, "trained": trained}.items():
        seed("scores")
        metrics[name] = recipe.score(model)
        if isinstance(stage, Pix2PixConfig):  # evaluated per frame, on the clips of vid2vid
            seed("scores")
            clips = sample_validation_clips(
                data.held_out, stage.input_half, model.config["size"], 40
            )
            predicted = torch.stack([model.translate(x) for x in clips["source"].unbind(1)], 1)
            metrics[name] = compute_clip_metrics(predicted, clips)
        recipe.sheet(model).save(run_directory / f"{name}.png")
    return metrics


def run_benchmark(
    name: str, data_directory: Path, output_directory: Path, minutes: float, tuning: bool
) -> str:
    """Train `name` for the remainder of `minutes`, and return its Markdown table row.

    The elapsed CPU time and the metrics are cached in the run's `survey.json`.
    """
    spec, run_directory = METHODS[name], output_directory / name
    record_path = run_directory / "survey.json"
    record = json.loads(record_path.read_text()) if record_path.exists() else {"seconds": 0.0}
    if record.get("minutes", 0) < minutes or record["tuning"] != tuning:
        record = {"seconds": record["seconds"]}  # invalidates the cached metrics
        train_directory = data_directory / spec.dataset / "train"
        test_directory = None if tuning else data_directory / spec.dataset / "test"
        if spec.dataset == "looks":
            train_directory = copy_images_by_label(
                data_directory / "landscapes", output_directory / "looks"
            )
            test_directory = None  # test/ has no labels, so the validation split is used
        flags = ["--config", name, "--data", str(train_directory), "--output", str(run_directory)]
        flags += ["--styles", str(data_directory / "paintings")] * spec.needs_styles
        flags += [argument for override in spec.overrides for argument in ("--set", override)]
        run = train(parse([*flags, "--steps", "1"]))  # untimed warm-up: decoding and downloads
        start_time, remaining_seconds = time.process_time(), 60 * minutes - record["seconds"]
        try:
            if remaining_seconds > 0:
                train_with_timeout(flags, remaining_seconds)
        finally:
            record["seconds"] += time.process_time() - start_time
            record_path.write_text(json.dumps(record))
        step_count = checkpoint.read_progress(run_directory / "checkpoint.safetensors").step
        record |= {"minutes": minutes, "steps": step_count, "tuning": tuning}
        record |= evaluate_run(run, run_directory, test_directory)
        record_path.write_text(json.dumps(record))
    metrics = [
        f"{key} {value:.3g} ({record['untrained'][key]:.3g})"
        for key, value in record["trained"].items()
    ]
    duration = f"{record['seconds'] / 60:.1f} min, {record['steps']:,} steps"
    return f"| `{name}` | {duration} | {'; '.join(metrics)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("methods", nargs="*", help=f"(default: {' '.join(METHODS)})")
    parser.add_argument(
        "--minutes", type=float, default=8.0, help="CPU time per method (default: 8)"
    )
    parser.add_argument(
        "--tuning", action="store_true", help="evaluate on the validation split instead of test/"
    )
    options = parser.parse_args()
    if unknown_methods := [name for name in options.methods if name not in METHODS]:
        parser.error(f"{unknown_methods[0]} is not one of {', '.join(METHODS)}")
    os.environ.update(ACCELERATE_USE_CPU="true", ACCELERATE_MIXED_PRECISION="no")
    torch.set_num_threads(1)
    print("| Config | Run | Score (untrained) |\n|---|---|---|")
    for name in options.methods or METHODS:
        with contextlib.redirect_stdout(sys.stderr):
            row = run_benchmark(
                name,
                options.data_directory,
                options.output_directory,
                options.minutes,
                options.tuning,
            )
        print(row, flush=True)


if __name__ == "__main__":
    main()
