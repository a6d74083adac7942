"""TrGAN: the learner, the rerenderer and the generator behind one set of calls."""

import copy
import os
import reprlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import cache, partial
from numbers import Integral
from pathlib import Path
from typing import ClassVar, Literal, Self, cast, overload

import numpy as np
import torch
from diffusers.configuration_utils import register_to_config
from PIL import Image
from torch import Tensor

from trgan import images, tables
from trgan.designs import DESIGNS, Design
from trgan.direction import Change, Direction, load_named, save_named
from trgan.direction.direction import EVERYWHERE
from trgan.direction.grade import Grade, Table
from trgan.direction.look import SKY_SIDE
from trgan.errors import TrGANError
from trgan.hub import HubModel, fingerprints
from trgan.hub.model import PRETRAINED
from trgan.hub.model_files import CONFIG
from trgan.images import DeepImage, Source, batches
from trgan.images.batches import Output, OutputType, Pixels, Strengths
from trgan.networks.codes import PEOPLE
from trgan.networks.placement import outside_autocast
from trgan.networks.state.names import EXTRA_REGIONS, supports_state_networks
from trgan.render import differentiable, examples, masks, painted, scene_regions
from trgan.render.analysis import Analysis
from trgan.render.editor import Edit
from trgan.render.examples import Example
from trgan.render.photo import Photo
from trgan.render.renderer import Renderer
from trgan.scene import Scene
from trgan.utils.files import read_json

DIRECTIONS = "directions.json"
SEEDS = 2**32  # PyTorch ignores higher bits, so larger seeds would repeat scenes

Picture = Source | Photo | Pixels


