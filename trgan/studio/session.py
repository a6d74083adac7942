"""Resolves an `EditRequest` to its direction and image, for previews and downloads alike."""

import re
from functools import cached_property

import torch
from PIL import Image

from trgan import Direction, Photo, Scene
from trgan.direction.effects import PARTS
from trgan.export import animation
from trgan.studio import storage
from trgan.studio.cache import CachedModel, OutputFormat
from trgan.studio.request import ALL_CODES, EditRequest, get_stem


def _sanitize_filename(name: str) -> str:
    """Return `name` as a portable filename component of at most 90 bytes."""
    return re.sub(r"[^\w+.]+", "-", name).strip("-.").encode()[:90].decode(errors="ignore")


class EditSession:
    """One request bound to its model. Raises `UploadExpiredError` if a file is missing."""

    def __init__(self, cached_model: CachedModel, request: EditRequest) -> None:
        storage.require_files(request.file_ids)  # never serve an expired upload from a cache
        self.cached_model = cached_model
        self.model = cached_model.model
        self.request = request
        self.excluded_layers = [x for x in self.model.layer_names if x in request.layers_off]
        self.excluded_regions = [x for x in cached_model.regions if x in request.protected]
        self.excluded_components = [x for x in PARTS if x in request.parts_off]

    @cached_property
    def manual_offsets(self) -> dict[tuple[int, int], float]:
        """The nonzero offsets by (layer index, code index), each including `ALL_CODES`."""
        offsets = {}
        for layer_index, code_names in enumerate(self.model.code_names):
            values = self.request.codes.get(self.model.layer_names[layer_index], {})
            for code_index, code_name in enumerate(code_names):
                if offset := round(values.get(ALL_CODES, 0) + values.get(code_name, 0), 6):
                    offsets[layer_index, code_index] = offset
        return offsets

    @cached_property
    def direction(self) -> Direction:
        """The sum of the weighted sources and the manual offsets, with exclusions applied."""
        codes = torch.zeros(len(self.model.layer_names), len(self.model.code_names[0]))
        for index, offset in self.manual_offsets.items():
            codes[index] = offset
        terms = [
            change.strength * self.cached_model.get_direction(change.source)
            for change in self.request.changes
        ]
        if self.manual_offsets or not terms:
            terms.append(self.model.direction_from_codes(codes))
        direction = sum(terms[1:], terms[0])
        exclusions = self.excluded_layers, self.excluded_regions, self.excluded_components
        if any(exclusions):
            direction = direction.without(*exclusions)
        return direction.without_sky() if self.request.keep_sky else direction

    def get_input(self, is_thumbnail: bool = False) -> Photo | Scene:
        """Return the scene, or the analyzed photo at preview or thumbnail size."""
        if isinstance(image_id := self.request.picture, int):
            return self.model.scene(image_id)
        previews = self.cached_model.get_previews(image_id)
        return previews.thumbnail if is_thumbnail else previews.preview

    def render_image(self, is_thumbnail: bool = False) -> Image.Image:
        return animation.draw(self.model, self.get_input(is_thumbnail), self.direction)

    @property
    def direction_stem(self) -> str:
        """The filename stem of a direction or LUT download, such as `sunset+fog`."""
        slugs = [
            f"{'reversed-' if change.strength < 0 else ''}{change.source.slug}"
            for change in self.request.changes
        ]
        return _sanitize_filename("+".join(slugs)) or "trgan"

    @property
    def output_stem(self) -> str:
        """The filename stem of an image or animation download, such as `lake-sunset+fog`."""
        if isinstance(image_id := self.request.picture, int):
            return f"scene-{image_id}-{self.direction_stem}"
        return f"{_sanitize_filename(get_stem(image_id)) or 'photo'}-{self.direction_stem}"

    @property
    def output_format(self) -> OutputFormat:
        if isinstance(image_id := self.request.picture, int):
            return OutputFormat(".png", False)
        return self.cached_model.get_previews(image_id).output_format
