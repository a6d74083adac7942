"""The options that most commands share: the model, and the direction to apply."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from trgan import images, tables
from trgan.cli import paths
from trgan.cli.batch import print_status
from trgan.direction import Direction
from trgan.errors import TrGANError
from trgan.images import raw
from trgan.utils.startup import importing

if TYPE_CHECKING:
    from trgan import TrGAN


def has_direction(arguments: Namespace) -> bool:
    return bool(arguments.pairs or arguments.references or arguments.directions)


def require_direction(arguments: Namespace) -> None:
    if not has_direction(arguments):
        raise TrGANError(
            "Specify the change: --pair BEFORE AFTER, --like REFERENCE or --direction NAME_OR_FILE."
        )


def check_paths(
    arguments: Namespace, targets: Iterable[Path], input_paths: Iterable[str | Path] = ()
) -> None:
    """Raise if an example image or the mask is missing, or if a target is also an input."""
    example_paths = [
        image_path for pair in arguments.pairs for image_path in pair
    ] + arguments.references
    example_paths += filter(None, [getattr(arguments, "mask", None)])
    direction_paths = [name for name, _ in arguments.directions]
    paths.check_not_inputs(
        [*input_paths, *example_paths, *direction_paths, *Path(arguments.model).glob("*")], targets
    )
    for image_path in example_paths:
        paths.require_file(image_path)


def load_model(arguments: Namespace) -> TrGAN:
    with importing():
        from trgan.model import TrGAN
    return TrGAN.from_pretrained(arguments.model, device_map=arguments.device)


def load_model_and_direction(
    arguments: Namespace, averaged: list[str] | None = None
) -> tuple[TrGAN, Direction]:
    """Return the model, and the sum of all requested directions at strength 1."""
    model = load_model(arguments)
    terms = [_resolve_direction(model, name) * weight for name, weight in arguments.directions]
    terms += [
        _print_summary(model.direction(*pair), Path(pair[1]).name) for pair in arguments.pairs
    ]
    terms += map(model.look, arguments.references)
    if averaged:
        terms.append(
            _print_summary(model.direction(averaged[::2], averaged[1::2]), Path(averaged[1]).name)
        )
    total = sum(terms[1:], terms[0]).only(arguments.layers, arguments.only)
    total = total.without(regions=arguments.protect or (), parts=arguments.without or ())
    for name in {*(arguments.only or ()), *(arguments.protect or ())} - set(model.regions):
        raise TrGANError(f"The model {model.name!r} cannot find {name}.")
    return model, total.without_sky() if arguments.keep_sky else total


def _print_summary(direction: Direction, name: str) -> Direction:
    print_status(f"{name}: {direction.account}")
    return direction


def _resolve_direction(model: TrGAN, name: str) -> Direction:
    # Directories are ignored, so an output directory may have the name of a direction.
    is_file = os.path.isfile(name)  # noqa: PTH113 (pathlib's raises on a very long name)
    if name in model.directions:
        if is_file:
            raise TrGANError(
                f"'{name}' is both a direction of {model.name} and a file here: write './{name}' "
                "for the file, or rename it."
            )
        return model.directions[name]
    if not is_file:
        available_names = ", ".join(model.directions) or "it has none"
        raise TrGANError(
            f"'{name}' is neither a file nor a direction of {model.name} ({available_names})."
        )
    if Path(name).suffix.lower() in tables.SUFFIXES:
        return model.direction_from_lut(name)
    try:
        direction = Direction.load(name)
    except TrGANError as error:
        if Path(name).suffix.lower() == ".json" or isinstance(error.__cause__, OSError):
            raise
        is_image = images.is_picture(name) or raw.is_named(name)
        advice = ": to take the look of an image, use --like" if is_image else ""
        raise TrGANError(
            f"{name} is not a saved direction (.json), a .cube file or a HaldCLUT (.png, .tif)"
            f"{advice}."
        ) from error
    try:
        model.check(direction)
    except TrGANError as error:
        raise TrGANError(f"{name}: {error}") from error
    return model.adopt(direction)
