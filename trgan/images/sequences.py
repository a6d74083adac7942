"""Reading and writing all frames of an animation, or all pages of a TIFF."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import Base

from trgan.errors import TrGANError
from trgan.images import catalogue, formats, reading, saving

ANIMATION_FORMATS = "PNG", "WEBP", "AVIF"  # which can be written; GIF can only be read
DEFAULT_DURATION = 100  # milliseconds; browsers use it for a frame that declares none
AUXILIARY_PAGE_FLAGS = 0b101  # of NewSubfileType: a thumbnail or a mask


@dataclass(frozen=True)
class ImageSequence:
    """Loaded images. `durations` are in milliseconds, and are None for the pages of a TIFF."""

    frames: list[Image.Image]
    durations: list[float] | None
    play_count: int  # 0 loops forever


def load_sequence(source: Path, target: Path) -> ImageSequence | None:
    """Return the frames of `source`, or None unless it has several that `target` can store.

    Raises:
        TrGANError: The file is damaged, or its frames together exceed `reading.LIMIT` pixels.
    """
    target_format = formats.BY_SUFFIX.get(target.suffix.lower())
    with reading.open_source(source, reading.LIMIT) as (stored, file):
        is_animation = stored.format in ("GIF", *ANIMATION_FORMATS)
        can_store = (
            target_format in ANIMATION_FORMATS
            if is_animation
            else stored.format == target_format == "TIFF"
        )
        if not can_store or len(indices := _list_frame_indices(stored)) < 2:
            return None
        play_count = _get_play_count(stored)
        frames: list[Image.Image] = []
        durations, pixel_count = [], 0
        for index in indices:
            stored.seek(index)
            if formats.get_bit_depth(stored, formats.header(file)) > 8:
                return None
            if (pixel_count := pixel_count + stored.width * stored.height) > reading.LIMIT:
                raise TrGANError(
                    f"The {len(indices)} frames of {source} are together over the limit of "
                    f"{reading.LIMIT / 1e6:g} megapixels."
                )
            frames.append(reading.load(stored).copy())  # the next seek reuses the pixel buffer
            durations.append(stored.info.get("duration") or DEFAULT_DURATION)
    return ImageSequence(frames, durations if is_animation else None, play_count)


def _list_frame_indices(stored: Image.Image) -> list[int]:
    """Exclude an APNG's fallback image, and a TIFF's thumbnails and masks."""
    indices = range(int(stored.info.get("default_image", 0)), getattr(stored, "n_frames", 1))
    return [index for index in indices if not _is_auxiliary_page(stored, index)]


def _is_auxiliary_page(stored: Image.Image, index: int) -> bool:
    if stored.format != "TIFF":
        return False
    stored.seek(index)
    return bool(stored.getexif().get(Base.NewSubfileType, 0) & AUXILIARY_PAGE_FLAGS)


def _get_play_count(stored: Image.Image) -> int:
    """A GIF counts repetitions after the first play, and plays once if it declares no count."""
    if stored.format != "GIF":
        return stored.info.get("loop", 0)
    repetition_count = stored.info.get("loop")
    return 0 if repetition_count == 0 else 1 + (repetition_count or 0)


def save_sequence(
    sequence: ImageSequence,
    path: Path,
    stamp: str,
    *,
    overwrite: bool = False,
    keep_gps: bool = False,
    quality: int | None = None,
) -> None:
    """Write `sequence` atomically, with the metadata of its first frame and the rerun `stamp`.

    Raises:
        TrGANError: The format cannot hold a frame, `path` exists, or the write fails.
    """
    has_alpha = sequence.durations and any(frame.mode == "RGBA" for frame in sequence.frames)
    first, *others = [
        frame.convert("RGBA" if has_alpha else frame.mode) for frame in sequence.frames
    ]
    options: dict[str, Any] = {"save_all": True, "append_images": others}
    if sequence.durations:
        options |= {"duration": list(map(round, sequence.durations)), "loop": sequence.play_count}
    else:
        for page in others:  # or each would inherit the first page's profile and tags
            page.encoderinfo = {  # type: ignore[attr-defined]
                "tiffinfo": {},
                "icc_profile": page.info.get("icc_profile"),
                "dpi": page.info.get("dpi"),
            }
    first.info[catalogue.STAMP] = stamp
    saving.write_image(first, path, overwrite, keep_gps, quality, options)
