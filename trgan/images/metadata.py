"""The EXIF tags that remain valid after an edit."""

import struct
from collections.abc import Container, Mapping
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

# Only what is listed is kept. The rest names the owner or the very camera, describes the old
# file's layout, is a thumbnail of the original, or is a maker's note with all of those in it.
KEPT_IFD0_TAGS = {
    *(Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright, Base.ImageDescription),
    *(Base.XResolution, Base.YResolution, Base.ResolutionUnit, Base.Rating, Base.RatingPercent),
    *(Base.XPTitle, Base.XPAuthor, Base.XPKeywords, Base.XPSubject),
}
_KEPT_EXIF_TAGS = {
    Base[name]
    for name in """ExifVersion ColorSpace DateTimeOriginal DateTimeDigitized OffsetTime
    OffsetTimeOriginal OffsetTimeDigitized SubsecTime SubsecTimeOriginal SubsecTimeDigitized
    LensMake LensModel LensSpecification FocalLength FocalLengthIn35mmFilm DigitalZoomRatio
    FocalPlaneXResolution FocalPlaneYResolution FocalPlaneResolutionUnit SubjectDistance
    SubjectDistanceRange ExposureTime FNumber ExposureProgram ExposureMode ExposureBiasValue
    ExposureIndex ISOSpeedRatings ISOSpeed SensitivityType StandardOutputSensitivity
    RecommendedExposureIndex ShutterSpeedValue ApertureValue MaxApertureValue BrightnessValue
    MeteringMode LightSource Flash WhiteBalance SceneCaptureType""".split()  # noqa: SIM905
} | {0xA436, 0xA437}  # EXIF 3's title and photographer
_LAYOUT_PREFIXES = (
    '{"shape"',
    "ImageJ=",
    "<?xml",
)  # scientific programs put that in a TIFF's description
_PNG_TEXT = {
    "Author": Base.Artist,
    "Copyright": Base.Copyright,
    "Description": Base.ImageDescription,
}
# The key of the GPS tags in a loaded picture's `info`. In its EXIF, some writers would copy them.
GPS_KEY = "trgan_position"
_MAX_TAG_BYTES = 4096  # bytes in one tag, so that all of them fit in a JPEG's 64 kB
MALFORMED_ERRORS = (
    ArithmeticError,
    AttributeError,
    KeyError,
    OSError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
)


def read_exif(image: Image.Image) -> Image.Exif:
    """Return the image's EXIF without any malformed IFD."""
    with suppress(*MALFORMED_ERRORS):
        exif = image.getexif()
        for group in IFD.GPSInfo, IFD.Exif:
            try:
                if IFD.Interop in exif.get_ifd(group):
                    exif.get_ifd(IFD.Interop)
            except MALFORMED_ERRORS:
                del exif[group]
        return exif
    return Image.Exif()


def _filter_writable_tags(tags: Mapping[int, Any], group: int | None = None) -> dict[int, Any]:
    """Drop the tags that are too long, or that have a type which Pillow cannot serialize."""
    writable = {}
    for tag, value in tags.items():
        with suppress(*MALFORMED_ERRORS):
            if isinstance(value, str) and not value.isascii():
                value = _restore_text_bytes(value)
            trial = Image.Exif()
            trial.update({group: {tag: value}} if group else {tag: value})
            if len(trial.tobytes()) <= _MAX_TAG_BYTES:
                writable[tag] = value
    return writable


def _restore_text_bytes(text: str) -> bytes:
    """Pillow reads text as Latin-1 and writes it as ASCII, which would turn © into "?"."""
    return text.encode("latin-1" if max(text) <= "\xff" else "utf-8")


def _filter_group(exif: Image.Exif, group: int, allowlist: Container[int]) -> dict[int, Any]:
    return _filter_writable_tags(
        {tag: x for tag, x in exif.get_ifd(group).items() if tag in allowlist}, group
    )


def filter_exif(exif: Image.Exif, info: Mapping[Any, Any]) -> Image.Exif:
    """Return the date, camera, lens, exposure and credit tags, ready to write."""
    main: dict[int, Any] = {
        tag: info[key].encode() for key, tag in _PNG_TEXT.items() if isinstance(info.get(key), str)
    }
    main |= {tag: exif[tag] for tag in KEPT_IFD0_TAGS if tag in exif}
    if str(main.get(Base.ImageDescription)).startswith(_LAYOUT_PREFIXES):
        del main[Base.ImageDescription]
    result = Image.Exif()
    result.update(_filter_writable_tags(main))
    if tags := _filter_group(exif, IFD.Exif, _KEPT_EXIF_TAGS):
        result[IFD.Exif] = tags
    return result


def extract_info(exif: Image.Exif, info: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return the `info` entries that hold a file's EXIF, GPS tags and print resolution."""
    main, dpi = filter_exif(exif, info), info.get("dpi", (0, 0))
    entries = {
        "exif": main.tobytes() if main else None,
        GPS_KEY: _filter_group(exif, IFD.GPSInfo, set(GPS)) or info.get(GPS_KEY),
        "dpi": tuple(map(float, dpi)) if all(1 < n < 2**16 - 1 for n in dpi) else None,
    }
    return {key: value for key, value in entries.items() if value}
