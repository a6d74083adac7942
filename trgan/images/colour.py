"""ICC profiles and pixel mode conversion."""

import io
import struct
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms
from PIL.ExifTags import IFD, Base, Interop

from trgan.images import spaces

SRGB = ImageCms.createProfile("sRGB")
_INTENT = ImageCms.Intent.RELATIVE_COLORIMETRIC

# Tone curves, as the parameters of an ICC profile's.
_SRGB_CURVE: tuple[float, ...] = 2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045
_ADOBE_RGB = (0.3127, 0.3290, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), (563 / 256, 1, 0, 0, 0)
_NAMED_SPACES = {name: (xy, _SRGB_CURVE) for name, xy in spaces.PRIMARIES.values()} | {
    "Adobe RGB": _ADOBE_RGB
}


def make_profile(name: str) -> bytes:
    """Build the profile of a named color space, such as "Display P3"."""
    return _build_profile(name, *_NAMED_SPACES[name])


def profile_of(space: spaces.Space) -> bytes | None:
    """The profile of a space's primaries, on sRGB's curve. None for sRGB itself."""
    if space.primaries == spaces.REC_709:
        return None
    return _build_profile(space.name, space.primaries, _SRGB_CURVE)


@lru_cache(maxsize=16)
def _build_profile(
    description: str, primaries: spaces.Chromaticities, curve: tuple[float, ...]
) -> bytes:
    """Build an ICC v4 profile. LittleCMS would add a timestamp, making outputs irreproducible."""

    def encode_numbers(kind: bytes, values: tuple[float, ...]) -> bytes:
        return kind + struct.pack(f">{len(values)}i", *(round(v * 65536) for v in values))

    def encode_text(words: str) -> bytes:
        head = struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", 2 * len(words), 28)
        return head + words.encode("utf-16-be")

    white, xyz = spaces.D50, b"XYZ \0\0\0\0"
    tags = {
        "desc": encode_text(description),
        "cprt": encode_text("CC0"),
        "wtpt": encode_numbers(xyz, white),
    }
    for channel, primary in zip("rgb", spaces.to_xyz(primaries).T, strict=True):
        tags[f"{channel}XYZ"] = encode_numbers(xyz, primary)
        tags[f"{channel}TRC"] = encode_numbers(b"para\0\0\0\0\0\3\0\0", curve)
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        table += struct.pack(">4sII", name.encode(), start + len(body), len(content))
        body += content + bytes(-len(content) % 4)
    header = struct.pack(">I4xI12s12x4s28x", start + len(body), 4 << 24, b"mntrRGB XYZ ", b"acsp")
    return encode_numbers(header, white).ljust(128, b"\0") + table + body


def find_profile(image: Image.Image, exif: Image.Exif, space: spaces.Space | None) -> bytes | None:
    """The profile of the space that a file names, or else the one that it embeds."""
    if space:
        return profile_of(space)
    if profile := image.info.get("icc_profile"):
        return profile if isinstance(profile, bytes) else None
    has_interop = (
        IFD.Interop in exif.get_ifd(IFD.Exif) and exif.get_ifd(IFD.Exif).get(Base.ColorSpace) != 1
    )
    if has_interop and exif.get_ifd(IFD.Interop).get(Interop.InteropIndex) == "R03":
        return make_profile("Adobe RGB")  # how cameras mark it
    return None


@lru_cache(maxsize=16)
def _build_transform(
    profile: bytes | None, mode: str, is_inverse: bool = False
) -> ImageCms.ImageCmsTransform | None:
    """Build a transform to sRGB or its inverse. Return None for a damaged or mismatched profile."""
    if not profile:
        return None
    try:
        parsed = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        start, end = (SRGB, parsed) if is_inverse else (parsed, SRGB)
        flags = ImageCms.Flags.NOCACHE | ImageCms.Flags.BLACKPOINTCOMPENSATION
        result = "RGBA" if mode == "RGBA" else "RGB"
        return ImageCms.buildTransform(start, end, mode, result, _INTENT, flags)
    except (OSError, ImageCms.PyCMSError):
        return None


