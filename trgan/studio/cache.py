"""LRU caches of analyzed previews, thumbnails and directions."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from PIL import Image

from trgan import Direction, Photo, TrGAN, TrGANError, images
from trgan.images import DeepImage
from trgan.images.formats import BY_SUFFIX
from trgan.images.reading import load_both
from trgan.studio import storage
from trgan.studio.request import DirectionSource

PREVIEW_SIZE = 900  # longer edge, in pixels
THUMBNAIL_SIZE = 280  # longer edge, in pixels
CACHE_SIZE = 32  # entries in each of a model's preview and direction caches
LOSSY_FORMATS = "JPEG", "HEIF", "WEBP", "AVIF"


class OutputFormat(NamedTuple):
    """The file format of a full-size download."""

    suffix: str
    is_16_bit: bool

    @classmethod
    def from_photo(cls, file_id: str, photo: Photo) -> Self:
        """Select JPEG for an opaque lossy input, and otherwise PNG at the input's bit depth."""
        input_format = BY_SUFFIX.get(Path(file_id).suffix.lower(), "JPEG")
        if input_format in LOSSY_FORMATS and photo.image.mode != "RGBA":
            return cls(".jpg", False)
        return cls(".png", photo.deep is not None)


class Previews(NamedTuple):
    """An analyzed photo at `PREVIEW_SIZE` and `THUMBNAIL_SIZE`, and the format of its download."""

    preview: Photo
    thumbnail: Photo
    output_format: OutputFormat


@lru_cache(4 * CACHE_SIZE)
def load_thumbnail(path: Path) -> Image.Image:
    """Return the unedited thumbnail. Raises `TrGANError` if unreadable or over `MAX_PIXELS`."""
    return images.reduced(path, THUMBNAIL_SIZE, storage.MAX_PIXELS)


class CachedModel:
    """A model with caches shared by all clients. Keys include each upload's unguessable hash."""

    def __init__(self, name: str, model: TrGAN) -> None:
        self.name = name
        self.model = model
        self.get_previews = lru_cache(CACHE_SIZE)(self._create_previews)
        self.get_direction = lru_cache(CACHE_SIZE)(self._compute_direction)

    @property
    def regions(self) -> list[str]:
        return [] if self.model.is_paper else self.model.regions

    def edit_full_size(
        self, file_id: str, direction: Direction
    ) -> tuple[Image.Image | DeepImage, str]:
        """Return the edited full-size photo, which is never cached, and its output suffix."""
        photo = self._analyze_file(file_id)
        suffix, is_16_bit = OutputFormat.from_photo(file_id, photo)
        return (self.model.edit_deep if is_16_bit else self.model.edit)(photo, direction), suffix

    def _analyze_file(self, file_id: str) -> Photo:
        image, image_16_bit = load_both(storage.resolve_file(file_id), storage.MAX_PIXELS)
        return self.model.analyse(image_16_bit or image)

    def _create_previews(self, file_id: str) -> Previews:
        photo = self._analyze_file(file_id)
        preview = photo.preview(PREVIEW_SIZE)
        output_format = OutputFormat.from_photo(file_id, photo)
        return Previews(preview, preview.preview(THUMBNAIL_SIZE), output_format)

    def _compute_direction(self, source: DirectionSource) -> Direction:
        if source.name is not None:
            if source.name not in self.model.directions:
                raise TrGANError(
                    f"The model {self.name} has no direction “{source.name}”: choose another."
                )
            return self.model.directions[source.name]
        paths = [storage.resolve_file(file_id) for file_id in source.file_ids]
        if source.is_lut:
            return self.model.direction_from_lut(paths[0])
        if source.saved:
            direction = Direction.load(paths[0])
            if direction.learner != self.model.fingerprint:
                raise TrGANError(f"{paths[0]} was made with another model than {self.name}.")
            self.model.check(direction := self.model.adopt(direction))
            return direction
        for path in paths:
            load_thumbnail(path)  # enforces `MAX_PIXELS` before the model decodes the file
        return self.model.look(*paths) if source.reference else self.model.direction(*paths)
