"""The trainer's command line. It imports nothing heavy, so `--help` is quick."""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypedDict


class _Several(TypedDict):
    nargs: str
    action: str
    default: list[str]


def _positive(kind: type) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
        return kind(text)

    return number


def parse(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="accelerate launch training/train.py",
        description="Train a TrGAN. The same command again resumes. See docs/training.md.",
    )
    declare(parser)
    return parser.parse_args(argv)


def declare(parser: argparse.ArgumentParser) -> None:
    several = _Several(nargs="+", action="extend", default=[])

    add = parser.add_argument_group("what to train").add_argument
    add(
        "--config",
        metavar="NAME_OR_FILE",
        help="a built-in config or a TOML file (default: tiny, or finetune with --init)",
    )
    add("--init", metavar="MODEL", help="start from a bundled model, a folder or org/name")
    add("--stages", metavar="NAME_OR_NUMBER", help="run only these stages", **several)
    add(
        "--set",
        metavar="KEY=VALUE",
        help="change the config: lr=0.001 in every stage, edits.lr or 2.lr in some, or seed=1",
        **several,
    )

    add = parser.add_argument_group("data: folders, zip files, videos or hf:org/name").add_argument
    add("--data", metavar="PATH", help="loose photos, however nested", **several)
    add("--sequences", metavar="PATH", help="fixed cameras: a folder or a video each", **several)
    add("--styles", metavar="PATH", help="paintings, for gatys, johnson and cin", **several)
    add("--people", type=Path, metavar="DIR", help="photos/ and masks/ of people, for segmentation")
    add("--annotations", type=Path, metavar="DIR", help="region masks and state scores")

    add = parser.add_argument_group("when to stop").add_argument
    add("--steps", type=_positive(int), metavar="N", help="in all (default: the config's schedule)")
    add("--minutes", type=_positive(float), default=math.inf, metavar="M", help="this time")

    add = parser.add_argument_group("results").add_argument
    add("--output", type=Path, metavar="DIR", help="the run and its model (default: runs/CONFIG)")
    add(
        "--save-minutes",
        type=_positive(float),
        default=5.0,
        metavar="M",
        help="the longest time between checkpoints (default: 5)",
    )
    add("--push-to-hub", metavar="ORG/NAME", help="upload the model at the end, privately if new")
    add(
        "--public",
        action="store_true",
        help="make a new repository public, and allow personal content in a public one",
    )
    add("--report-to", metavar="TRACKER", help="tensorboard, wandb, trackio ...", **several)

    add = parser.add_argument_group("speed and memory").add_argument
    add(
        "--accumulate",
        type=_positive(int),
        default=1,
        metavar="N",
        help="take each batch in N parts, for less memory",
    )
    add("--compile", nargs="?", const="inductor", metavar="BACKEND", help="use torch.compile")
    add("--cuda-graph", action="store_true", help="replay the steps of `projected`, on one GPU")
