"""The bundled design: how its networks analyse, edit and invert."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from trgan.designs.design import single
from trgan.direction import Change, Direction
from trgan.errors import TrGANError
from trgan.networks import codes, filters, inversion
from trgan.networks.placement import as_input, own_precision
from trgan.networks.regions.adapter import Adapter
from trgan.networks.regions.generator import TRUNK, Generator
from trgan.networks.regions.latents import Inverter, Prior
from trgan.networks.regions.learner import Learner, Segmentation
from trgan.networks.regions.rerenderer import Rerenderer
from trgan.networks.regions.segmenter import Pyramid
from trgan.networks.resampling import resize
from trgan.networks.state.encoder import StateEncoder
from trgan.networks.state.names import EXTRA_REGIONS, REGIONS, supports_state_networks
from trgan.networks.state.parser import INPUT_SIZE
from trgan.networks.state.renderer import StateRenderer
from trgan.render import adaptation, examples, upsampling
from trgan.render.analysis import Analysis
from trgan.render.editor import Edit, Editor
from trgan.render.examples import Example
from trgan.render.layout import Layout, Parsing
from trgan.render.look_blending import LookBlender
from trgan.render.photo import MEDIUM_SIDE, Photo
from trgan.render.state_change import StateEditor
from trgan.scene import Scene

CHUNK = 8192  # pixels through the rerenderer at once, so that its activations stay in the cache


@dataclass(frozen=True)
class Regions:
    """A code is a quality of a region, such as how light the sky is."""

    names: Sequence[str]  # of the codes' dims
    learner: Learner
    rerenderer: Rerenderer
    generator: Generator
    inverter: Inverter
    prior: Prior
    adapter: Adapter | None
    state_encoder: StateEncoder | None
    state_renderer: StateRenderer | None
    directions: Mapping[str, Direction]  # the named ones, which include the waypoints

    layer_names = codes.LAYERS
    photo_layers = range(len(codes.LAYERS))[codes.LOOK]

    @staticmethod
    def build(config: Mapping[str, Any]) -> dict[str, nn.Module | None]:
        dims, latent = len(config["regions"]), config["generator_latent"]
        full, mirrored = config["generator_full"], config["generator_mirrored"]
        width, depth = config["state_encoder_width"], config["state_encoder_depth"]
        if depth and not supports_state_networks(config["learner_pretrained"], config["regions"]):
            raise TrGANError(
                f"A state encoder needs a pretrained learner with the regions {', '.join(REGIONS)}."
            )
        return {
            "learner": Learner(
                config["regions"],
                config["learner_channels"],
                config["learner_width"],
                config["learner_pretrained"],
            ),
            "rerenderer": Rerenderer(dims, config["rerenderer_width"]),
            "generator": Generator(dims, latent, config["generator_channels"], full, mirrored),
            "inverter": Inverter(dims, latent, config["inverter_width"], full),
            "prior": Prior(dims, config["prior_components"]),
            "adapter": Adapter(dims, views) if (views := config["adapter_views"]) else None,
            "state_encoder": StateEncoder(width, depth) if depth else None,
            "state_renderer": StateRenderer() if depth else None,
        }

    @property
    def code_names(self) -> list[list[str]]:
        return codes.code_names(self.names)

    @property
    def regions(self) -> list[str]:
        missing = [] if self.state_encoder else [*EXTRA_REGIONS]
        missing += [] if self.learner.has_mattes else [codes.PEOPLE]
        return [name for name in codes.mask_names(self.names) if name not in missing]

    @property
    def side(self) -> int:
        return self.learner.segmenter.side

    def analyse(self, small: Tensor, medium: Tensor) -> tuple[Tensor, Analysis]:
        small = as_input(small[None], self.learner)
        seen = self.learner.segment(small)
        cells = self.learner.cells(small, seen.regions)
        t = self.learner.complete(codes.measure(small, self.learner.masks(small, *cells)))
        seen = Segmentation(*map(single, seen))
        # An example's square is only measured, for which every other pixel is enough.
        step = 2 if small.shape[2:] == (Pyramid.side,) * 2 else 1
        layout = Layout(
            single(small)[:, ::step, ::step].contiguous(),
            self.names,
            seen,
            self.learner.has_mattes,
            medium,
            self._mattes,
            self._parse_scene if self.state_encoder else None,
        )
        analysis = Analysis(layout, single(t), (single(cells[0])[None], single(cells[1])[None]))
        return analysis.codes, analysis

    @torch.no_grad()
    def _mattes(self, medium: Tensor) -> Tensor:
        pictures = as_input(medium[None], self.learner)
        return single(self.learner.segment(pictures, MEDIUM_SIDE).mattes)

    @torch.no_grad()
    def _parse_scene(self, medium: Tensor, small: Tensor) -> Parsing:
        encoder, renderer = self.state_encoder, self.state_renderer
        assert encoder and renderer
        images = resize(as_input(medium[None], encoder), INPUT_SIZE)
        with own_precision(encoder):
            tokens = encoder.backbone(images)
            outputs = *encoder.parser(images, tokens), encoder.predict_state(images, tokens)
            shading = renderer.shading(as_input(small[None], renderer))
        return Parsing(*map(single, (*outputs, shading)))

    def change(self, before: Example, after: Example, grade: bool) -> Change:
        return examples.between(before, after, grade)

    def edit(self, photo: Photo, direction: Direction) -> Edit | None:
        assert photo.analysis
        analysis = photo.analysis
        if not any(
            excluded or x.pulls or x.offset.any() for excluded, x in direction.parts.items()
        ):
            analysis = analysis.without_parser
        state_editor = StateEditor(analysis, self.state_renderer) if self.state_renderer else None
        blender = LookBlender(analysis, self._complete, state_editor)
        waypoints = self.directions if state_editor else {}
        edit = Editor(analysis, partial(self._rerender, photo), blender, waypoints).edit(direction)
        if edit and self.adapter:
            return adaptation.correct(edit, direction, analysis, self.adapter)
        return edit

    def _rerender(self, photo: Photo, change: Tensor, at_half_size: bool) -> Tensor:
        assert photo.analysis
        picture, pixels = photo.analysis.half_features if at_half_size else photo.analysis.features
        pixels, own, change = (
            as_input(x, self.rerenderer) for x in (pixels, photo.codes[None], change[None])
        )
        change = self.rerenderer.limit(own, change)
        with own_precision(self.rerenderer):
            chunks = [self.rerenderer(chunk, own, change) for chunk in pixels.split(CHUNK, 1)]
        shift = single(torch.cat(chunks, 1)).T.reshape(picture.shape)
        if at_half_size:
            return filters.through(upsampling.fit(picture, shift), photo.small)
        return shift

    def _complete(self, t: Tensor) -> Tensor:
        return single(self.learner.complete(as_input(t[None], self.learner)))

    def move(self, t: Tensor, direction: Direction, strength: float | Tensor) -> Tensor:
        """A look that has no before draws the codes to its own."""
        t = as_input(t, self.rerenderer)
        change = direction.codes.to(t)
        for spared, part in direction.parts.items():
            for pull in (pull for pull in part.pulls if pull.before is None):
                reach = pull.weights[:, None] * direction.reach(spared)
                reach[codes.COVER] = 0  # the place stays
                change = change + reach.to(t) * (pull.after.codes.to(t) - t)
        return t + self.rerenderer.ease(t[None], strength * change[None])[0]

    def draw(self, scene: Scene) -> Tensor:
        z, t = (as_input(x[None], self.generator) for x in (scene.z, scene.t))
        rng = torch.Generator().manual_seed(scene.noise)
        sketch = None if scene.sketch is None else as_input(scene.sketch[None], self.generator)
        if z.dtype == torch.float64:  # the generator takes its softmax in float32
            weights = {name: x.float() for name, x in self.generator.named_parameters()}
            inputs = z.float(), t.float(), rng, None, None if sketch is None else sketch.float()
            return functional_call(self.generator, weights, inputs)[0]
        with own_precision(self.generator):
            return self.generator(z, t, rng, sketch=sketch)[0]

    def invert(self, square: Tensor) -> Scene:
        square = as_input(square[None], self.learner)
        masks, t = self.learner.analyse(square)
        z = self.inverter(square, masks)
        if self.inverter.sketcher:
            return Scene(single(z), single(t), sketch=single(self.inverter.sketcher(square, masks)))
        found = {"z": z, "t": t, "sketch": z.new_zeros(1, *self.generator.sketch_shape)}
        # The trunk is quick to search. Then the whole is matched, but not down to its grain.
        whole, trunk = self.generator.size, min(TRUNK, self.generator.size)
        for size, side, steps in (trunk, trunk, 30), (whole, max(trunk, whole // 2), 12):
            draw = partial(self.generator, size=size)
            found = inversion.refine(draw, square, side, steps, **found)
        return Scene(single(found["z"]), single(found["t"]), sketch=single(found["sketch"]))
