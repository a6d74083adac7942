"""The argument parser of the `trgan` command, with its help text."""

import re
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path

from trgan.training import arguments as training

# A path, because the name is ambiguous if the working directory contains `landscape`.
DEFAULT_MODEL = Path(__file__).parents[1] / "pretrained" / "landscape"
MODEL_HELP = f"a bundled model, a directory, or org/name on the Hub (default: {DEFAULT_MODEL.name})"
FORMATS = ("jpg", "jpeg", "png", "webp", "avif", "heic", "tif", "tiff")
MAX_SEEDS = 100_000

EXAMPLES = """examples:
  trgan edit photo.jpg --direction autumn -o autumn.jpg
  trgan edit photo.jpg --like sunset.jpg --protect people -o evening.jpg
  trgan edit holiday/ --pair plain.jpg graded.jpg -o graded/
  trgan edit clip.mp4 --direction sunset -o evening.mp4
  trgan animate photo.jpg --direction night -o dusk.webp
  trgan generate --seed 0-3 --direction clouds --steps 5 -o clouds.png"""


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="trgan",
        description="Show it a before and an after image, and it applies that change to another.",
        epilog=EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for declare in (
        _declare_edit,
        _declare_direction,
        _declare_generate,
        _declare_animate,
        _declare_lut,
        _declare_baseline,
        _declare_train,
        _declare_info,
        _declare_app,
        _declare_space,
    ):
        summary = declare.__doc__
        name = declare.__name__.removeprefix("_declare_")
        declare(commands.add_parser(name, help=summary, description=summary))
    return parser


def _declare_edit(parser: ArgumentParser) -> None:
    """Apply a change to photos and clips, or to whole directories of them."""
    parser.add_argument(
        "photos", nargs="+", metavar="PHOTO", help="an image, a camera RAW, a clip or a directory"
    )
    _add_output(parser, "a file for one photo or clip, or else a directory")
    _add_format(parser, "each photo's own")
    parser.add_argument(
        "--quality",
        type=_create_range_parser(int, 1, 100),
        metavar="Q",
        help="of lossy formats, from 1 to 100 (default: 95 for JPEG and WebP, 85 for clips)",
    )
    parser.add_argument(
        "--size",
        type=_create_range_parser(int, 2, 1_000_000),
        metavar="PIXELS",
        help="the longest side to shrink each result to (default: its own)",
    )
    parser.add_argument("--mask", metavar="FILE", help="an image that is white where to edit")
    parser.add_argument("--keep-gps", action="store_true", help="keep where each photo was taken")
    parser.add_argument(
        "--jobs",
        type=_create_range_parser(int, 1, 256),
        metavar="N",
        help="photos in memory at once (default: one a core, up to 4)",
    )
    _add_change(parser)


def _declare_direction(parser: ArgumentParser) -> None:
    """Save a change as a small file, to use again or to share."""
    parser.add_argument(
        "averaged", nargs="*", metavar="BEFORE AFTER", help="pairs of one change, to average"
    )
    _add_output(parser, "a .json file")
    _add_change(parser)


def _declare_generate(parser: ArgumentParser) -> None:
    """Generate scenes, or strips of them from before to after."""
    parser.add_argument(
        "--seed",
        dest="seeds",
        type=_parse_seeds,
        nargs="+",
        action="extend",
        metavar="SEED",
        help="numbers, or ranges such as 0-15 (default: 0)",
    )
    parser.add_argument(
        "--steps",
        type=_create_range_parser(int, 2, 100),
        metavar="N",
        help="render each as a strip of N",
    )
    _add_output(parser, "a file for one grid, or a directory for a file a seed")
    _add_format(parser, "png")
    _add_change(parser)


def _declare_animate(parser: ArgumentParser) -> None:
    """Write the transition from before to after as GIF, WebP or MP4."""
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("photo", nargs="?", metavar="PHOTO", help="the image to change")
    subject.add_argument("--seed", type=_parse_seed, help="a generated scene instead")
    _add_output(parser, "a .gif, .webp or .mp4 file")
    parser.add_argument(
        "--seconds",
        type=_create_range_parser(float, 0.1, 120),
        default=2.0,
        metavar="S",
        help="how long the change takes (default: 2)",
    )
    parser.add_argument(
        "--frames",
        type=_create_range_parser(int, 2, 6000),
        metavar="N",
        help="in how many frames (default: 20 a second)",
    )
    parser.add_argument(
        "--size",
        type=_create_range_parser(int, 16, 8192),
        default=720,
        metavar="PIXELS",
        help="the longest side a photo is shrunk to (default: 720)",
    )
    parser.add_argument("--back", action="store_true", help="then go back, for a seamless loop")
    _add_change(parser)


def _declare_lut(parser: ArgumentParser) -> None:
    """Write the nearest global look as a .cube file or a HaldCLUT."""
    parser.add_argument(
        "photos",
        nargs="*",
        metavar="PHOTO",
        help="stills or directories to fit it to (default: the before images and generated scenes)",
    )
    _add_output(parser, "a .cube file, or a .png for a HaldCLUT")
    _add_change(parser)


