"""Exporters for the download buttons. Each writes a file, and returns its path and any notices."""

import warnings
from collections.abc import Callable
from pathlib import Path

from trgan import Photo, images
from trgan.direction.direction import SkyWarning
from trgan.export import animation, lut
from trgan.studio import storage
from trgan.studio.session import EditSession

Download = tuple[Path, list[str]]
Exporter = Callable[[EditSession], Download]

ANIMATION_SIZE = 640  # longer edge, in pixels
ANIMATION_FRAME_COUNT = 16

# The exporters return these warnings as notices.
for category in SkyWarning, lut.OmissionWarning:
    warnings.filterwarnings("ignore", category=category, module=__name__)


def export_image(session: EditSession) -> Download:
    image_id = session.request.picture
    image = (
        session.render_image()
        if isinstance(image_id, int)
        else session.cached_model.edit_full_size(image_id, session.direction)[0]
    )
    path = storage.create_output_path(session.output_stem + session.output_format.suffix)
    images.save(image, path)
    return path, images.losses(image)


def export_animation(session: EditSession) -> Download:
    source = session.get_input()
    source = source.preview(ANIMATION_SIZE) if isinstance(source, Photo) else source
    frames = animation.Frames(session.model, source, session.direction, 1.0, ANIMATION_FRAME_COUNT)
    animation.save(frames, path := storage.create_output_path(f"{session.output_stem}.gif"))
    return path, []


def export_direction(session: EditSession) -> Download:
    session.direction.save(path := storage.create_output_path(f"{session.direction_stem}.json"))
    if any(not sky.credit for sky in session.direction.skies):
        return path, ["It holds the skies of your pictures, and nothing else of them."]
    return path, []


def export_lut(session: EditSession) -> Download:
    photos = [source] if isinstance(source := session.get_input(), Photo) else []
    table = lut.fit(session.model, session.direction, photos=photos)
    lut.save(table, path := storage.create_output_path(f"{session.direction_stem}.cube"))
    omissions = lut.describe_omissions(session.direction)
    return path, [omissions] if omissions else []


EXPORTERS: dict[str, Exporter] = {  # by endpoint name
    "image": export_image,
    "gif": export_animation,
    "direction": export_direction,
    "cube": export_lut,
}