class TrGAN(HubModel):
    """Finds the change between two pictures, and applies it to a photo or a generated scene.

    >>> model = TrGAN.from_pretrained("landscape")
    >>> night = model.direction("day.jpg", "night.jpg")
    >>> images.save(model.edit("photo.jpg", night, strength=0.8), "dusk.jpg")
    """

    extra_files = (DIRECTIONS,)
    implied: ClassVar = {
        "design": "regions",
        "learner_pretrained": False,
        "code_space": None,
        "generator_full": False,
        "adapter_views": 0,
        "generator_mirrored": True,
        "state_encoder_width": 0,
        "state_encoder_depth": 0,
    }

    @register_to_config
    def __init__(
        self,
        regions: Sequence[str] = ("region 1", "region 2", "region 3", "region 4"),
        learner_channels: Sequence[int] = (8, 16, 16),
        learner_width: int = 32,
        rerenderer_width: int = 16,
        generator_latent: int = 16,
        generator_channels: Sequence[int] = (32, 32, 16, 16),
        inverter_width: int = 32,
        prior_components: int = 4,
        design: str = "regions",
        learner_pretrained: bool = False,
        code_space: str | None = None,
        generator_full: bool = False,
        adapter_views: int = 0,
        generator_mirrored: bool = True,
        state_encoder_width: int = 0,
        state_encoder_depth: int = 0,
    ) -> None:
        """The defaults make a very small model. `regions` names the dims of every layer.

        `design="paper"` gives the networks as published, which have no inverter and a fixed prior.
        `code_space` names what the codes mean, where that outlives the learner's weights.
        `generator_full` gives the wider kind of generator, which can redraw a photo from a sketch.
        `adapter_views` is the number of camera views in the adapter of a stored fine-tuned model.
        `generator_mirrored` hides the margin of a generator that may have learnt to draw borders.
        `state_encoder_depth` above 0 adds the state encoder and the state renderer.
        """
        super().__init__()
        if design not in DESIGNS:
            raise TrGANError(f"The design is {design!r}, not 'regions' or 'paper'.")
        for name, network in DESIGNS[design].build(self.config).items():
            self.add_module(name, network)
        self._instance = secrets.token_hex(8)
        self.directions: dict[str, Direction] = {}
        self.eval()

    @classmethod
    def _read(cls, folder: Path, variant: str | None, dtype: torch.dtype | None) -> Self:
        """A model of the kind of `landscape` that predates state networks gets the bundled ones."""
        model = super()._read(folder, variant, dtype)
        is_outdoor = supports_state_networks(
            model.config["learner_pretrained"], model.config["regions"]
        )
        if is_outdoor and "state_encoder_depth" not in read_json(folder / CONFIG):
            model.load_bundled_state_networks()
        return model

    def load_bundled_state_networks(self) -> None:
        """Set the state encoder and the state renderer to those of `landscape`."""
        bundled = TrGAN._read(PRETRAINED / "landscape", None, self.dtype).to(self.device)
        self.state_encoder, self.state_renderer = bundled.state_encoder, bundled.state_renderer
        keys = "state_encoder_width", "state_encoder_depth"
        self.register_to_config(**{key: bundled.config[key] for key in keys})

    def _write_extras(self, folder: Path) -> None:
        for direction in self.directions.values():
            self.check(direction)
        save_named(self.directions, folder / DIRECTIONS)

    def _read_extras(self, folder: Path) -> None:
        named = load_named(folder / DIRECTIONS)
        self.directions = {name: self.adopt(direction) for name, direction in named.items()}

    def list_personal_content(self) -> list[str]:
        skies = [sky for direction in self.directions.values() for sky in direction.skies]
        content = {
            "skies from your photos": any(not sky.credit for sky in skies),
            "outlines of your camera views": self.config["adapter_views"] > 0,
        }
        return [description for description, is_present in content.items() if is_present]

    @property
    def name(self) -> str:
        """What messages and direction files call this model. Its named directions follow it."""
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name
        named = getattr(self, "directions", {})
        self.directions = {key: replace(d, model=name) for key, d in named.items()}

    @property
    def design(self) -> Design:
        """The networks with their types, and the steps in which the designs differ."""
        kind = DESIGNS[self.config["design"]]
        return kind(self.config["regions"], *(getattr(self, x.name) for x in fields(kind)[1:]))

    @property
    def fingerprint(self) -> str:
        """Names the meaning of the codes: the config's `code_space`, or else the learner's weights.

        Those are hashed afresh each time, because PyTorch does not record every way they change.
        """
        return self.config["code_space"] or fingerprints.of(
            self.design.learner, self._weights_metadata
        )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Every cast comes through here. Rounding the weights does not change what codes mean."""
        if not self.config["code_space"] and fn(torch.empty(0)).dtype == torch.bfloat16:
            self._weights_metadata = fingerprints.for_rounded(self.design.learner, self.fingerprint)
        return super()._apply(fn, recurse)  # type: ignore[misc]

    def train(self, mode: bool = True) -> Self:
        """The encoders stay in eval mode: an edit must not use dropout or batch statistics."""
        super().train(mode)  # type: ignore[misc]
        self.learner.eval()
        if self.config["state_encoder_depth"]:
            self.state_encoder.eval()
        return self

    @property
    def is_paper(self) -> bool:
        return self.config["design"] == "paper"

    @property
    def layer_names(self) -> tuple[str, ...]:
        return self.design.layer_names

    @property
    def regions(self) -> list[str]:
        """The names that `masks` gives, and that a direction's `only` and `without` take."""
        return self.design.regions

    @property
    def photo_layers(self) -> range:
        """The layers that change a photo. The others change only generated scenes."""
        return self.design.photo_layers

    @property
    def code_names(self) -> list[list[str]]:
        """For each layer, what its dims stand for: regions, or waves across the frame."""
        return self.design.code_names

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.layer_names), len(self.config["regions"])

    def check(self, direction: Direction) -> None:
        """Raise unless this model's learner found the direction."""
        if not isinstance(direction, Direction):
            raise TrGANError(
                f"{reprlib.repr(direction)} is not a Direction: get one from `direction`, "
                "`directions` or `Direction.load`."
            )
        direction.check(self.fingerprint, self.name, self._shape)
        for name in PEOPLE, *EXTRA_REGIONS:
            if frozenset([name]) in direction.parts and name not in self.regions:
                raise TrGANError(
                    f"The model {self.name!r} cannot find {name}, and so cannot spare them."
                )

    def adopt(self, direction: Direction) -> Direction:
        """The same direction, with the names of this model's regions if its file lacked them."""
        return replace(direction, regions=direction.regions or tuple(self.config["regions"]))

    @outside_autocast
    def encode(self, picture: Picture | Sequence[Picture]) -> Tensor:
        """The picture's codes (layers, dims): the paper's t. A batch adds a first axis."""
        codes = [self._example(one).codes for one in _pictures(picture)]
        return torch.stack(codes) if batches.is_batch(picture) else codes[0]

    @outside_autocast
    def direction(
        self,
        before: Picture | Sequence[Picture],
        after: Picture | Sequence[Picture],
        *,
        grade: bool = True,
    ) -> Direction:
        """The change from one picture to another. Two lists give the mean of their pairs.

        With `grade`, a photo and an edit of it give that edit: its colour map and its effects.
        """
        befores, afters = _pictures(before), _pictures(after)
        if len(befores) != len(afters) or not befores:
            raise TrGANError(
                "A direction needs one or more pairs, "
                f"but got {len(befores)} before and {len(afters)} after pictures."
            )
        pairs = zip(map(self._example, befores), map(self._example, afters), strict=True)
        changes = (self.design.change(*both, grade) for both in pairs)
        return self._direction(examples.total(changes)) / len(befores)

    def _example(self, picture: Picture) -> Example:
        return Example(images.reduced(_source(picture), SKY_SIDE), self.design.side, self._analyse)

    @torch.no_grad()
    def _analyse(self, small: Tensor, medium: Tensor) -> tuple[Tensor, Analysis | None]:
        return self.design.analyse(small, medium)

    def _direction(self, change: Change) -> Direction:
        if not self.config["regions"]:
            raise TrGANError(f"The model {self.name!r} has no codes, and so no directions.")
        regions = tuple(self.config["regions"])
        direction = Direction(
            {EVERYWHERE: change}, self.fingerprint, self.name, regions, self.layer_names
        )
        direction.check(direction.learner, self.name, self._shape)
        return direction

    @outside_autocast
    def look(self, reference: Picture) -> Direction:
        """The way to one picture's look, from wherever a photo starts."""
        if self.is_paper:
            raise TrGANError(f"The model {self.name!r} has no regions, and so needs a pair.")
        return self._direction(examples.toward(self._example(reference)))

    def direction_from_lut(self, path: str | os.PathLike[str]) -> Direction:
        """The grade in a .cube file or a HaldCLUT, which maps sRGB to sRGB."""
        zero = torch.zeros(self._shape)
        grade = Grade(Table.from_lut(tables.read(path)), zero)
        return self._direction(Change(zero, grades=(grade,), relation="a look-up table"))

    def direction_from_codes(self, codes: Tensor) -> Direction:
        """A change of codes (layers, dims). Each code applies to its own region alone."""
        codes = torch.as_tensor(codes).detach().to("cpu", torch.float32, copy=True)
        return self._direction(Change(torch.zeros_like(codes), offset=codes))

    @torch.no_grad()
    @outside_autocast
    def analyse(self, photo: Picture) -> Photo:
        """Decode and analyse a photo once, to edit it many times."""
        name = f"{self.fingerprint} {self._instance}"  # models may share codes and not weights
        if isinstance(photo, Photo) and photo.analysed_by == name:
            return photo
        return Photo.of(photo if isinstance(photo, Photo) else _source(photo), self._analyse, name)

    @outside_autocast
    def masks(self, photo: Picture) -> dict[str, Image.Image]:
        """A grey picture of the photo's size for each region that `only` and `without` take."""
        photo = self.analyse(photo)
        if photo.analysis is None:
            raise TrGANError(f"The model {self.name!r} has no regions.")
        return masks.draw(photo, photo.analysis.layout)

    @overload
    def edit(
        self,
        photo: Source | Photo,
        direction: Direction,
        strength: float = ...,
        *,
        keep_sky: bool = ...,
        mask: Source | Pixels | None = ...,
        output_type: Literal["pil"] | None = ...,
    ) -> Image.Image: ...

    @overload
    def edit(
        self,
        photo: Picture | Sequence[Picture],
        direction: Direction | Sequence[Direction],
        strength: Strengths = ...,
        *,
        keep_sky: bool = ...,
        mask: Source | Pixels | None = ...,
        output_type: OutputType | None = ...,
    ) -> Output: ...

    @outside_autocast
    def edit(
        self,
        photo: Picture | Sequence[Picture],
        direction: Direction | Sequence[Direction],
        strength: Strengths = 1.0,
        *,
        keep_sky: bool = False,
        mask: Source | Pixels | None = None,
        output_type: OutputType | None = None,
    ) -> Output:
        """The photo moved along `direction`, at its own size and in its own colour space.

        With `keep_sky`, its sky changes in light and colour only. A `mask` is a picture of the
        photo's shape, which is white where the photo may change. A batch gives a batch, and
        tensors give tensors unless `output_type` says otherwise.
        """
        output_type = output_type or batches.type_of(photo)
        batches.check_type(output_type)
        edited: list[Image.Image | Tensor] = []
        for one, change, amount in batches.jobs(_pictures(photo), direction, strength):
            renderer, scaled = self._prepare(one, change, amount, keep_sky, mask)
            plan = partial(self._plan, renderer.photo)
            pixels = one if isinstance(one, Tensor | np.ndarray) else None
            if pixels is not None or (isinstance(amount, Tensor) and amount.requires_grad):
                change = change.without_sky() if keep_sky else change
                change = change.select_raw_tables() if renderer.photo.is_raw else change
                edited.append(differentiable.edit(renderer, pixels, plan, change, amount))
            else:
                edited.append(renderer.image(plan(scaled), scaled.grading))
        return batches.output(edited, output_type, batches.is_batch(photo))

    @outside_autocast
    def edit_deep(
        self,
        photo: Source | Photo,
        direction: Direction,
        strength: float = 1.0,
        *,
        keep_sky: bool = False,
        mask: Source | Pixels | None = None,
    ) -> DeepImage:
        """As `edit`, with 16 bits a channel, which `images.save` keeps."""
        renderer, scaled = self._prepare(photo, direction, strength, keep_sky, mask)
        return renderer.deep(self._plan(renderer.photo, scaled), scaled.grading)

    def _prepare(
        self,
        photo: Picture,
        direction: Direction,
        strength: float | Tensor,
        keep_sky: bool,
        mask: Source | Pixels | None,
    ) -> tuple[Renderer, Direction]:
        self.check(direction)
        direction = (direction.without_sky() if keep_sky else direction) * strength
        photo = self.analyse(photo)
        area = None if mask is None else painted.fit(painted.read(mask), photo.image.size)
        return Renderer(photo, area), direction.select_raw_tables() if photo.is_raw else direction

    @torch.no_grad()
    def _plan(self, photo: Photo, direction: Direction) -> Edit | None:
        return self.design.edit(photo, direction)

    def scene(self, seed: int) -> Scene:
        """The scene that a seed stands for."""
        if not isinstance(seed, Integral) or isinstance(seed, bool) or not 0 <= seed < SEEDS:
            raise TrGANError(
                f"A seed must be a whole number from 0 to {SEEDS - 1}, not {reprlib.repr(seed)}."
            )
        rng = torch.Generator().manual_seed(int(seed))
        z = torch.randn(self.design.generator.latent, generator=rng)
        return Scene(z, self.design.prior.typical(rng).float().cpu(), int(seed))

    def truncate(self, scene: int | Scene, psi: float) -> Scene:
        """The truncation trick: at `psi` 1 the scene itself, and at 0 the model's mean scene."""
        scene = self._scene(scene)
        draws = self.design.prior(1024, torch.Generator().manual_seed(0))
        mean = Scene(torch.zeros_like(scene.z), draws.float().mean(0), scene.noise)
        return scene.interpolate(mean, 1 - psi)

    @torch.no_grad()
    @outside_autocast
    def invert(self, photo: Picture) -> Scene:
        """The scene nearest to a photo. It has the photo's shapes and look, not its details."""
        # The search's gradients are too small for 16 bits.
        model = (
            self if next(self.parameters()).dtype == torch.float32 else copy.deepcopy(self).float()
        )
        return model.design.invert(self._example(photo).square)

    @overload
    def generate(
        self,
        scene: int | Scene,
        direction: Direction | None = ...,
        strength: float = ...,
        *,
        output_type: Literal["pil"] = ...,
    ) -> Image.Image: ...

    @overload
    def generate(
        self,
        scene: int | Scene | Sequence[int | Scene],
        direction: Direction | Sequence[Direction] | None = ...,
        strength: Strengths = ...,
        *,
        output_type: OutputType = ...,
    ) -> Output: ...

    @outside_autocast
    def generate(
        self,
        scene: int | Scene | Sequence[int | Scene],
        direction: Direction | Sequence[Direction] | None = None,
        strength: Strengths = 1.0,
        *,
        output_type: OutputType = "pil",
    ) -> Output:
        """Draw a seed or a scene, or a list of them, moved along `direction`: G(z, t + γd).

        With `output_type="pt"`, gradients reach the scene, the strength and the generator.
        """
        batches.check_type(output_type)
        given: list[int | Scene] = batches.listed(scene, 0)
        scenes = [self._scene(one) for one in given]
        drawn = []
        with torch.set_grad_enabled(output_type == "pt" and torch.is_grad_enabled()):
            # One at a time, so that a seed is the same picture in any batch.
            for one, change, amount in batches.jobs(scenes, direction, strength):
                graded = None
                if change is not None:
                    self.check(change)
                    self.check(change * amount)  # which refuses a wild strength
                    change, graded = change.in_scenes()
                picture = self._render_scene(one, change, amount)
                if graded and any(graded.parts.values()):
                    picture = cast(Tensor, self.edit(picture, graded, amount))
                drawn.append(picture)
        return batches.output(drawn, output_type, batches.is_batch(scene, 0))

    def _render_scene(
        self, scene: Scene, direction: Direction | None, strength: float | Tensor
    ) -> Tensor:
        @cache
        def generate_unchanged() -> Tensor:
            return self.design.draw(scene).float().clamp(0, 1)

        def generate_changed(change: Direction | None) -> Tensor:
            if change is None:
                return generate_unchanged()
            moved = replace(scene, t=self.design.move(scene.t, change, strength))
            return self.design.draw(moved).float().clamp(0, 1)

        if direction is None or not any(direction.parts):
            return generate_changed(direction)
        analysis = self.analyse(generate_unchanged().detach()).analysis
        assert analysis  # only a model with regions has directions that exclude some
        return scene_regions.composite_regions(direction, analysis.layout, generate_changed)

    def _scene(self, scene: int | Scene) -> Scene:
        if not isinstance(scene, Scene):
            return self.scene(scene.item() if isinstance(scene, Tensor) else scene)
        generator = self.design.generator
        scene.check(self.name, z=(generator.latent,), t=self._shape, sketch=generator.sketch_shape)
        return scene


def _source(picture: Picture) -> Source:
    if isinstance(picture, Tensor | np.ndarray):
        return images.to_image(batches.to_picture(picture))
    return picture.image if isinstance(picture, Photo) else picture


def _pictures(pictures: Picture | Sequence[Picture]) -> list[Picture]:
    return batches.listed(pictures)
