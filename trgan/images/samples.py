"""Decoding of samples at their full bit depth, which Pillow reduces to 8 for color."""

from typing import IO, NamedTuple

import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

from trgan.images import formats
from trgan.images.raw import RawFile

WHITE_IS_ZERO, BLACK_IS_ZERO, RGB = 0, 1, 2  # TIFF's photometric interpretations
PREMULTIPLIED, ALPHA = 1, 2  # and its kinds of extra sample


class Samples(NamedTuple):
    values: np.ndarray  # (height, width, channels): grey or RGB, and then any alpha
    white: float


class DeepTiff(TiffImagePlugin.TiffImageFile):
    """The tags of a TIFF for which Pillow has no mode, such as floating-point RGB."""

    def _setup(self) -> None:
        tags = self.tag_v2
        if not is_deep_tiff(self):
            raise Image.UnidentifiedImageError
        self._mode, self._size = "RGB", (tags[Base.ImageWidth], tags[Base.ImageLength])
        self.info["icc_profile"] = tags.get(Base.InterColorProfile)
        if scale := {2: 1, 3: 2.54}.get(tags.get(Base.ResolutionUnit, 2)):
            self.info["dpi"] = [
                scale * tags.get(t, 0) for t in (Base.XResolution, Base.YResolution)
            ]


def is_deep_tiff(image: Image.Image) -> bool:
    photometric = getattr(image, "tag_v2", {}).get(Base.PhotometricInterpretation)
    return photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB) and formats.get_bit_depth(image) > 8


def can_read(image: Image.Image, file: IO[bytes] | None) -> bool:
    """Whether `read_samples` gives more than 8 bits."""
    if image.mode[0] in "IF" or isinstance(image, RawFile):
        return True
    is_known = image.format in ("AVIF", "HEIF", "JPEG2000", "PNG", "PPM") or is_deep_tiff(image)
    return bool(file) and is_known and formats.get_bit_depth(image, formats.header(file)) > 8


def read_samples(image: Image.Image, file: IO[bytes] | None) -> Samples:
    """Read from `file` if it has more than 8 bits per channel, and otherwise from Pillow."""
    if isinstance(image, RawFile):
        return Samples(image.develop(), 2**16 - 1)
    if not file or (bits := formats.get_bit_depth(image, formats.header(file))) <= 8:
        return _read_with_pillow(image)
    file.seek(0)
    if is_deep_tiff(image):
        return _read_with_tifffile(file, image.tell())
    if image.format == "HEIF":
        import pillow_heif

        frame = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)[image.tell()]
        pixels = np.asarray(frame)
        return Samples(np.atleast_3d(pixels), 2**16 - 2 ** (16 - frame.info["bit_depth"]))
    if image.format == "AVIF":
        from imagecodecs import avif_decode

        values = np.atleast_3d(avif_decode(file.read(), image.tell()))
        return Samples(values, 255 if values.dtype == np.uint8 else 2**bits - 1)
    if image.format == "PNG" and not image.tell():
        from imagecodecs import png_decode

        image.load()  # which finds the text that follows the pixels, and names any damage
        file.seek(0)
        return Samples(np.atleast_3d(png_decode(file.read())), 2**16 - 1)
    if image.format == "JPEG2000" and image.mode in ("RGB", "RGBA"):
        from imagecodecs import jpeg2k_decode

        return Samples(jpeg2k_decode(file.read(), planar=False), 2**bits - 1)
    if image.format == "PPM" and (layout := formats.parse_ppm_header(formats.header(file))):
        max_value, data_offset = layout
        file.seek(data_offset)
        values = np.frombuffer(file.read(6 * image.width * image.height), ">u2")
        return Samples(values.reshape(image.height, image.width, 3).astype(np.uint16), max_value)
    return _read_with_pillow(image)


def _read_with_pillow(image: Image.Image) -> Samples:
    if image.mode[0] not in "IF":
        return Samples(
            np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")), 255
        )
    values = np.asarray(image)
    has_unknown_scale = image.mode == "F" or (image.mode == "I" and image.format in (None, "TIFF"))
    white = (
        _infer_white_level(values) if has_unknown_scale else 2 ** formats.get_bit_depth(image) - 1
    )
    if getattr(image, "tag_v2", {}).get(Base.PhotometricInterpretation) == WHITE_IS_ZERO:
        values = white - values
    if "transparency" in image.info:
        values = np.dstack(
            [values, (values != image.info["transparency"]) * values.dtype.type(white)]
        )
    return Samples(np.atleast_3d(values), white)


def _read_with_tifffile(file: IO[bytes], index: int) -> Samples:
    import tifffile

    with tifffile.TiffFile(file, name="picture.tif") as tiff:
        page = tiff.pages[index].aspage()
        planes, _, height, width, sample_count = page.shaped
        values = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, 2)
        values = values.reshape(height, width, planes * sample_count)
    count = 3 if page.photometric == RGB else 1
    extra = page.extrasamples[0] if page.extrasamples else None
    values = values[..., : count + (extra in (PREMULTIPLIED, ALPHA))]
    white = (
        2**page.bitspersample - 1
        if values.dtype.kind == "u"
        else _infer_white_level(values[..., :count])
    )
    colors, alpha = values[..., :count], values[..., count:]
    if extra == PREMULTIPLIED:
        straight = np.float32(white) * colors / np.where(alpha > 0, alpha, white)
        colors[:] = straight if values.dtype.kind == "f" else straight.clip(0, white)
    if page.photometric == WHITE_IS_ZERO:
        colors[:] = white - colors
    return Samples(values, white)


def _infer_white_level(values: np.ndarray) -> float:
    """Infer the white level of float or signed samples. Highlights may exceed it."""
    subsample = values[:: max(1, len(values) // 256)]
    finite = subsample[np.isfinite(subsample)]
    high_quantile = float(np.quantile(finite.astype(float), 0.95)) if finite.size else 0
    is_float = values.dtype.kind == "f"
    upper_bounds = {1: 8 * is_float or -1, 255: 510 if is_float else 255, 65535: 2 * 65535}
    return next(
        (white for white, bound in upper_bounds.items() if high_quantile <= bound), high_quantile
    )
