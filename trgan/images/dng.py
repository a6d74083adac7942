"""The parts of DNG that LibRaw omits: JPEG XL data, opcode lists and the default crop."""

import io
from typing import TYPE_CHECKING

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from trgan.errors import TrGANError
from trgan.images import dng_opcodes
from trgan.images.dng_opcodes import Opcode, OpcodeId, SensorData

if TYPE_CHECKING:
    from rawpy import RawPy

_WHITE_LEVEL, _DEFAULT_CROP_ORIGIN, _DEFAULT_CROP_SIZE = 50717, 50719, 50720
_ACTIVE_AREA, _PREVIEW_SETTINGS_DIGEST, _DEFAULT_USER_CROP = 50829, 50969, 51125
_OPCODE_LISTS = 51008, 51009, 51022
_INTERLEAVE_FACTORS = 50975, 52547  # rows, columns
# Make, Model, Orientation, the CFA pattern, and DNG's level and color tags. None holds an offset.
_DEVELOPMENT_TAGS = {271, 272, 274, 33421, 33422, *range(50706, 50740), 50778, 50779}
_DEVELOPMENT_TAGS |= {_ACTIVE_AREA, 50830, 50964, 50965}
_RAW_TYPES = PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW
_RATIONAL_TYPES = tifffile.DATATYPE.RATIONAL, tifffile.DATATYPE.SRATIONAL


