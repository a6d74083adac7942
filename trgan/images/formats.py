"""File format detection, and the content that an edit cannot preserve."""

import os
import re
from pathlib import Path
from typing import IO

from PIL import Image
from PIL.ExifTags import Base

from trgan.errors import TrGANError
from trgan.images import containers, spaces
from trgan.images.deep import DeepImage
from trgan.utils.extras import require

# Pillow knows more, but some run other programs (EPS) or decode before their size can be checked.
SUFFIXES = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png", ".apng"),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif", ".hif"),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "JPEG2000": (".jp2",),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
}
BY_SUFFIX = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
CLIP_FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}  # to write
_CLIP_SUFFIX = re.compile(r"\.(3gp|avi|dv|flv|m2?ts|m4v|mkv|mov|mp4|mpe?g|mxf|ogv|ts|webm|wmv)")
HEADER_BYTES = 8192  # bytes: enough to hold the boxes that describe an AVIF or HEIC
LOSSES_KEY = "trgan_losses"  # the key in an image's `info`
ROUNDED = "It has more than 8 bits a channel, and the result has 8."
TONE_MAPPED = "It is HDR, and the result is the picture that an ordinary display shows."

_HEIF_HEADER = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1(?!.{0,32}avi[fs]))", re.DOTALL)
_DEEP_AV1 = re.compile(rb"av1C\x81.([\x40-\x7f\xc0-\xff])", re.DOTALL)  # the high_bitdepth flag
# The first component's bit depth minus 1, in a JP2 header box or in a codestream's SIZ segment.
_JPEG_2000_DEPTH = re.compile(rb"(?:ihdr.{10}|\xff\x4f\xff\x51.{38})([\0-\x0f])", re.DOTALL)
_PPM_HEADER = re.compile(rb"P6(?:(?:\s|#[^\r\n]*+)++(\d++)){3}\s")  # captures the maximum value
# Attachments that would not match an edited image, with the signatures that identify them.
_ATTACHMENT_SIGNATURES = {
    "It has an HDR gain map, and the result is the ordinary picture without it.": (
        b"hdr-gain-map/1.0", b"urn:iso:std:iso:ts:21496", b"HDRGainMap", b"aux:hdrgainmap",
    ),
    "It is a motion photo, and the result is the still without its clip.": (
        b'MotionPhoto="1"', b'MicroVideo="1"', b"MotionPhoto>1", b"MicroVideo>1",
        b"MotionPhoto='1'", b"MicroVideo='1'", b"MotionPhoto_Data", b"ftypmp4", b"ftypisom",
    ),
}  # fmt: skip
_JPEG_END = b"\xff\xd9"
_TONE_MAP_ITEM = b"\0\0tmap"  # how AVIF and HEIC list a gain map


def header(file: IO[bytes] | None) -> bytes:
    if file is None:
        return b""
    file.seek(0)
    return file.read(HEADER_BYTES)


def is_picture(path: str | os.PathLike[str]) -> bool:
    """Test a file name, without opening the file.

    Args:
        path: The file name.

    Returns:
        Whether it is not hidden and has the suffix of a readable format.
    """
    path = Path(path)
    return not path.name.startswith(".") and path.suffix.lower() in BY_SUFFIX


def is_clip(path: str | os.PathLike[str]) -> bool:
    """Whether `path` has the suffix of a video format."""
    return bool(_CLIP_SUFFIX.fullmatch(Path(path).suffix.lower()))


def check_clip_format(path: str | os.PathLike[str]) -> None:
    """Raise `TrGANError` unless a clip can be written to `path`."""
    if Path(path).suffix.lower() not in CLIP_FORMATS:
        suffixes = ", ".join(CLIP_FORMATS)
        raise TrGANError(f"Cannot write a clip as {path}: its name must end in one of {suffixes}.")
    for module in "av", "cv2":
        require(module, "video", "Editing a clip")


def enable_heif(name: object) -> None:
    require("pillow_heif", "heic", f"{name} is HEIC, which")
    import pillow_heif

    if "HEIF" not in Image.OPEN:
        pillow_heif.register_heif_opener()