def is_editable(profile: bytes | None) -> bool:
    """Whether `profile` converts both to and from sRGB, which a scanner's may not."""
    return all(_build_transform(profile, "RGB", is_inverse) for is_inverse in (False, True))


def lattice(points: int) -> Image.Image:
    """Evenly spaced colours in one row, red changing fastest, as a 3D look-up table lists them."""
    axis = np.linspace(0, 255, points).round().astype(np.uint8)
    return Image.fromarray(
        np.stack(np.meshgrid(*[axis] * 3, indexing="ij")[::-1], 3).reshape(1, -1, 3)
    )


@lru_cache(maxsize=16)
def is_srgb(profile: bytes | None) -> bool:
    """Whether `profile` is equivalent to sRGB, measured on a lattice of colors."""
    if (transform := _build_transform(profile, "RGB")) is None:
        return True
    probe = lattice(6)
    return bool(np.abs(np.asarray(transform.apply(probe), int) - np.asarray(probe)).max() <= 2)


def to_srgb(image: Image.Image) -> Image.Image:
    """Convert a loaded image to sRGB.

    Args:
        image: An RGB or RGBA image, with any profile in its `info`.

    Returns:
        The converted image with its alpha, or `image` itself if it is already sRGB.
    """
    profile = image.info.get("icc_profile")
    if is_srgb(profile) or (transform := _build_transform(profile, image.mode)) is None:
        return image
    result = transform.apply(image)
    result.info = {key: value for key, value in image.info.items() if key != "icc_profile"}
    return result


def from_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Convert an sRGB image to the color space of an editable `profile`."""
    transform = _build_transform(profile, "RGB", True)
    return transform.apply(image) if transform else image


def detect_linear_space(profile: object) -> spaces.Space | None:
    """Return the color space of `profile` if its transfer function is linear, else None."""
    if not isinstance(profile, bytes):
        return None
    mode = "L" if profile[16:20] == b"GRAY" else "RGB"
    if (transform := _build_transform(profile, mode)) is None:
        return None
    quarter_and_half = Image.frombytes("L", (2, 1), bytes([64, 128])).convert(mode)
    if not np.allclose(np.asarray(transform.apply(quarter_and_half))[0, :, 1], (137, 188), atol=2):
        return None
    parsed = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile
    colorants = parsed.red_colorant, parsed.green_colorant, parsed.blue_colorant
    primaries = (
        0.3457,
        0.3585,
        *(n for colorant in colorants if colorant for n in colorant[1][:2]),
    )  # D50
    if len(primaries) < 8:
        return spaces.Space(transfer=1.0) if mode == "L" else None
    is_rec_709 = np.allclose(spaces.to_xyz(primaries), spaces.to_xyz(spaces.REC_709), atol=0.002)
    return spaces.Space(spaces.REC_709 if is_rec_709 else primaries, 1.0)


def to_deep_srgb(samples: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Convert uint16 RGB or RGBA to sRGB. Grayscale input repeats its value in each channel."""
    is_gray = bool(profile and profile[16:20] == b"GRAY")
    if not profile or not (_build_transform(profile, "L") if is_gray else not is_srgb(profile)):
        return samples
    from imagecodecs import cms_profile, cms_transform

    colors = cms_transform(
        np.ascontiguousarray(samples[..., 0] if is_gray else samples[..., :3]),
        profile,
        cms_profile("srgb"),
        colorspace="gray" if is_gray else "rgb",
        outcolorspace="rgb",
        planar=False,
        outplanar=False,
        intent=int(_INTENT),
        flags=int(ImageCms.Flags.BLACKPOINTCOMPENSATION | ImageCms.Flags.NOOPTIMIZE),
    )
    return np.dstack([colors, samples[..., 3:]])


def to_rgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """8 bits as RGB or RGBA. The pixels stay in `profile` if it is editable, else become sRGB."""
    if image.mode == "La":
        image = image.convert("LA")
    mode = "RGBA" if image.has_transparency_data else "RGB"
    source_mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if is_editable(profile) or (transform := _build_transform(profile, source_mode)) is None:
        return image if image.mode == mode else image.convert(mode)
    result = transform.apply(image.convert(source_mode))
    if mode == "RGBA":
        result.putalpha(image.convert(mode).getchannel("A"))
    return result
