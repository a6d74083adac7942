"""TrGAN: show it a before and an after picture, and it applies that change to another."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Direction", "Photo", "Scene", "TrGAN", "TrGANError", "animation", "lut", "video"]

if TYPE_CHECKING:
    from trgan import video
    from trgan.direction import Direction
    from trgan.errors import TrGANError
    from trgan.export import animation, lut
    from trgan.model import TrGAN
    from trgan.render.photo import Photo
    from trgan.scene import Scene
else:
    # Imported on first use: importing torch takes seconds, and `trgan --help` does not need it.
    _MODULES = {
        "Direction": "direction",
        "Photo": "render.photo",
        "Scene": "scene",
        "TrGAN": "model",
        "TrGANError": "errors",
    }

    def __getattr__(name: str) -> object:
        if name in ("animation", "lut"):
            return import_module(f"trgan.export.{name}")
        if name == "video":
            return import_module("trgan.video")
        if name not in _MODULES:
            raise AttributeError(f"module 'trgan' has no attribute {name!r}")
        return getattr(import_module(f"trgan.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
