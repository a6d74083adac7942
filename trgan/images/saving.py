"""Atomic image writing, with the color profile and metadata."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD

from trgan.errors import TrGANError
from trgan.images import catalogue, colour, deep_files, formats, metadata
from trgan.images.deep import DeepImage
from trgan.images.reading import load
from trgan.utils.files import streaming


@dataclass(frozen=True)
class Format:
    options: dict[str, Any]
    longest_side: int = 2**31 - 1
    alpha: bool = True
    profile: bool = True


FORMATS = {
    "JPEG": Format({"quality": 95, "subsampling": 0}, 65500, alpha=False),
    "PNG": Format({"compress_level": 3}),  # on photos, the default is far slower and barely smaller
    "WEBP": Format({"quality": 95}, 16383),
    "AVIF": Format({"quality": 90, "subsampling": "4:4:4", "speed": 8}, 16384),
    "HEIF": Format({"quality": 90, "chroma": 444}, 16384),
    "TIFF": Format({"compression": "raw"}),  # Pillow cannot write EXIF to a compressed one
    "BMP": Format({}, alpha=False, profile=False),
}


def check_size(size: tuple[int, int], path: str | os.PathLike[str]) -> str:
    """Return the format for the suffix of `path`, or raise if it cannot hold `size`."""
    name = formats.BY_SUFFIX.get(Path(path).suffix.lower())
    if name is None or name not in FORMATS:
        suffixes = ", ".join(formats.SUFFIXES[name][0] for name in FORMATS)
        raise TrGANError(f"Cannot write a photo as {path}: its name must end in one of {suffixes}.")
    if name == "HEIF":
        formats.enable_heif(path)
    if max(size) > FORMATS[name].longest_side:
        raise _make_capability_error(
            path, name, f"a side of more than {FORMATS[name].longest_side:,} pixels"
        )
    if name == "HEIF" and min(size) < 32 and max(size) > 4216:  # which no level of HEVC allows
        raise _make_capability_error(
            path, name, "a side of under 32 pixels with one of more than 4,216"
        )
    return name


def check_format(image: Image.Image, path: str | os.PathLike[str]) -> None:
    """Check that a format can hold an image, without writing it.

    Args:
        image: A loaded image.
        path: The output path, whose suffix selects the format.

    Raises:
        TrGANError: The format is unknown, or cannot hold the size, alpha or profile.
    """
    name = check_size(image.size, path)
    capabilities = FORMATS[name]
    if (
        not capabilities.alpha
        and image.mode == "RGBA"
        and image.getchannel("A").getextrema() != (255, 255)
    ):
        raise _make_capability_error(path, name, "transparency")
    if not capabilities.profile and not colour.is_srgb(image.info.get("icc_profile")):
        raise _make_capability_error(path, name, "a colour profile")


def holds_depth(path: str | os.PathLike[str]) -> bool:
    """Whether the format for the suffix of `path` is written with more than 8 bits."""
    return formats.BY_SUFFIX.get(Path(path).suffix.lower()) in deep_files.WRITERS


def check_quality(quality: int | None) -> None:
    if quality is not None and (isinstance(quality, bool) or quality not in range(1, 101)):
        raise TrGANError(f"The quality must be a whole number from 1 to 100, not {quality!r}.")


def _make_capability_error(path: object, name: str, feature: str) -> TrGANError:
    return TrGANError(f"Cannot write {path}: {name} cannot hold {feature}, so use .png or .tif.")


def save(
    image: Image.Image | DeepImage,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    keep_gps: bool = False,
    quality: int | None = None,
) -> None:
    """Write an image atomically, with its color profile and metadata.

    Args:
        image: The image. A `DeepImage` keeps its bit depth if the format allows.
        path: The output path, whose suffix selects the format.
        overwrite: Whether to replace an existing file.
        keep_gps: Whether to write the GPS position and location names.
        quality: From 1 to 100, for lossy formats.

    Raises:
        TrGANError: The format cannot hold the image, `path` exists, or the write fails.
    """
    write_image(image, path, overwrite, keep_gps, quality, {})


def write_image(
    image: Image.Image | DeepImage,
    path: str | os.PathLike[str],
    overwrite: bool,
    keep_gps: bool,
    quality: int | None,
    encoder_options: dict[str, Any],
) -> None:
    """Implement `save`, and pass `encoder_options` to Pillow."""
    check_quality(quality)
    deep = image if isinstance(image, DeepImage) and holds_depth(path) else None
    stamp = getattr(image, "info", {}).get(catalogue.STAMP)  # which loading drops
    image = load(image)
    check_format(image, path)
    name = formats.BY_SUFFIX[Path(path).suffix.lower()]
    options = FORMATS[name].options | {key: image.info.get(key) for key in ("icc_profile", "dpi")}
    if quality and "quality" in options:
        options["quality"] = int(quality)
    exif = metadata.filter_exif(metadata.read_exif(image), {})
    if keep_gps and metadata.GPS_KEY in image.info:
        exif[IFD.GPSInfo] = image.info[metadata.GPS_KEY]
    options |= catalogue.build_save_options(image.info, name, keep_gps, stamp)
    if name == "TIFF":
        options["tiffinfo"] = dict(exif) | (options.get("tiffinfo") or {})
    elif exif:
        options["exif"] = exif.tobytes()
    if image.mode == "RGBA" and not FORMATS[name].alpha:
        image = image.convert("RGB")
    options = {key: value for key, value in options.items() if value is not None} | encoder_options
    with streaming(path, overwrite) as file:
        try:
            if deep:
                deep_files.WRITERS[name](deep, file, options)
            else:
                image.save(file, name, **options)
        except (RuntimeError, ValueError, struct.error) as error:
            raise TrGANError(
                f"Cannot write {path}: the {name} encoder cannot take this picture of "
                f"{image.width}×{image.height}, so use another format."
            ) from error
