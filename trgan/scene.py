"""A generated picture, as its codes."""

import os
import reprlib
from dataclasses import dataclass, fields, replace
from math import isfinite
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from trgan.errors import TrGANError
from trgan.utils.files import tensor_metadata, writing

FORMAT = {"format": "trgan-scene", "version": "1"}
MAX_BYTES = 64_000_000


@dataclass(frozen=True, eq=False)
class Scene:
    """What `TrGAN.generate` draws. Use `dataclasses.replace` to set codes by hand."""

    z: Tensor  # (latent,): the place
    t: Tensor  # (layers, dims): its cover, weather, light and colour
    noise: int = 0  # the seed of its fine detail
    sketch: Tensor | None = None  # the shapes of an inverted photo, which z is too small for

    @property
    def tensors(self) -> dict[str, Tensor]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}

    def check(self, model: str, **shapes: tuple[int, ...]) -> None:
        """Refuse to be drawn by a model whose codes have other shapes."""
        for name, codes in self.tensors.items():
            if not (shape := shapes[name]):
                raise TrGANError(f"The model {model!r} cannot draw a scene that has a {name}.")
            if codes.shape != shape or not codes.isfinite().all():
                raise TrGANError(
                    f"A scene of the model {model!r} needs finite codes of shape {shape}, "
                    f"and these are {tuple(codes.shape)}, up to {codes.abs().max():g}."
                )

    def interpolate(self, other: "Scene", weight: float) -> "Scene":
        """The scene `weight` of the way to another, with the noise of the nearer one."""
        if not isfinite(weight):
            raise TrGANError(f"A weight must be a finite number, not {weight}.")
        own, others, mixed = self.tensors, other.tensors, {}
        for name, like in (others | own).items():
            # A part that only one of them has fades in or out.
            start, end = (x.get(name, torch.zeros_like(like)).to(like) for x in (own, others))
            if start.shape != end.shape:
                raise TrGANError(
                    f"These scenes are from different models: their {name} has the shapes "
                    f"{tuple(start.shape)} and {tuple(end.shape)}."
                )
            mixed[name] = start.lerp(end, weight)
        # The mean of two normal draws is shorter than either, and would be a blander place.
        length = self.z.norm().lerp(other.z.to(self.z).norm(), weight).abs()
        mixed["z"] = mixed["z"] * (length / mixed["z"].norm().clamp(min=1e-12))
        return replace(self if weight < 0.5 else other, **mixed)  # type: ignore[arg-type]

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = True) -> None:
        """Write a safetensors file."""
        tensors = {name: x.detach().cpu().contiguous().clone() for name, x in self.tensors.items()}
        with writing(path, overwrite) as draft:
            draft.write_bytes(safetensors.torch.save(tensors, FORMAT | {"noise": str(self.noise)}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Scene":
        try:
            with Path(path).open("rb") as file:
                content = file.read(MAX_BYTES)
            tensors, metadata = safetensors.torch.load(content), tensor_metadata(content)
            noise = int(metadata.pop("noise"))
            scene = cls(**tensors, noise=noise)
        except OSError as error:
            raise TrGANError(f"{path} cannot be read: {error.strerror}.") from error
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise TrGANError(f"{path} is not a TrGAN scene, or is damaged.") from error
        if metadata != FORMAT:
            raise TrGANError(f"{path} is in another format: {reprlib.repr(metadata)}.")
        if not 0 <= noise < 2**64 or not all(x.isfinite().all() for x in tensors.values()):
            raise TrGANError(f"{path} is a damaged scene: one of its numbers is out of range.")
        return scene
