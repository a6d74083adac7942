"""Camera RAW, developed by LibRaw with the camera's white balance.

No other setting adapts to the image, so a grade fitted to one file and its export has the same
effect on every other file from that camera.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base, Interop

from trgan.errors import TrGANError
from trgan.images import colour, raw_metadata
from trgan.images.metadata import MALFORMED_ERRORS
from trgan.utils.extras import require

if TYPE_CHECKING:
    from rawpy import ImageSizes, RawPy

# The `info` key that marks a developed RAW file. Its value is the camera's own rendering as a small
# upright sRGB image, or None if the file embeds none.
CAMERA_PREVIEW = "trgan_camera_preview"

_SUFFIX = re.compile(r"\.(3fr|arw|cr[23w]|dng|erf|iiq|nef|nrw|orf|pef|ra[fw]|rw[2l]|sr[2fw]|x3f)")
_HEADER = re.compile(
    rb"II\*\0....CR|....ftypcrx |......HEAPCCDR|FOVb|FUJIFILMCCD|IIR[OS]|MMOR|IIU\0", re.DOTALL
)
_JPEG_OR_PNG = b"\xff\xd8\xff", b"\x89PNG"
_TIFF = b"II*\0", b"MM\0*"
_SRGB_CURVE = 2.4, 12.92
_PREVIEW_SIZE = 640, 640
_MIN_CROP_FRACTION = 0.55  # of each side; LibRaw's own bound for a plausible maker-note crop


def is_named(path: str | Path) -> bool:
    return bool(_SUFFIX.fullmatch(Path(path).suffix.lower()))


def is_raw(path: Path, file: IO[bytes]) -> bool:
    """Detect a RAW file by its header, or by its suffix, since most are unmarked TIFFs."""
    file.seek(0)
    header = file.read(16)
    if _HEADER.match(header) or (is_named(path) and not header.startswith(_JPEG_OR_PNG)):
        return True
    return header.startswith(_TIFF) and has_raw_tags(_read_tiff_tags(file))


def has_raw_tags(tags: Any) -> bool:
    """Whether a TIFF is a RAW file, of which Pillow would decode only the thumbnail."""
    return Base.DNGVersion in tags or (tags.get(Base.NewSubfileType) == 1 and Base.SubIFDs in tags)


def _read_tiff_tags(file: IO[bytes]) -> Image.Exif:
    tags = Image.Exif()
    file.seek(0)
    tags.load_from_fp(file)
    return tags


class RawFile(Image.Image):
    """The sensor size and the tags of a RAW file that is open and not yet developed."""

    format = "RAW"

    def __init__(self, file: IO[bytes], name: object) -> None:
        require("rawpy", "raw", f"{name} is a camera RAW file, which")
        from trgan.images.dng import DngFile

        super().__init__()
        file.seek(0)
        content = file.read()
        self._name, self._is_half_size = name, False
        self._exif = raw_metadata.read_container_exif(content)
        self._dng = DngFile(content, name) if Base.DNGVersion in self._exif else None
        self._raw: RawPy | None = None
        if self._dng and self._dng.is_jpeg_xl:  # Decoding waits for the caller's size check.
            self._size = self._dng.size
        else:
            self._raw = self._open_libraw(content)
            self._size = self._raw.sizes.width, self._raw.sizes.height
        self._mode, self.info = "RGB", {"bit_depth": 16}

    def _open_libraw(self, content: bytes) -> "RawPy":
        import rawpy

        raw = rawpy.RawPy()
        with self._translate_libraw_errors():
            raw.open_buffer(io.BytesIO(content))
        return raw

    @contextmanager
    def _translate_libraw_errors(self) -> Iterator[None]:
        import rawpy

        try:
            yield
        except rawpy.LibRawError as error:
            raise TrGANError(
                f"{self._name} is a camera RAW file that is damaged, or of a kind that LibRaw "
                f"{'.'.join(map(str, rawpy.libraw_version))} does not know."
            ) from error

    def getexif(self) -> Image.Exif:
        assert self._exif is not None
        return self._exif

    def draft(self, mode: str | None, size: tuple[int, int] | None) -> None:
        """Develop at half size if that covers `size`, which skips demosaicing."""
        self._is_half_size = size is not None and 2 * max(size) <= max(self.size)

    def develop(self) -> np.ndarray:
        """Return cropped, upright uint16 sRGB (height, width, channels), and complete the tags."""
        exif, dng, raw = self.getexif(), self._dng, self._raw
        if raw is None:
            assert dng
            raw = self._open_libraw(dng.decompress())
        # Phones expose for the highlights, and record the compensation in stops.
        stops = float(exif.get(Base.BaselineExposure, 0))
        with raw, self._translate_libraw_errors():
            preview = self._read_preview(raw)
            raw_metadata.add_libraw_tags(exif, raw)
            sizes = raw.sizes
            if dng:
                dng.apply_pixel_opcodes(raw)
            image = raw.postprocess(
                use_camera_wb=True,
                no_auto_bright=True,
                adjust_maximum_thr=0,
                exp_shift=2 ** np.clip(stops, -2, 3) if abs(stops) > 0 else None,
                exp_preserve_highlights=1,
                gamma=_SRGB_CURVE,
                output_bps=16,
                half_size=self._is_half_size,
                user_flip=0,
            )
        if dng:
            image = _crop_image(dng.apply_warp_opcodes(image), dng.crop_box, sizes)
        elif _has_maker_crop(sizes):
            origin = np.array([sizes.crop_left_margin, sizes.crop_top_margin])
            corner = np.add(origin, (sizes.crop_width, sizes.crop_height))
            image = _crop_image(image, np.concatenate([origin, corner]), sizes)

        # The developed image is upright sRGB, whatever the camera set for its JPEGs.
        exif.pop(Base.Orientation, None)
        exif.get_ifd(IFD.Exif).pop(IFD.Interop, None)
        if Base.ColorSpace in exif.get_ifd(IFD.Exif):
            exif.get_ifd(IFD.Exif)[Base.ColorSpace] = 1
        self.info["xmp"] = exif.get(Base.XMLPacket)
        self.info[CAMERA_PREVIEW] = preview and Image.fromarray(
            _apply_flip(np.asarray(preview), sizes.flip)
        )
        return _apply_flip(image, sizes.flip)

    def _read_preview(self, raw: "RawPy") -> Image.Image | None:
        """Decode the embedded preview to small sRGB, and add its tags to the file's."""
        import rawpy

        if self._dng and self._dng.has_converter_preview:
            return None
        # A missing or damaged preview must not prevent development.
        errors = rawpy.LibRawError, Image.DecompressionBombError, RuntimeError, *MALFORMED_ERRORS
        with suppress(*errors):
            data: np.ndarray | bytes | None
            if self._dng and self._dng.is_jpeg_xl:
                data = self._dng.read_preview()
            else:
                data = raw.extract_thumb().data
            if data is None:
                return None
            if isinstance(data, bytes):
                preview: Image.Image = Image.open(io.BytesIO(data), formats=["JPEG"])
                raw_metadata.add_preview_tags(self.getexif(), preview)
            else:
                preview = Image.fromarray((data >> 8 * (data.itemsize - 1)).astype(np.uint8))
            preview.thumbnail(_PREVIEW_SIZE, Image.Resampling.BILINEAR, reducing_gap=1)
            interop = self.getexif().get_ifd(IFD.Exif).get(IFD.Interop, {})
            if not self._dng and interop.get(Interop.InteropIndex) == "R03":
                preview.info.setdefault("icc_profile", colour.make_profile("Adobe RGB"))
            return colour.to_srgb(preview.convert("RGB"))
        return None


