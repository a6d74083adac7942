"""Encoders for more than 8 bits per channel. Each takes the options of Pillow's `save`."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

from trgan.images import avif, samples
from trgan.images.deep import DeepImage, strips

Options = dict[str, Any]

_PNG_HEADER = 33  # bytes: the signature and the IHDR chunk


def _select_video_bit_depth(image: DeepImage) -> int:
    """Far more decoders read 10 bits than 12, so only a file that had 12 gets them."""
    return 12 if image.bits == 12 else 10


def _write_png(image: DeepImage, file: BinaryIO, options: Options) -> None:
    """Combine libpng's pixel data with the metadata chunks that Pillow writes for a 1×1 image."""
    from imagecodecs import png_encode

    Image.new(image.mode, (1, 1)).save(placeholder := io.BytesIO(), "PNG", **options)
    chunks = placeholder.getvalue()
    content = memoryview(png_encode(image.samples, options["compress_level"]))
    file.write(content[:_PNG_HEADER])
    file.write(chunks[_PNG_HEADER : chunks.rindex(b"IDAT") - 4])
    file.write(content[_PNG_HEADER:])


def _write_tiff(image: DeepImage, file: BinaryIO, options: Options) -> None:
    """Pillow's tags and then the pixels, since tifffile cannot write EXIF."""
    rows = [image.samples[strip] for strip in strips(image.samples)]
    layout = {
        Base.ImageWidth: image.width,
        Base.ImageLength: image.height,
        Base.BitsPerSample: (16,) * len(image.mode),
        Base.SamplesPerPixel: len(image.mode),
        Base.Compression: 1,
        Base.PhotometricInterpretation: samples.RGB,
        Base.RowsPerStrip: len(rows[0]),
        Base.StripOffsets: tuple(index * rows[0].nbytes for index in range(len(rows))),
        Base.StripByteCounts: tuple(strip.nbytes for strip in rows),
    }
    extras = {
        Base.ExtraSamples: samples.ALPHA if image.mode == "RGBA" else None,
        Base.InterColorProfile: options.get("icc_profile"),
    }
    if dpi := options.get("dpi"):
        extras |= {Base.XResolution: dpi[0], Base.YResolution: dpi[1], Base.ResolutionUnit: 2}
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update(options["tiffinfo"] | layout | {tag: x for tag, x in extras.items() if x})
    tags.save(file)
    for strip in rows:
        file.write(strip.astype("<u2", copy=False).tobytes())


def _write_avif(image: DeepImage, file: BinaryIO, options: Options) -> None:
    from imagecodecs import avif_encode

    bits, profile = _select_video_bit_depth(image), options.get("icc_profile")
    content = avif_encode(
        image.rounded(bits),
        options["quality"],
        speed=options["speed"],
        bitspersample=bits,
        pixelformat="444",
        primaries=2 if profile else 1,  # by ITU-T H.273: unspecified, or else sRGB's
        transfer=2 if profile else 13,
    )
    file.write(avif.add_metadata(bytes(content), profile, options.get("exif"), options.get("xmp")))


def _write_heif(image: DeepImage, file: BinaryIO, options: Options) -> None:
    import pillow_heif

    bits = _select_video_bit_depth(image)
    content = image.rounded(bits).astype("<u2", copy=False).tobytes()
    pillow_heif.encode(f"{image.mode};{bits}", image.size, content, file, **options)


WRITERS: dict[str, Callable[[DeepImage, BinaryIO, Options], None]] = {
    "PNG": _write_png,
    "TIFF": _write_tiff,
    "AVIF": _write_avif,
    "HEIF": _write_heif,
}
