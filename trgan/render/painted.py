"""User masks, which limit an edit to an area."""

import numpy as np
from PIL import Image, ImageChops, ImageFilter
from torch import Tensor

from trgan import images
from trgan.errors import TrGANError
from trgan.images import DeepImage, Source, batches, reading
from trgan.images.batches import Pixels
from trgan.images.deep import strips

ASPECT_TOLERANCE = 0.02  # by which a mask's aspect ratio may differ from the photo's
_IS_DECODED = "trgan_decoded_mask"  # the `info` key that makes `read` idempotent
_BORDER_FRACTION = 0.01  # of each side, where resizing and cropping leave stray transparency
_MIN_CONTRAST = 32  # 8-bit levels between a mask's background and its marked area
_MAX_LABEL = 15


def read(source: Source | Pixels) -> Image.Image:
    """Decode a mask to an "L" image, in which 255 is edited and 0 is unchanged.

    Args:
        source: An image, its path, or a (height, width) array or tensor. Integer values may range
            over 0 to 1, 0 to 255 or 0 to 65,535.

    Returns:
        The brightness of an opaque or black-and-white mask, or the alpha of a painted layer.

    Raises:
        TrGANError: The source is unreadable, or its shape or values are invalid.
    """
    if isinstance(source, Image.Image) and source.mode == "L" and _IS_DECODED in source.info:
        return source
    if isinstance(source, Tensor | np.ndarray):
        mask = _decode_array(source)
    elif isinstance(source, Image.Image) and source.mode == "L" and not source.info:
        mask = _expand_binary(source).copy()
    else:
        mask = _decode_image(source)
    mask.info = {_IS_DECODED: True}
    return mask


def _decode_array(pixels: Pixels) -> Image.Image:
    if isinstance(pixels, Tensor):
        pixels = (pixels.float() if pixels.is_floating_point() else pixels).numpy(force=True)
    if (values := pixels if pixels.ndim == 2 else pixels.squeeze()).ndim != 2 or not values.size:
        raise TrGANError(f"A mask must be (height, width), not {tuple(pixels.shape)}.")
    if values.dtype.kind == "f":
        channels = np.broadcast_to(values.astype(np.float32)[..., None], (*values.shape, 3))
        return images.to_image(batches.to_picture(channels)[:1])
    if values.dtype.kind not in "biu":
        raise TrGANError(f"A mask must hold bools, integers or floats, not {values.dtype}.")
    minimum, maximum = int(values.min()), int(values.max())
    is_label_map = values.itemsize > 1 and 1 < maximum <= _MAX_LABEL
    if minimum < 0 or maximum >= 2**16 or is_label_map:
        raise TrGANError(
            "An integer mask must range from 0 to 1, 255 or 65,535, "
            f"not from {minimum:,} to {maximum:,}. For a label map, pass `labels == index`."
        )
    if maximum > 255:
        values = (values.astype(np.uint32) + 128) // 257
    return _expand_binary(Image.fromarray(values.astype(np.uint8)))


def _decode_image(source: Source) -> Image.Image:
    image, deep = reading.load_both(source)
    if deep and deep.samples[..., :3].max() <= 255:  # 8-bit values in a 16-bit file
        colors = Image.fromarray(deep.samples[..., :3].astype(np.uint8))
        image = Image.merge(image.mode, (*colors.split(), *image.split()[3:]))
    red, green, blue, *alphas = image.split()
    brightness = ImageChops.lighter(ImageChops.lighter(red, green), blue)
    if not alphas:
        return _expand_binary(brightness)
    alpha = _expand_binary(alphas[0])
    if not _has_transparent_background(alpha):
        return ImageChops.multiply(_expand_binary(brightness), alpha)
    darkness = ImageChops.darker(ImageChops.darker(red, green), blue)
    if _is_encoded_in_brightness(brightness, ImageChops.subtract(brightness, darkness), alpha):
        return ImageChops.multiply(brightness, alpha)
    return alpha


def _expand_binary(channel: Image.Image) -> Image.Image:
    """Scale a channel that holds only 0 and 1 to 0 and 255."""
    return channel.point(lambda level: 255 * level) if channel.getextrema()[1] == 1 else channel


def _has_transparent_background(alpha: Image.Image) -> bool:
    """Whether `alpha` outlines an area, unlike a uniform opacity or a soft image border."""
    x, y = (min(1 + int(_BORDER_FRACTION * side), (side - 1) // 2) for side in alpha.size)
    interior = np.asarray(alpha)[y : alpha.height - y, x : alpha.width - x]
    return bool(interior.min() < np.asarray(alpha).max() / 2)


def _is_encoded_in_brightness(
    brightness: Image.Image, chroma: Image.Image, alpha: Image.Image
) -> bool:
    """Whether a layer shows a light-on-dark mask, and not plain paint or a cutout of a photo."""
    levels, opacity = np.asarray(brightness), np.asarray(alpha)
    # Antialiasing can blend hidden colors into an edge pixel, by up to its transparency.
    lightest = np.asarray(ImageChops.subtract(brightness, ImageChops.invert(alpha))).max()
    is_visible = opacity >= opacity.max() / 2
    visible = levels[is_visible]
    if int(lightest) - int(visible.min()) < _MIN_CONTRAST:
        return False
    black_fraction, white_fraction = np.mean(visible < 16), np.mean(visible >= 240)
    is_two_tone = min(black_fraction, white_fraction) > 0 and black_fraction + white_fraction > 0.8
    if is_two_tone or np.mean(visible < 4) > 0.5:
        return True
    texture = ImageChops.difference(brightness, brightness.filter(ImageFilter.MedianFilter(3)))
    is_smooth = np.mean(np.asarray(texture)[is_visible] > 1) < 0.05
    return bool(is_smooth and np.mean(np.asarray(chroma)[is_visible] > 4) < 0.05)


def fit(mask: Image.Image, size: tuple[int, int], subject: object = "the photo") -> Image.Image:
    """Resize a decoded mask.

    Args:
        mask: The result of `read`.
        size: The target (width, height).
        subject: What has that size, for the error message.

    Returns:
        The mask at `size`.

    Raises:
        TrGANError: The aspect ratios differ by more than `ASPECT_TOLERANCE`.
    """
    mismatch = abs(mask.width * size[1] - mask.height * size[0])
    rounding_margin = max(*size, *mask.size)
    if mismatch > ASPECT_TOLERANCE * mask.width * size[1] + rounding_margin:
        raise TrGANError(
            f"The mask is {mask.width}×{mask.height}, which is not the shape of {subject} "
            f"({size[0]}×{size[1]})."
        )
    return mask.resize(size, Image.Resampling.BILINEAR)


def blend(original: DeepImage, edited: DeepImage, mask: Image.Image) -> None:
    """Blend `edited` in place toward `original` where `mask` is below 255."""
    levels = np.asarray(mask)[..., None]
    for rows in strips(levels):
        weights = levels[rows].astype(np.uint32)
        mixed = edited.samples[rows] * weights + original.samples[rows] * (255 - weights)
        edited.samples[rows] = (mixed + 127) // 255