def _has_maker_crop(sizes: "ImageSizes") -> bool:
    """Whether LibRaw found a plausible default crop, on a sensor whose grid it does not rotate."""
    return (
        _MIN_CROP_FRACTION * sizes.width <= sizes.crop_width
        and _MIN_CROP_FRACTION * sizes.height <= sizes.crop_height
        and max(sizes.width, sizes.crop_left_margin + sizes.crop_width) <= sizes.raw_width
        and max(sizes.height, sizes.crop_top_margin + sizes.crop_height) <= sizes.raw_height
    )


def _crop_image(image: np.ndarray, box: np.ndarray, sizes: "ImageSizes") -> np.ndarray:
    """Crop a developed `image` of any scale to a sensor `box`. An empty box is ignored."""
    corners = box.reshape(2, 2) - (sizes.left_margin, sizes.top_margin)
    corners = corners * image.shape[1::-1] / (sizes.width, sizes.height)
    left, top, right, bottom = np.floor(corners + 0.5).clip(0).astype(int).ravel()
    cropped = image[top:bottom, left:right]
    return cropped if cropped.size else image


def _apply_flip(image: np.ndarray, flip: int) -> np.ndarray:
    """Apply LibRaw's `flip` bits: 1 mirrors columns, 2 mirrors rows, and 4 then transposes."""
    image = image[:: -1 if flip & 2 else 1, :: -1 if flip & 1 else 1]
    return image.swapaxes(0, 1) if flip & 4 else image
