"""A track's 360° projection and stereo layout: reading them, and attaching them to an output."""

import io
import struct
from dataclasses import dataclass
from enum import IntEnum

import av
import torch
from av.bitstream import BitStreamFilterContext
from torch import Tensor

from trgan.errors import TrGANError
from trgan.video.frames import Rectangle

SEAM_BLEND_FRACTION = 0.125  # of the frame's width, on each side of the seam


class Projection(IntEnum):
    """FFmpeg's AVSphericalProjection."""

    EQUIRECTANGULAR = 0
    CUBEMAP = 1
    EQUIRECTANGULAR_TILE = 2
    HALF_EQUIRECTANGULAR = 3
    RECTILINEAR = 4
    FISHEYE = 5
    PARAMETRIC_IMMERSIVE = 6


class StereoLayout(IntEnum):
    """FFmpeg's AVStereo3DType."""

    MONO = 0
    SIDE_BY_SIDE = 1
    TOP_BOTTOM = 2
    FRAME_SEQUENCE = 3
    CHECKERBOARD = 4
    SIDE_BY_SIDE_QUINCUNX = 5
    ROW_INTERLEAVED = 6
    COLUMN_INTERLEAVED = 7
    UNSPECIFIED = 8


# Matroska's StereoMode with the left eye first, and with the right eye first.
_STEREO_MODES = {
    StereoLayout.MONO: (0, 0),
    StereoLayout.SIDE_BY_SIDE: (1, 11),
    StereoLayout.TOP_BOTTOM: (3, 2),
    StereoLayout.FRAME_SEQUENCE: (13, 14),
    StereoLayout.CHECKERBOARD: (5, 4),
    StereoLayout.ROW_INTERLEAVED: (7, 6),
    StereoLayout.COLUMN_INTERLEAVED: (9, 8),
}
_MP4_LAYOUTS = StereoLayout.MONO, StereoLayout.SIDE_BY_SIDE, StereoLayout.TOP_BOTTOM
_MATROSKA_CODEC_IDS = {
    "h264": b"V_MPEG4/ISO/AVC",
    "hevc": b"V_MPEGH/ISO/HEVC",
    "ffv1": b"V_FFV1",
    "prores": b"V_PRORES",
}