def _check_not_truncated(file: IO[bytes], name: object) -> None:
    """Check the box lengths of a HEIC, since libheif silently leaves missing tiles blank."""
    end = file.seek(0, os.SEEK_END)
    for box_type, length in containers.iterate_boxes(file):
        if box_type == b"mdat" and (missing := file.tell() + length - end) > 0:
            raise TrGANError(f"{name} is damaged or cut short ({missing:,} bytes missing).")


def list_candidate_formats(path: Path, file: IO[bytes]) -> list[str]:
    """List the Pillow formats to try, by the file's content and not its name."""
    if _HEIF_HEADER.match(header(file)):
        enable_heif(path)
        _check_not_truncated(file, path)
        return ["HEIF"]
    return [name for name in SUFFIXES if name != "HEIF"]


def parse_ppm_header(header: bytes) -> tuple[int, int] | None:
    """Return a binary PPM's maximum sample value and data offset, or None for another format."""
    match = _PPM_HEADER.match(header)
    return (int(match[1]), match.end()) if match else None


def get_bit_depth(image: Image.Image, header: bytes = b"") -> int:
    """Bits per channel in an open file, which begins with `header`."""
    if tags := getattr(image, "tag_v2", None):
        return max(tags.get(Base.BitsPerSample, (1,)))
    if image.format == "PNG" and header[24:25] == b"\x10":
        return 16
    if image.format == "AVIF" and (flags := _DEEP_AV1.search(header)):
        return 12 if flags[1][0] & 0x20 else 10
    if image.format == "JPEG2000" and image.mode in ("RGB", "RGBA"):
        return depth[1][0] + 1 if (depth := _JPEG_2000_DEPTH.search(header)) else 8
    if image.format == "PPM" and (layout := parse_ppm_header(header)):
        return max(8, layout[0].bit_length())
    return image.info.get("bit_depth") or {"I": 16, "F": 32}.get(image.mode[0], 8)


def _find_attachments(image: Image.Image, file: IO[bytes] | None) -> list[str]:
    segments = [content for _, content in getattr(image, "applist", ())]
    blobs = [x for x in (image.info.get("xmp"), *segments) if isinstance(x, bytes)]
    if file and image.format in ("AVIF", "HEIF"):
        for box_type, length in containers.iterate_boxes(file):
            if box_type in (b"meta", b"mpvd", b"sefd"):  # the last two hold a clip
                content = file.read(min(length, containers.MAX_BOX_BYTES))
                blobs += [content.replace(_TONE_MAP_ITEM, b"HDRGainMap")]
    elif file and image.format in ("JPEG", "MPO"):
        file.seek(-2, os.SEEK_END)
        if file.read() != _JPEG_END or image.format == "MPO":  # data follows the image
            file.seek(0)
            content = file.read()
            blobs += [content[content.find(_JPEG_END, sum(map(len, segments))) :]]
    return [
        loss
        for loss, signatures in _ATTACHMENT_SIGNATURES.items()
        if any(signature in blob for blob in blobs for signature in signatures)
    ]


def find_losses(image: Image.Image, file: IO[bytes] | None) -> tuple[str, ...]:
    messages = [*image.info.get(LOSSES_KEY, ()), *_find_attachments(image, file)]
    if (
        get_bit_depth(image, header(file)) > 8 and image.format != "RAW"
    ):  # which is meant to be developed
        messages.append(ROUNDED)
    if (space := spaces.detect_space(image, file)) and space.is_hdr:
        messages.append(TONE_MAPPED)
    # Cameras store a preview or an HDR gain map as a second frame of a JPEG. Those do not count.
    entries = (getattr(image, "mpinfo", None) or {}).get(0xB002, ())
    views = sum("Multi-Frame" in entry["Attribute"]["MPType"] for entry in entries)
    if (frames := views if entries else getattr(image, "n_frames", 1)) > 1:
        messages.append(f"It has {frames} frames, and the result has only one.")
    return tuple(messages)


def losses(image: Image.Image | DeepImage) -> list[str]:
    """Describe what the source file had and the image lacks.

    Args:
        image: A loaded or edited image.

    Returns:
        One sentence for each loss.
    """
    return list(image.info.get(LOSSES_KEY, ()))