class DngFile:
    """The raw IFD of a DNG file.

    Args:
        content: The file's bytes.
        name: The file's name, for error messages.

    Raises:
        TrGANError: The file requires an unsupported opcode.
    """

    def __init__(self, content: bytes, name: object) -> None:
        self._tiff = tifffile.TiffFile(io.BytesIO(content), name="image.dng")
        top_level = [page.aspage() for page in self._tiff.pages]
        self._pages = top_level + [sub.aspage() for page in top_level for sub in page.pages or ()]
        self._page = min(
            self._pages, key=lambda page: (page.photometric not in _RAW_TYPES, page.subfiletype)
        )
        self.size = self._page.imagewidth, self._page.imagelength
        self.is_jpeg_xl = self._page.compression == COMPRESSION.JPEGXL_DNG
        # A converter's preview can include the user's edits, so it is not the camera's rendering.
        self.has_converter_preview = any(_PREVIEW_SETTINGS_DIGEST in x.tags for x in self._pages)
        self._opcode_lists = [self._read_opcodes(code, name) for code in _OPCODE_LISTS]
        active_area = self._read_numbers(_ACTIVE_AREA, (0, 0, *self.size[::-1]))
        self._active_area = active_area.astype(int).tolist()

    def _read_numbers(self, code: int, default: tuple[float, ...]) -> np.ndarray:
        if (tag := self._page.tags.get(code)) is None:
            return np.array(default, float)
        values = np.array(list(tag.value), float)
        return values[::2] / values[1::2].clip(1) if tag.dtype in _RATIONAL_TYPES else values

    def _read_opcodes(self, code: int, name: object) -> list[Opcode]:
        opcodes = []
        for opcode in dng_opcodes.parse_opcodes(bytes(self._page.tags.valueof(code, b""))):
            if opcode.id in tuple(OpcodeId):
                opcodes.append(opcode)
            elif not opcode.is_optional:
                label = dng_opcodes.UNSUPPORTED_NAMES.get(opcode.id, opcode.id)
                raise TrGANError(
                    f"{name} requires the DNG opcode {label}, which is not supported: "
                    "export it as a TIFF from a RAW converter."
                )
        return opcodes

    def _copy_tag(self, tag: tifffile.TiffTag) -> tuple:
        """Return `tag` for `extratags`, which doubles the count of rationals given as bytes."""
        code, dtype, count, content, _ = tag.astuple()
        if dtype not in _RATIONAL_TYPES:
            return code, dtype, count, content
        integer_type = "u4" if dtype == tifffile.DATATYPE.RATIONAL else "i4"
        return (
            code,
            dtype,
            count,
            np.frombuffer(content, self._tiff.byteorder + integer_type).tolist(),
        )

    def decompress(self) -> bytes:
        """Return an uncompressed DNG with the same sensor values and development tags."""
        values = self._page.asarray()
        if self._page.axes.startswith("S"):
            values = np.moveaxis(values, 0, 2)
        for axis, code in enumerate(_INTERLEAVE_FACTORS):
            if (factor := self._page.tags.valueof(code, 1)) > 1:
                stored_order = np.argsort(np.arange(values.shape[axis]) % factor, kind="stable")
                values = values.take(np.argsort(stored_order), axis)
        is_float = values.dtype.kind == "f"
        white_level = 1 if is_float else 2**self._page.bitspersample - 1
        tags: dict[int, tuple] = {_WHITE_LEVEL: (_WHITE_LEVEL, "I", 1, white_level)}
        for tag in *self._pages[0].tags, *self._page.tags:
            if tag.code in _DEVELOPMENT_TAGS:
                tags[tag.code] = self._copy_tag(tag)
        tifffile.imwrite(
            file := io.BytesIO(),
            values.astype(np.float32 if is_float else np.uint16, copy=False),
            byteorder=self._tiff.byteorder,
            photometric=self._page.photometric,
            extratags=list(tags.values()),
            metadata=None,
        )
        return file.getvalue()

    def read_preview(self) -> np.ndarray | None:
        """Decode the largest RGB preview, as (height, width, 3), if there is one."""
        previews = [
            page
            for page in self._pages
            if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
            and page.shape[2:] == (3,)
            and page.size <= 4 * self.size[0] * self.size[1]
        ]
        return max(previews, key=lambda page: page.size).asarray() if previews else None

    def apply_pixel_opcodes(self, raw: "RawPy") -> None:
        """Apply gain maps and the other pixel opcodes to the sensor values in `raw`."""
        if not any(self._opcode_lists):
            return
        values, black_levels = raw.raw_image, np.array(raw.black_level_per_channel, np.uint16)
        top, left, bottom, right = self._active_area
        active = np.s_[top:bottom, left:right]
        if values.ndim == 2:
            colors, values = raw.raw_colors, values[..., None]
            black_levels = black_levels[colors.clip(max=3)][..., None]
            # LibRaw numbers an RGB sensor's second green 3.
            cfa_planes = np.where(colors < raw.num_colors, colors, raw.num_colors // 2)[active]
        else:
            values, cfa_planes = values[..., : raw.num_colors], None
            black_levels = np.broadcast_to(black_levels[: raw.num_colors], values.shape)
        linear = SensorData(values[active], black_levels[active], raw.white_level)
        stages = [
            SensorData(values, np.broadcast_to(0, values.shape), 2**16 - 1),
            linear,
            linear._replace(cfa_planes=cfa_planes),
        ]
        excluded = {OpcodeId.WARP_RECTILINEAR}
        if self._page.compression == COMPRESSION.JPEG_LOSSY:  # LibRaw's decoder applies it.
            excluded.add(OpcodeId.MAP_POLYNOMIAL)
        for sensor, opcodes in zip(stages, self._opcode_lists, strict=True):
            for opcode in opcodes:
                if opcode.id not in excluded:
                    dng_opcodes.apply_pixel_opcode(opcode, sensor)

    def apply_warp_opcodes(self, image: np.ndarray) -> np.ndarray:
        """Correct lens distortion in a developed `image`, before it is cropped or rotated."""
        for opcodes in self._opcode_lists:
            for opcode in opcodes:
                if opcode.id == OpcodeId.WARP_RECTILINEAR:
                    image = dng_opcodes.apply_rectilinear_warp(opcode, image)
        return image

    @property
    def crop_box(self) -> np.ndarray:
        """The default crop and any in-camera crop, as sensor (left, top, right, bottom)."""
        top, left, bottom, right = self._active_area
        origin = self._read_numbers(_DEFAULT_CROP_ORIGIN, (0, 0)) + np.array([left, top])
        size = self._read_numbers(_DEFAULT_CROP_SIZE, (right - left, bottom - top))
        user_crop = self._read_numbers(_DEFAULT_USER_CROP, (0, 0, 1, 1)).reshape(2, 2)[:, ::-1]
        return (origin + size * user_crop).ravel()
