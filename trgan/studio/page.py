"""The Gradio layout: one HTML component, which static/main.js renders from the app config."""

import os
import zlib
from pathlib import Path

import gradio as gr
import numpy as np
from PIL import Image
from pydantic import JsonValue
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from trgan.networks.codes import FRAME, mask_name, wave_orders
from trgan.networks.state.names import EXTRA_REGIONS, get_region_name
from trgan.studio import api, request, storage
from trgan.studio.cache import CachedModel
from trgan.studio.handlers import JsonObject, encode_data_uri

STATIC_DIRECTORY = Path(__file__).with_name("static")
# Cache busting: the URL includes a checksum of the scripts, so browsers never mix two versions.
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(STATIC_DIRECTORY.glob("*.js")))))
STATIC_ROUTE = Mount(f"/studio-{_CHECKSUM:x}", StaticFiles(directory=STATIC_DIRECTORY))

FEATURED_DIRECTIONS = "sunset", "snow", "night", "autumn"  # sorted first in the gallery
EXAMPLE_PAIRS = {"low sun": ("meadow", "sunset"), "blue sky": ("meadow", "peaks")}

BOOTSTRAP_SCRIPT = """
import(`${gradio_config.root}${props.value.static_path}/main.js`)
    .then(({ startApp }) => startApp(element, JSON.parse(JSON.stringify(props.value))));
"""


def build_app(models: dict[str, CachedModel]) -> gr.Blocks:
    # By default Gradio aggregates its event log after each event, even with analytics disabled.
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", str(10**12))
    app_config = {
        "static_path": STATIC_ROUTE.path,
        "models": [_describe_model(cached_model) for cached_model in models.values()],
        "examples": list(storage.EXAMPLES),
        "max_strength": request.MAX_STRENGTH,
        "seed_count": request.SEED_COUNT,
        "max_changes": request.MAX_CHANGES,
        "max_upload_bytes": storage.MAX_UPLOAD_BYTES,
        "file_ttl_minutes": storage.FILE_TTL_SECONDS // 60,
    }
    delete_cache = 60, storage.FILE_TTL_SECONDS
    with gr.Blocks(title="TrGAN", analytics_enabled=False, delete_cache=delete_cache) as app:
        gr.HTML(
            app_config,
            html_template="",
            js_on_load=BOOTSTRAP_SCRIPT,
            apply_default_css=False,
            elem_id="studio",
        )
        api.add_endpoints(models)
    return app.queue(max_size=api.MAX_QUEUE_SIZE, api_open=False)


def _describe_model(cached_model: CachedModel) -> JsonObject:
    model = cached_model.model
    names = sorted(model.directions, key=lambda name: [*FEATURED_DIRECTIONS, name].index(name))
    gallery: list[JsonValue] = [{"label": name, "source": {"name": name}} for name in names]
    for label, (before, after) in EXAMPLE_PAIRS.items():
        gallery.append({"label": label, "source": {"before": before, "after": after}})
    layers: list[JsonValue] = [
        {
            "name": name,
            "applies_to_photos": index in model.photo_layers,
            "codes": _describe_codes(cached_model, index),
        }
        for index, name in enumerate(model.layer_names)
    ]
    regions: list[JsonValue] = [*cached_model.regions]
    return {"name": cached_model.name, "gallery": gallery, "layers": layers, "regions": regions}


def _describe_codes(cached_model: CachedModel, layer_index: int) -> list[JsonValue]:
    """Return each code's name, with its region or an icon of its cosine basis function."""
    names = cached_model.model.code_names[layer_index]
    if not cached_model.regions:
        return [{"name": name} for name in names]
    if layer_index < FRAME.start:
        return [
            {"name": name, "region": mask_name(name), "subregions": _list_subregions(name)}
            for name in names
        ]
    return [
        {"name": name, "basis_icon": _render_basis_icon(*orders)}
        for name, orders in zip(names, wave_orders(len(names)), strict=True)
    ]


def _list_subregions(code_name: str) -> list[JsonValue]:
    """Return the regions that have no codes and use this code instead, as road uses ground."""
    return [region for region in EXTRA_REGIONS if get_region_name(region) == code_name]


def _render_basis_icon(y_order: int, x_order: int) -> str:
    angles = np.linspace(0, np.pi, 20)
    pixels = 128 + 110 * np.outer(np.cos(y_order * angles), np.cos(x_order * angles))
    return encode_data_uri(Image.fromarray(pixels.astype(np.uint8)), "PNG")
