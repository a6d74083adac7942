"""Handlers of the internal endpoints. Responses are JSON, with images inlined as data URIs."""

import base64
import io
from functools import lru_cache

import numpy as np
from PIL import Image
from pydantic import JsonValue

from trgan import images
from trgan.direction import account
from trgan.studio import cache, snippet, storage
from trgan.studio.cache import CachedModel
from trgan.studio.request import EditRequest
from trgan.studio.session import EditSession

JsonObject = dict[str, JsonValue]

LABEL_MAP_SIZE = 96  # width and height of the label map used for hit testing
MIN_AREA_FRACTION = 0.005  # smaller regions are omitted from the overlay
SMALL_OBJECT_REGIONS = "people", "vehicles"  # exempt from `MIN_AREA_FRACTION`


def encode_data_uri(image: Image.Image, format: str, **options: int) -> str:
    image.save(buffer := io.BytesIO(), format, **options)
    return f"data:image/{format.lower()};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _encode_jpeg(image: Image.Image) -> str:
    if image.mode != "RGB":
        image = images.thumbnail(image, image.size)
    if image.width == image.height <= 256:  # a generated scene: upscaling magnifies JPEG artifacts
        return encode_data_uri(image, "JPEG", quality=95, subsampling=0)
    return encode_data_uri(image, "JPEG", quality=88)


def render_preview(session: EditSession) -> JsonObject:
    """Return the preview, its codes and its snippet in one response, so they stay consistent."""
    image = session.render_image()
    return {
        "src": _encode_jpeg(image),
        "aspect_ratio": image.width / image.height,
        "codes": session.direction.codes.double().round(decimals=2).tolist(),
        "snippet": snippet.generate_snippet(session),
    }


def render_thumbnail(session: EditSession) -> JsonObject:
    request_json = session.request.model_dump_json()
    return {"src": _render_cached_thumbnail(session.cached_model, request_json)}


@lru_cache(256)  # every new client requests the same gallery thumbnails
def _render_cached_thumbnail(cached_model: CachedModel, request_json: str) -> str:
    request = EditRequest.model_validate_json(request_json)
    session = EditSession(cached_model, request)
    if isinstance(request.picture, str) and not (request.changes or session.manual_offsets):
        # An unedited photo needs no analysis.
        return _encode_jpeg(cache.load_thumbnail(storage.resolve_file(request.picture)))
    return _encode_jpeg(session.render_image(is_thumbnail=True))


def describe_direction(session: EditSession) -> JsonObject:
    """Describe the first change's direction. The frontend also calls this to validate uploads."""
    if not session.request.changes:
        return {"description": "", "components": {}}
    direction = session.cached_model.get_direction(session.request.changes[0].source)
    components = account.copied(direction.parts.values())
    return {"description": direction.account, "components": {**components}}


def segment_regions(session: EditSession) -> JsonObject:
    """Return the label map, and each visible region's mask and label position."""
    if not session.cached_model.regions:
        return {"regions": [], "label_map": []}
    image_id = session.request.picture
    masks = session.model.masks(
        session.render_image()
        if isinstance(image_id, int)
        else session.cached_model.get_previews(image_id).preview
    )
    size = LABEL_MAP_SIZE, LABEL_MAP_SIZE
    coverages = [np.array(mask.resize(size, Image.Resampling.BOX)) for mask in masks.values()]
    label_map = np.argmax(coverages, 0)
    regions: list[JsonValue] = []
    for index, (name, mask) in enumerate(masks.items()):
        is_inside = label_map == index
        is_small_object = name in SMALL_OBJECT_REGIONS and is_inside.any()
        if is_inside.mean() >= MIN_AREA_FRACTION or is_small_object:
            mask.thumbnail((cache.PREVIEW_SIZE // 2,) * 2)
            mask_uri = encode_data_uri(Image.merge("LA", [mask.point(lambda _: 0), mask]), "PNG")
            x, y = _find_interior_point(is_inside)
            regions.append({"name": name, "index": index, "mask": mask_uri, "x": x, "y": y})
    return {"regions": regions, "label_map": label_map.tolist()}


def _find_interior_point(mask: np.ndarray) -> tuple[float, float]:
    """Return the normalized (x, y) of the median pixel of the last nonempty erosion of `mask`."""
    while mask.any():
        core, padded = mask, np.pad(mask, 1)
        mask = core & padded[2:, 1:-1] & padded[:-2, 1:-1] & padded[1:-1, 2:] & padded[1:-1, :-2]
    coordinates = np.argwhere(core)
    y, x = (coordinates[len(coordinates) // 2] + 0.5) / LABEL_MAP_SIZE
    return float(x), float(y)
