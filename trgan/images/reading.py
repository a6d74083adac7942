"""Decoding of a path or a PIL image to upright RGB or RGBA."""

import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from trgan.errors import TrGANError
from trgan.images import catalogue, colour, formats, light, metadata, raw, samples, spaces
from trgan.images.deep import DeepImage

Source = str | os.PathLike[str] | Image.Image | DeepImage
ImageT = TypeVar("ImageT", Image.Image, DeepImage)

LIMIT = 250_000_000  # pixels

# Not `ImageOps.exif_transpose`, which takes only Pillow's images, and so no 16-bit colour.
_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_AXIS_SWAPPING_ORIENTATIONS = 5, 6, 7, 8
_pillow_settings_lock = threading.Lock()


def _get_pillow_limit() -> int | None:
    with _pillow_settings_lock:  # or it might be another thread's raised one
        return Image.MAX_IMAGE_PIXELS


@contextmanager
def _raise_pillow_limit(pixels: int) -> Iterator[None]:
    """Raise Pillow's global size limit to `pixels` within the block, and then restore it."""
    with _pillow_settings_lock, warnings.catch_warnings(action="ignore"):
        previous_limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = previous_limit and max(previous_limit, pixels)
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = previous_limit


def _open_file(path: Path, file: IO[bytes]) -> Image.Image:
    if raw.is_raw(path, file):
        return raw.RawFile(file, path)
    try:
        return Image.open(file, formats=formats.list_candidate_formats(path, file))
    except Image.UnidentifiedImageError:
        file.seek(0)
        with suppress(SyntaxError):
            return samples.DeepTiff(file)
        raise


def _reopen_file(image: Image.Image, stack: ExitStack) -> IO[bytes] | None:
    """Open a separate handle on the file that a caller's `image` came from."""
    name, file = getattr(image, "filename", ""), getattr(image, "fp", None)
    with suppress(OSError, ValueError):  # it has since been deleted or closed
        if name:
            return stack.enter_context(Path(os.fsdecode(name)).open("rb"))
        if file:
            position, _, content = file.tell(), file.seek(0), file.read()
            file.seek(position)
            return io.BytesIO(content)
    return None


