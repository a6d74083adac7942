"""Descriptive metadata: rating, keywords, title, caption and rights.

XMP, IPTC and PNG text are all read as XMP properties, and only allowlisted ones are written.
"""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from PIL import Image, PngImagePlugin, TiffTags
from PIL.ExifTags import Base

from trgan.images import iptc, xmp

_KEPT_PROPERTIES = re.compile(
    r"""dc:(title|description|subject|creator|contributor|publisher|rights)
    | xmp:(Rating|Label|CreateDate|ModifyDate)
    | xmpRights:(Marked|Owner|UsageTerms|WebStatement|Certificate)
    | cc:(license|attributionName|attributionURL|morePermissions)
    | photoshop:(Headline|Credit|Source|AuthorsPosition|CaptionWriter|DateCreated)
    | photoshop:(LabelColor|Urgency)
    | Iptc4xmpCore:(AltText|ExtDescr)Accessibility | Iptc4xmpExt:DigitalSourceType
    | lr:hierarchicalSubject | digiKam:(TagsList|ColorLabel|PickLabel)
    | MicrosoftPhoto:(Rating|LastKeywordXMP)
    | tiff:(Make|Model) | aux:Lens | exifEX:Lens(Make|Model) | exif:DateTimeOriginal
    | GPano:(UsePanoramaViewer|ProjectionType|(CroppedArea|FullPano)\w+Pixels|(Pose|Initial)\w+)""",
    re.VERBOSE,
)
_LOCATION_PROPERTIES = re.compile(
    r"exif:GPS\w+|photoshop:(City|State|Country)|Iptc4xmpCore:(Location|CountryCode)"
)
_PNG_TEXT = {
    "Title": ("dc:title", "Alt"),
    "Description": ("dc:description", "Alt"),
    "Author": ("dc:creator", "Seq"),
    "Copyright": ("dc:rights", "Alt"),
}
LOCATION_KEY = "trgan_place"  # an `info` key outside the XMP, which Pillow may copy
STAMP = "trgan_stamp"  # the `info` key of a provenance hash that `save` records
_STAMP_PROPERTY = "trgan:Edit"


def read_properties(image: Image.Image) -> xmp.Properties:
    """Merge a decoded image's XMP, IPTC and PNG text. XMP takes precedence."""
    info, tags = image.info, getattr(image, "tag_v2", None)
    result = {
        name: xmp.make_value(info[key], form)
        for key, (name, form) in _PNG_TEXT.items()
        if info.get(key) and isinstance(info[key], str)
    }
    records = info.get("photoshop", {}).get(0x0404) or _decode_raw_profile(info, "iptc")
    if tags and Base.IPTCNAA in tags:
        tags.tagtype[Base.IPTCNAA] = TiffTags.UNDEFINED  # bytes, which Photoshop calls numbers
        records = tags[Base.IPTCNAA]
    iptc_properties = iptc.parse_records(records) if isinstance(records, bytes) else {}
    result |= iptc_properties | xmp.parse_packet(
        xmp.join_segments(content for _, content in getattr(image, "applist", ()))
    )
    result |= xmp.parse_packet(
        info.get("xmp") or info.get("XML:com.adobe.xmp") or _decode_raw_profile(info, "xmp")
    )
    if (
        "dc:subject" in iptc_properties
    ):  # some programs add keywords to one record only; IIM cuts them short
        xmp_keywords = result["dc:subject"].texts
        seen = {
            *xmp_keywords,
            *(word.encode()[:64].decode(errors="ignore") for word in xmp_keywords),
        }
        iptc_keywords = (word for word in iptc_properties["dc:subject"].texts if word not in seen)
        result["dc:subject"] = xmp.Value((*xmp_keywords, *iptc_keywords), "Bag")
    return result


def _decode_raw_profile(info: Mapping[Any, Any], kind: str) -> bytes:
    """Decode a PNG text chunk from ImageMagick or GIMP: three header lines, then hexadecimal."""
    with suppress(ValueError, IndexError):
        return bytes.fromhex(info.get(f"Raw profile type {kind}", "").split("\n", 3)[3])
    return b""


def read_stamp(image: Image.Image) -> str | None:
    """Return the `STAMP` value that a file was saved with."""
    return read_properties(image).get(_STAMP_PROPERTY, xmp.make_value("")).texts[0] or None


def extract_info(image: Image.Image) -> dict[str, Any]:
    """Return the `info` entries that hold a decoded image's allowlisted properties."""
    properties = read_properties(image)
    kept, location = (
        {name: value for name, value in properties.items() if pattern.fullmatch(name)}
        for pattern in (_KEPT_PROPERTIES, _LOCATION_PROPERTIES)
    )
    result = {
        "xmp": kept and xmp.packet(kept),
        LOCATION_KEY: location or image.info.get(LOCATION_KEY),
    }
    return {key: value for key, value in result.items() if value}


def build_save_options(
    info: Mapping[Any, Any], format: str, keep_gps: bool, stamp: str | None
) -> dict[str, Any]:
    """Return the arguments of Pillow's `save` that write `info`'s properties in `format`."""
    properties = xmp.parse_packet(info.get("xmp", b"")) | (
        info.get(LOCATION_KEY, {}) if keep_gps else {}
    )
    if stamp:
        properties[_STAMP_PROPERTY] = xmp.make_value(stamp)
    if not properties:
        return {}
    records = iptc.records(properties)
    if format == "JPEG":
        packet, overflow = xmp.split_packet(properties)
        segments = [(0xFFE1, content) for content in (xmp.STANDARD + packet, *overflow)]
        segments += [(0xFFED, iptc.encode_segment(records))] if records else []
        return {"extra": b"".join(struct.pack(">HH", m, len(c) + 2) + c for m, c in segments)}
    packet = xmp.packet(properties)
    if format == "TIFF":
        return {"tiffinfo": {Base.XMLPacket: packet} | ({Base.IPTCNAA: records} if records else {})}
    if format == "PNG":
        text = PngImagePlugin.PngInfo()
        text.add_itxt("XML:com.adobe.xmp", packet)
        for key, (name, _) in _PNG_TEXT.items():
            if name in properties:
                text.add_text(key, properties[name].texts[0])
        return {"pnginfo": text}
    return {"xmp": packet}
