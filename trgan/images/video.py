"""Converting decoded video frames to images."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PIL import Image

from trgan.images import colour, light
from trgan.images.deep import DeepImage
from trgan.images.spaces import Space

if TYPE_CHECKING:
    from av import VideoFrame

PEAK = 1000 / light.WHITE  # constant, because a per-frame peak makes highlights flicker
_SD_CODE_POINTS = 4, 5, 6, 7  # ITU-T H.273; phones tag any video with these, and players ignore it


def get_color_space(frame: VideoFrame) -> Space:
    """Return the color space in which players display `frame`."""
    codes = frame.color_primaries, frame.color_trc
    primaries, transfer = (1 if code in _SD_CODE_POINTS else code for code in codes)
    return Space.coded(primaries, transfer)


def to_picture(frame: VideoFrame, shrink: int = 1) -> Image.Image:
    """Return `frame` as SDR in stored orientation. An HDR frame is first reduced by `shrink`."""
    space = get_color_space(frame)
    if space.is_ordinary:
        image = frame.to_image()
    else:
        width, height = (-(-side // shrink) for side in (frame.width, frame.height))
        samples = frame.reformat(width, height, "gbrp16le", interpolation="AREA").to_ndarray()
        tone_mapped = light.show(samples, 2**16 - 1, space, PEAK if space.is_hdr else 1)
        image = DeepImage(tone_mapped).to_image()
    if profile := colour.profile_of(light.shown(space)):
        image.info["icc_profile"] = profile
    return image