@dataclass(frozen=True)
class SpatialMetadata:
    """The fields of FFmpeg's AVSphericalMapping and AVStereo3D."""

    projection: Projection = Projection.RECTILINEAR
    pose: tuple[int, ...] = (0, 0, 0)  # yaw, pitch and roll, in 16.16 fixed-point degrees
    bounds: tuple[int, ...] = (0, 0, 0, 0)  # left, top, right and bottom, in 0.32 fixed point
    cubemap_padding: int = 0
    layout: StereoLayout | None = None
    is_right_eye_first: bool = False

    @classmethod
    def from_stream(cls, stream: av.VideoStream, frame: av.VideoFrame) -> "SpatialMetadata":
        """Read the container's side data, or else that of the decoded `frame`."""
        side_data = stream.codec_context.coded_side_data
        spherical = side_data.get("spherical") or frame.side_data.get("SPHERICAL")
        stereo = side_data.get("stereo_3d") or frame.side_data.get("STEREO3D")
        fields = (Projection.RECTILINEAR, *[0] * 8)
        if spherical:
            fields = struct.unpack_from("4i5I", bytes(spherical))
        layout, flags = StereoLayout.UNSPECIFIED, 0
        if stereo:
            layout, flags = struct.unpack_from("2i", bytes(stereo))
        return cls(
            Projection(fields[0]),
            fields[1:4],
            fields[4:8],
            fields[8],
            None if layout == StereoLayout.UNSPECIFIED else StereoLayout(layout),
            bool(flags & 1),
        )

    def split_eyes(self, content: Rectangle) -> tuple[Rectangle, ...]:
        """Return the rectangle of each eye that is stored as a separate part of `content`."""
        if self.layout == StereoLayout.SIDE_BY_SIDE:
            center = (content.left + content.right) // 2
            return content._replace(right=center), content._replace(left=center)
        if self.layout == StereoLayout.TOP_BOTTOM:
            center = (content.top + content.bottom) // 2
            return content._replace(bottom=center), content._replace(top=center)
        return (content,)

    def close_seam(self, maps: Tensor) -> Tensor:
        """Make `maps` (..., width) periodic in x if the left and right edges are adjacent."""
        if self.projection != Projection.EQUIRECTANGULAR:
            return maps
        x = torch.linspace(0, 1, maps.shape[-1])
        weights = (1 - x / SEAM_BLEND_FRACTION).clamp(min=0).square() / 2
        return maps + (maps[..., -1:] - maps[..., :1]) * (weights - weights.flip(0))

    def check_format(self, format_name: str, codec_name: str, source_name: object) -> None:
        """Raise `TrGANError` if the muxer `format_name` cannot store these values."""
        projection = f"{self.projection.name.lower().replace('_', ' ')} projection"
        layout = f"{(self.layout or StereoLayout.MONO).name.lower().replace('_', ' ')} stereo"
        if self.projection in (Projection.FISHEYE, Projection.PARAMETRIC_IMMERSIVE):
            raise TrGANError(f"Cannot preserve the {projection} of {source_name}.")
        if self.layout and self.layout not in _STEREO_MODES:
            raise TrGANError(f"Cannot preserve the {layout} layout of {source_name}.")
        is_mp4_layout = not self.layout or (
            self.layout in _MP4_LAYOUTS and not self.is_right_eye_first
        )
        if format_name != "matroska" and not is_mp4_layout:
            raise TrGANError(
                f"Only .mkv can store the {layout} layout and eye order of {source_name}: "
                "name the output .mkv."
            )
        if format_name == "mov" and self.layout and codec_name != "libx264":  # which writes an SEI
            raise TrGANError(
                f"A .mov file can store the {layout} layout of {source_name} only in 8-bit video "
                "without alpha: name the output .mp4 or .mkv."
            )
        is_mov_projection = self.projection in (Projection.EQUIRECTANGULAR, Projection.RECTILINEAR)
        if format_name == "mov" and (any(self.pose) or not is_mov_projection):
            raise TrGANError(
                f"A .mov file cannot store the {projection} and pose of {source_name}: "
                "name the output .mp4 or .mkv."
            )

    def attach_to_stream(self, stream: av.VideoStream) -> None:
        """Set the side data of a new output `stream`. This resets its other codec parameters.

        PyAV can only copy side data from an input stream of the same codec, so the values are
        passed through the header of an in-memory Matroska file.
        """
        if self == SpatialMetadata():
            return
        header = self._build_matroska_header(stream.codec_context.codec.canonical_name)
        with av.open(io.BytesIO(header), "r", "matroska") as template:
            BitStreamFilterContext("null", template.streams.video[0], stream)

    def _build_matroska_header(self, codec_name: str) -> bytes:
        video = [_encode_element(0xB0, 16), _encode_element(0xBA, 16)]  # PixelWidth, PixelHeight
        if self.layout is not None:
            mode = _STEREO_MODES[self.layout][self.is_right_eye_first]
            video.append(_encode_element(0x53B8, mode))  # StereoMode
        if self.projection != Projection.RECTILINEAR:
            video.append(self._build_projection_element())
        track = _encode_element(
            0xAE,  # TrackEntry
            _encode_element(0xD7, 1),  # TrackNumber
            _encode_element(0x83, 1),  # TrackType
            _encode_element(0x86, _MATROSKA_CODEC_IDS[codec_name]),  # CodecID
            _encode_element(0xE0, *video),  # Video
        )
        ebml = _encode_element(0x1A45DFA3, _encode_element(0x4282, b"matroska"))  # DocType
        tracks, cluster = _encode_element(0x1654AE6B, track), _encode_element(0x1F43B675)
        return ebml + _encode_element(0x18538067, tracks, cluster)  # Segment

    def _build_projection_element(self) -> bytes:
        left, top, right, bottom = self.bounds
        if self.projection == Projection.HALF_EQUIRECTANGULAR:  # the central 180° as a tile
            left = right = 2**30
        if self.projection == Projection.CUBEMAP:
            projection_type, private = 2, struct.pack(">3I", 0, 0, self.cubemap_padding)
        else:
            projection_type, private = 1, struct.pack(">5I", 0, top, bottom, left, right)
        pose = [
            _encode_element(0x7673 + axis, struct.pack(">d", angle / 2**16))  # ProjectionPose*
            for axis, angle in enumerate(self.pose)
        ]
        return _encode_element(
            0x7670,  # Projection
            _encode_element(0x7671, projection_type),  # ProjectionType
            _encode_element(0x7672, private),  # ProjectionPrivate
            *pose,
        )


def _encode_element(element_id: int, *values: bytes | int) -> bytes:
    """Encode an EBML element with a 2-byte size. An integer value must fit in one byte."""
    payload = b"".join(bytes([value]) if isinstance(value, int) else value for value in values)
    return element_id.to_bytes(4).lstrip(b"\0") + (0x4000 | len(payload)).to_bytes(2) + payload
