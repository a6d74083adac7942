"""Color spaces that a file declares without an ICC profile, such as by ITU-T H.273 codes."""

import re
import struct
from dataclasses import dataclass
from typing import IO

import numpy as np
from PIL import Image

from trgan.images import containers

Chromaticities = tuple[float, ...]  # x and y of white, red, green and blue

_D65, _C = (0.3127, 0.3290), (0.310, 0.316)
_P3 = 0.680, 0.320, 0.265, 0.690, 0.150, 0.060
_SMPTE_C = *_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070
REC_709 = *_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060  # which are sRGB's
PRIMARIES: dict[int, tuple[str, Chromaticities]] = {
    4: ("NTSC", (*_C, 0.670, 0.330, 0.210, 0.710, 0.140, 0.080)),
    5: ("PAL", (*_D65, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060)),
    6: ("SMPTE C", _SMPTE_C),
    7: ("SMPTE C", _SMPTE_C),
    8: ("Film", (*_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049)),
    9: ("Rec. 2020", (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046)),
    11: ("DCI P3", (0.314, 0.351, *_P3)),
    12: ("Display P3", (*_D65, *_P3)),
    22: ("EBU 3213", (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077)),
}
# Any other is taken for sRGB's curve, as browsers take that of Rec. 709.
TRANSFERS: dict[int, str | float] = {5: 2.8, 8: 1.0, 16: "PQ", 17: 2.6, 18: "HLG"}

D50 = 0.9642, 1.0, 0.8249  # the white of every ICC profile, as XYZ
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_CICP_TAG = re.compile(rb"cicp\0{4}(....)", re.DOTALL)


@dataclass(frozen=True)
class Space:
    """The primaries, transfer function and range of samples."""

    primaries: Chromaticities = REC_709
    transfer: str | float = "sRGB"  # "PQ", "HLG", or the exponent that gives linear light
    narrow: bool = False  # black is 16 and white is 235, in 8 bits

    @classmethod
    def coded(cls, primaries: int, transfer: int, narrow: bool = False) -> "Space":
        return cls(
            PRIMARIES.get(primaries, ("", REC_709))[1], TRANSFERS.get(transfer, "sRGB"), narrow
        )

    @property
    def name(self) -> str:
        return next((name for name, xy in PRIMARIES.values() if xy == self.primaries), "RGB")

    @property
    def is_hdr(self) -> bool:
        return self.transfer in ("PQ", "HLG")

    @property
    def is_ordinary(self) -> bool:
        """Whether the transfer function and range are those of sRGB."""
        return self.transfer == "sRGB" and not self.narrow


def to_xyz(primaries: Chromaticities) -> np.ndarray:
    """The matrix from linear RGB to XYZ, with its white adapted to D50."""
    x, y = np.reshape(primaries, (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y])
    white, colorants = xyz[:, 0] / y[0], xyz[:, 1:]
    gains = (_BRADFORD @ D50) / (_BRADFORD @ white)
    native = colorants * np.linalg.solve(colorants, white)
    return np.linalg.solve(_BRADFORD, gains[:, None] * _BRADFORD @ native)


def detect_space(image: Image.Image, file: IO[bytes] | None) -> Space | None:
    """Return the space that an undecoded image declares, or None if it has only a profile."""
    info, profile = image.info, image.info.get("icc_profile")
    chunks = containers.read_png_chunks(file) if file and image.format == "PNG" else {}
    if len(codes := chunks.get(b"cICP", b"")) == 4:  # which outranks all else in a PNG
        return Space.coded(codes[0], codes[1], narrow=not codes[3])
    if chunks.get(b"iCCP", b"").startswith(b"ITUR_2100_PQ_FULL"):  # the mark before cICP
        return Space.coded(9, 16)
    named = _read_heif_space(image, file)
    if isinstance(profile, bytes) and profile:
        # No profile can describe HDR. It stands in for a viewer that does not know the codes.
        tag = _CICP_TAG.search(profile)
        tagged = Space.coded(*tag[1][:2]) if tag else None
        return next((space for space in (named, tagged) if space and space.is_hdr), None)
    return named or _read_png_space(info)


def _read_heif_space(image: Image.Image, file: IO[bytes] | None) -> Space | None:
    if file and image.format in ("AVIF", "HEIF"):
        for box_type, content in containers.read_heif_properties(file):
            if box_type == b"colr" and content.startswith(b"nclx") and len(content) >= 8:
                return Space.coded(*struct.unpack_from(">HH", content, 4))
    if codes := image.info.get("nclx_profile"):
        return Space.coded(codes["color_primaries"], codes["transfer_characteristics"])
    return None


def _read_png_space(info: dict) -> Space | None:
    """Read gAMA and cHRM. A gamma of 1 / 2.2 means sRGB, and implausible values are ignored."""
    if "srgb" in info or not {"gamma", "chromaticity"} & info.keys():
        return None
    gamma, primaries = info.get("gamma", 0), tuple(info.get("chromaticity", REC_709))
    if not _are_primaries_valid(primaries) or np.allclose(primaries, REC_709, atol=0.002):
        primaries = REC_709
    has_custom_gamma = 0.1 <= gamma <= 10 and abs(gamma - 1 / 2.2) > 0.01
    return Space(primaries, 1 / gamma if has_custom_gamma else "sRGB")


def _are_primaries_valid(primaries: Chromaticities) -> bool:
    """Whether they span a triangle, with a white inside it that is near enough to daylight."""
    (white, *corners) = np.reshape(primaries, (4, 2))
    triangle = np.vstack([np.transpose(corners), np.ones(3)])
    return bool(
        max(primaries) <= 1
        and np.abs(white - _D65).max() < 0.15
        and abs(np.linalg.det(triangle)) > 0.01
        and np.linalg.solve(triangle, [*white, 1]).min() > 0
    )