def _declare_baseline(parser: ArgumentParser) -> None:
    """Run one of the methods that TrGAN is compared with."""
    parser.add_argument(
        "model", metavar="METHOD", help="reinhard, mkl, gatys, or a trained directory or org/name"
    )
    parser.add_argument("photo", metavar="PHOTO")
    _add_device(parser)
    _add_output(parser, "an image")
    parser.add_argument("--style", help="an image, or the name of a style that it has learned")
    parser.add_argument("--method", help="for a trained decoder: adain, wct, ost or photowct")
    parser.add_argument(
        "--strength", type=_parse_strength, default=1.0, metavar="S", help="(default: 1)"
    )
    parser.add_argument(
        "--size",
        type=_create_range_parser(int, 32, 2048),
        metavar="PIXELS",
        help="work at about this many pixels squared (default: the model's own)",
    )
    parser.set_defaults(pairs=[], references=[], directions=[], format=None)


def _declare_train(parser: ArgumentParser) -> None:
    """Train or fine-tune a model. The same command again resumes."""
    training.declare(parser)


def _declare_info(parser: ArgumentParser) -> None:
    """List a model's directions, layers and regions."""
    _add_model(parser)


def _declare_app(parser: ArgumentParser) -> None:
    """Run the studio, to use in a browser."""
    _add_models(parser)
    parser.add_argument("--host", help="the address to listen on (default: this machine only)")
    parser.add_argument("--port", type=_create_range_parser(int, 1, 65535), help="(default: 7860)")


def _declare_space(parser: ArgumentParser) -> None:
    """Publish the studio as a Hugging Face Space."""
    parser.add_argument("repo", metavar="ORG/NAME", help="the Space to create or update")
    _add_models(parser)
    parser.add_argument(
        "--public",
        action="store_true",
        help="make a new Space public, and allow a model's personal content in a public one",
    )
    parser.add_argument(
        "--zero-gpu", action="store_true", help="run on ZeroGPU, which free accounts must use"
    )


def _add_output(parser: ArgumentParser, help_text: str) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help=help_text)
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")


def _add_format(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--format",
        type=lambda text: text.lower().lstrip("."),
        choices=FORMATS,
        metavar="FORMAT",
        help=f"of the files in a directory: jpg, png, webp, avif, heic or tif (default: {default})",
    )


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", default=DEFAULT_MODEL, metavar="M", help=MODEL_HELP)
    _add_device(parser)


def _add_device(parser: ArgumentParser) -> None:
    help_text = "where the networks run: cpu, cuda, cuda:1, mps (default: a GPU if there is one)"
    parser.add_argument("--device", default="auto", metavar="D", help=help_text)


def _add_models(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        dest="models",
        action="append",
        default=[],
        metavar="M",
        help=f"{MODEL_HELP}; repeat it to offer several",
    )


def _add_change(parser: ArgumentParser) -> None:
    _add_model(parser)
    change = parser.add_argument_group("the change", "Each --pair, --like and --direction adds up.")
    change.add_argument(
        "--pair",
        dest="pairs",
        nargs=2,
        action="append",
        default=[],
        metavar=("BEFORE", "AFTER"),
        help="two images that show it",
    )
    change.add_argument(
        "--like",
        dest="references",
        action="append",
        default=[],
        metavar="REFERENCE",
        help="one image whose look to take",
    )
    change.add_argument(
        "--direction",
        dest="directions",
        type=_parse_weighted_name,
        action="append",
        default=[],
        metavar="NAME_OR_FILE",
        help="the model's (see trgan info), a saved one, a .cube or a HaldCLUT; night:0.5 is half",
    )
    change.add_argument(
        "--strength",
        type=_parse_strength,
        default=1.0,
        metavar="S",
        help="0 is none of it, and below 0 is its reverse (default: 1)",
    )
    change.add_argument(
        "--layers",
        type=_parse_layers,
        metavar="LIST",
        help="keep only these, by name or number: light,contrast or 4,5",
    )
    for flag, text in (
        ("--only", "change only these: sky,water"),
        ("--protect", "leave these as they are: people"),
    ):
        change.add_argument(flag, type=_parse_names, action="extend", metavar="REGIONS", help=text)
    change.add_argument(
        "--without",
        type=_parse_names,
        action="extend",
        metavar="PARTS",
        help="leave these out of a copied edit: grade,vignette,graduated,sky,clarity,grain",
    )
    change.add_argument(
        "--keep-sky", action="store_true", help="change a sky's light and color, never its clouds"
    )


def _create_range_parser(
    number_type: type[int | float], low: float, high: float
) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        if not low <= number_type(text) <= high:
            raise ArgumentTypeError(f"{text} is not between {low} and {high}")
        return number_type(text)

    parse_number.__name__ = (
        "integer" if number_type is int else "number"
    )  # for argparse's own message
    return parse_number


_parse_strength = _create_range_parser(float, -100, 100)
_parse_seed = _create_range_parser(int, 0, 2**32 - 1)  # torch's generator ignores any higher bits


def _parse_seeds(text: str) -> range:
    if not (match := re.fullmatch(r"(\d{1,20})(?:-(\d{1,20}))?", text)):
        raise ArgumentTypeError(f"{text!r} is neither a seed such as 7 nor a range such as 0-15")
    first, last = (int(_parse_seed(end)) for end in match.groups(match[1]))
    if not 0 <= last - first < MAX_SEEDS:
        raise ArgumentTypeError(f"{text} must count upwards, through at most {MAX_SEEDS} seeds")
    return range(first, last + 1)


def _parse_weighted_name(text: str) -> tuple[str, float]:
    match = re.fullmatch(r"(.+):([-+]?(?:\d+\.?\d*|\.\d+))", text)
    return (match[1], _parse_strength(match[2])) if match else (text, 1.0)


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _parse_layers(text: str) -> list[int | str]:
    names = _parse_names(text)
    return [int(name) if name.isdecimal() else name.lower().replace("-", " ") for name in names]