@contextmanager
def open_source(source: Source, max_pixels: int) -> Iterator[tuple[Image.Image, IO[bytes] | None]]:
    """The undecoded image, and its file if it has one. Any failure in the block names the file."""
    if isinstance(source, DeepImage):
        source = source.to_image()
    if not isinstance(source, str | os.PathLike | Image.Image):
        raise TrGANError(f"A picture must be a path or a PIL image, not {type(source).__name__}.")
    is_pil_image = isinstance(source, Image.Image)
    name = (getattr(source, "filename", "") or "The picture") if is_pil_image else source
    too_large = f"over the limit of {max_pixels / 1e6:g} megapixels"
    try:
        with ExitStack() as stack:
            if isinstance(source, Image.Image):
                image, file = source, _reopen_file(source, stack)
            else:
                file = stack.enter_context(Path(source).open("rb"))
                with _raise_pillow_limit(max_pixels):
                    image = _open_file(Path(source), file)
            if raw.has_raw_tags(getattr(image, "tag_v2", {})):
                raise TrGANError(f"{name} is a camera RAW file: pass its path, not its thumbnail.")
            if (pixels := image.width * image.height) > max_pixels:
                raise TrGANError(f"{name} is {image.width}×{image.height}, {too_large}.")
            if not pixels:
                raise TrGANError(f"{name} has no pixels.")
            # These two check again while they decode, and AVIF against half of the limit.
            required_limit = pixels * {"TIFF": 1, "AVIF": 2}.get(image.format or "", 0)
            if required_limit > (_get_pillow_limit() or required_limit):
                stack.enter_context(_raise_pillow_limit(required_limit))
            yield image, file
    except (TrGANError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise TrGANError(f"{name} is {too_large}.") from error
    except Image.UnidentifiedImageError as error:
        if formats.is_clip(str(name)):
            raise TrGANError(f"{name} is a clip, where a picture is needed.") from error
        raise TrGANError(f"{name} is not a picture in a known format, or is damaged.") from error
    except Exception as error:  # decoders report damage with exceptions of every kind
        if isinstance(error, OSError) and error.strerror:
            raise TrGANError(f"Cannot read {name}: {error.strerror}.") from error
        raise TrGANError(f"{name} is damaged or cut short.") from error


def _can_draft(source: Source, stored: Image.Image, file: IO[bytes] | None) -> bool:
    """Whether it may be decoded at a smaller size: not if it is the caller's, or HDR."""
    return (
        stored is not source and (spaces.detect_space(stored, file) or spaces.Space()).is_ordinary
    )


def _decode_image(
    image: Image.Image, file: IO[bytes] | None
) -> tuple[Image.Image | DeepImage, Image.Exif]:
    """Decode to unrotated RGB or RGBA, with only the profile and any RAW preview in `info`."""
    is_decoded = image._im is not None
    metadata.read_exif(image)  # a TIFF's is read from the file, which decoding may close
    space, bits = (
        spaces.detect_space(image, file),
        formats.get_bit_depth(image, formats.header(file)),
    )
    if is_decoded:  # a caller's, which may have been drawn on since it left its file
        file = None
    if not space and bits > 8:
        space = colour.detect_linear_space(image.info.get("icc_profile"))
    is_deep, deep_samples = samples.can_read(image, file), None
    if is_deep or (space and not space.is_ordinary):
        deep_samples = light.show(*samples.read_samples(image, file), space or spaces.Space())
    else:
        image.load()
    exif = metadata.read_exif(image)
    profile = colour.find_profile(image, exif, space and light.shown(space))
    info: dict[Any, Any] = {"icc_profile": profile} if colour.is_editable(profile) else {}
    if deep_samples is not None and not info:
        deep_samples = colour.to_deep_srgb(deep_samples, profile)
    if raw.CAMERA_PREVIEW in image.info:
        info[raw.CAMERA_PREVIEW] = image.info[raw.CAMERA_PREVIEW]
    if deep_samples is not None:
        deep = DeepImage(deep_samples, min(bits, 16), info)
        return deep if is_deep else deep.to_image(), exif
    # A second handle on the same pixels, so that the caller's image keeps its own `info`.
    result = image._new(colour.to_rgb(image, profile).im)
    result.readonly, result.info = 1, info
    return result, exif


def _to_8_bits(decoded: Image.Image | DeepImage) -> Image.Image:
    return decoded.to_image() if isinstance(decoded, DeepImage) else decoded


def _apply_orientation(image: ImageT, orientation: int) -> ImageT:
    return (
        image.transpose(_TRANSPOSITIONS[orientation]) if orientation in _TRANSPOSITIONS else image
    )


def load_both(source: Source, max_pixels: int = LIMIT) -> tuple[Image.Image, DeepImage | None]:
    """Return the result of `load`, and a 16-bit version if the source has more than 8 bits."""
    if isinstance(source, DeepImage):
        return source.to_image(), source
    with open_source(source, max_pixels) as (stored, file):
        losses = formats.find_losses(stored, file)
        decoded, exif = _decode_image(stored, file)
        decoded.info |= metadata.extract_info(exif, stored.info) | catalogue.extract_info(stored)
    orientation = exif.get(Base.Orientation, 1)
    if orientation in _AXIS_SWAPPING_ORIENTATIONS and "dpi" in decoded.info:
        decoded.info["dpi"] = decoded.info["dpi"][::-1]
    if isinstance(decoded, DeepImage):
        deep = _apply_orientation(decoded, orientation)
        image = deep.to_image()
        deep.info[formats.LOSSES_KEY] = tuple(loss for loss in losses if loss != formats.ROUNDED)
    else:
        image, deep = _apply_orientation(decoded, orientation), None
    if losses:
        image.info[formats.LOSSES_KEY] = losses
    return image, deep


def load(source: Source, max_pixels: int = LIMIT) -> Image.Image:
    """Decode an image at full size.

    Args:
        source: A path or an image, which is never modified.
        max_pixels: The largest pixel count to decode.

    Returns:
        Upright RGB or RGBA in its own color space, with its profile, EXIF and XMP in `info`.

    Raises:
        TrGANError: The source is unreadable, damaged or larger than `max_pixels`.
    """
    return load_both(source, max_pixels)[0]


def load_deep(source: Source, max_pixels: int = LIMIT) -> DeepImage:
    """Decode an image at full size and 16 bits.

    Args:
        source: A path or an image, which is never modified.
        max_pixels: The largest pixel count to decode.

    Returns:
        The result of `load` as a `DeepImage`, with no rounding to 8 bits.

    Raises:
        TrGANError: The source is unreadable, damaged or larger than `max_pixels`.
    """
    image, deep = load_both(source, max_pixels)
    return deep or DeepImage.of(image)


def is_deep(path: Path) -> bool:
    """Whether a file has more than 8 bits a channel to edit, read without decoding it."""
    with suppress(TrGANError), open_source(path, LIMIT) as (stored, file):
        return samples.can_read(stored, file)
    return False


def has_alpha_channel(path: Path) -> bool:
    """Whether a file declares transparency, read without decoding it."""
    with suppress(TrGANError), open_source(path, LIMIT) as (stored, _):
        return stored.has_transparency_data
    return False


def stamp(path: Path) -> str | None:
    """What `catalogue.STAMP` held when this file was saved, read without decoding it."""
    with suppress(TrGANError), open_source(path, LIMIT) as (stored, _):
        return catalogue.read_stamp(stored)
    return None


def resize(
    image: Image.Image,
    size: tuple[int, int],
    resample: Image.Resampling = Image.Resampling.LANCZOS,
    extent: tuple[float, float] | None = None,
) -> Image.Image:
    """Resize by box averaging and then `resample`, which is much faster than filtering alone."""
    width, height = extent or image.size
    x_factor, y_factor = max(1, int(width / size[0] / 2)), max(1, int(height / size[1] / 2))
    blocks = image.reduce((x_factor, y_factor))
    return blocks.resize(size, resample, (0, 0, width / x_factor, height / y_factor))


def flatten(image: Image.Image) -> Image.Image:
    """Composite over the mean visible color, so that transparent pixels have no influence."""
    if image.mode == "RGB":
        return image
    pixels = np.asarray(image, np.float64).reshape(-1, 4)
    mean = (pixels[:, 3] @ pixels[:, :3] + 128e-3) / (pixels[:, 3].sum() + 1e-3)
    result = Image.new("RGB", image.size, tuple(round(level) for level in mean))
    result.paste(image, mask=image)
    result.info = image.info
    return result


def thumbnail(source: Source, size: tuple[int, int], max_pixels: int = LIMIT) -> Image.Image:
    """Decode an image at an exact size, ignoring its aspect ratio.

    Args:
        source: A path or an image, which is never modified.
        size: The (width, height) of the result.
        max_pixels: The largest pixel count to decode.

    Returns:
        Upright, opaque sRGB.

    Raises:
        TrGANError: The source is unreadable, damaged or larger than `max_pixels`.
    """
    with open_source(source, max_pixels) as (stored, file):
        can_draft = _can_draft(source, stored, file)
        drafted = stored.draft(None, (2 * max(size),) * 2) if can_draft else None
        decoded, exif = _decode_image(stored, file)
    orientation = exif.get(Base.Orientation, 1)
    swaps_axes = orientation in _AXIS_SWAPPING_ORIENTATIONS
    extent = drafted[1][2:] if drafted else None
    image = flatten(resize(_to_8_bits(decoded), size[::-1] if swaps_axes else size, extent=extent))
    return colour.to_srgb(_apply_orientation(image, orientation))


def reduced(source: Source, longest_side: int, max_pixels: int = LIMIT) -> Image.Image:
    """Decode an image, downscaled by an integer factor.

    Args:
        source: A path or an image, which is never modified.
        longest_side: The maximum width and height of the result.
        max_pixels: The largest pixel count to decode.

    Returns:
        Upright, opaque sRGB.

    Raises:
        TrGANError: The source is unreadable, damaged or larger than `max_pixels`.
    """
    with open_source(source, max_pixels) as (stored, file):
        if _can_draft(source, stored, file):
            factor = 2 ** (-(-max(stored.size) // longest_side) - 1).bit_length()
            stored.draft(None, (max(1, stored.width // factor), max(1, stored.height // factor)))
        decoded, exif = _decode_image(stored, file)
    image = flatten(_to_8_bits(decoded).reduce(-(-max(decoded.size) // longest_side)))
    orientation = exif.get(Base.Orientation, 1)
    return colour.to_srgb(_apply_orientation(image, orientation))
