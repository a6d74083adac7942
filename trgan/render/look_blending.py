"""A photo's layers under several pulls: their changes of state, and then their color transfers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from trgan.direction import Pull
from trgan.render import target, tones
from trgan.render.analysis import Analysis
from trgan.render.state_change import StateEditor
from trgan.render.tones import BLACK

EXTRAPOLATION_EXPONENT = 0.4  # past strength 1 a look is only exaggerated, so it grows more slowly


def _get_strength(pull: Pull) -> float:
    return float(pull.weights[pull.weights.abs().argmax()])


def _limit_extrapolation(strength: float) -> float:
    return strength / max(1, abs(strength)) ** (1 - EXTRAPOLATION_EXPONENT)


def _add_log_steps(layers: Tensor, steps: list[Tensor], strengths: list[float]) -> Tensor:
    """Apply log gains to `layers` (layers, 3, h, w). Lights multiply, so their logs are added."""
    start = (layers + BLACK).log()
    tint = start - start.mean(1, keepdim=True)
    total, desaturation = torch.zeros_like(start), torch.zeros_like(start[:, :1])
    darkest, lightest = desaturation.clone(), desaturation.clone()
    fraction = min(1, sum(map(abs, strengths)))  # the path to one whole look is a straight line
    for step, strength in zip(steps, strengths, strict=True):
        power = _limit_extrapolation(strength) / fraction
        total += power * step
        opposition = -(step * tint).sum(1, True) / (tint.square().sum(1, True) + 1e-4)
        desaturation += power * opposition.clamp(0, 1)
        extreme = step.mean(1, True) * math.copysign(max(1, abs(power)), power)
        darkest, lightest = darkest.minimum(extreme), lightest.maximum(extreme)
    # A sum is no darker or lighter than its strongest term, and removes a color at most once.
    level = total.mean(1, True)
    total += level.clamp(darkest, lightest) - level + tint * (desaturation - 1).relu()
    return layers.lerp(((start + total).clamp(max=1).exp() - BLACK).clamp(0, 1), fraction)


@dataclass(frozen=True)
class LookBlender:
    """Applies pulls to one photo.

    Attributes:
        complete_codes: Predicts the codes of the regions that an image lacks.
        state_editor: None for a model without a state renderer.
    """

    analysis: Analysis
    complete_codes: Callable[[Tensor], Tensor]
    state_editor: StateEditor | None

    def apply_pulls(self, pulls: list[Pull]) -> tuple[list[Tensor], Tensor]:
        """Return the edited layers, and the land layer before its color transfers."""
        layers = torch.stack([layer.picture for layer in self.analysis.layout.layers])
        if not pulls:
            return list(layers), layers[0]
        editor, strengths = self.state_editor, list(map(_get_strength, pulls))
        fractions = [editor.compute_fraction(pull) if editor else 0.0 for pull in pulls]
        steps = [
            self._compute_transfer_step(pull, pull.weights / strength, fraction)
            for pull, strength, fraction in zip(pulls, strengths, fractions, strict=True)
        ]
        weights = [x * _limit_extrapolation(s) for x, s in zip(fractions, strengths, strict=True)]
        rendered = [index for index, weight in enumerate(weights) if weight]
        if not editor or not rendered:
            return list(_add_log_steps(layers, steps, strengths)), layers[0]

        parameters = editor.blend_pulls(
            [pulls[k] for k in rendered], [weights[k] for k in rendered]
        )
        layers[0] = editor.render_land(parameters)
        # A residual belongs to its own state, so it fades where other states are added to that.
        overlap = max(1, sum(map(abs, weights)) / max(1, *map(abs, weights)))
        for index in rendered:
            pull = pulls[index]
            residual = self.analysis.cached(
                ("residual", *pull.key[:2]), partial(editor.compute_color_residual, pull)
            )
            steps[index][0] += fractions[index] / overlap**2 * residual
        land, *sky = _add_log_steps(layers, steps, strengths)
        return [land, *(editor.add_sky_fog(x, parameters) for x in sky)], layers[0]

    def _compute_transfer_step(self, pull: Pull, layer_weights: Tensor, fraction: float) -> Tensor:
        """Return the log gains (layers, 3, h, w) of a pull's color transfer at strength 1.

        The land's gains leave out the `fraction` that the state renderer handles.
        """
        steps = []
        for index, layer in enumerate(self.analysis.layout.layers):
            weights = layer_weights if index else (layer_weights - fraction).relu()
            if weights.max() < 1e-6:
                steps.append(torch.zeros_like(layer.picture))
                continue
            key = index, *pull.key[:2], *weights.round(decimals=5).tolist()
            steps.append(
                self.analysis.cached(key, partial(self._compute_layer_gains, pull, index, weights))
            )
        return torch.stack(steps)

    def _compute_layer_gains(self, pull: Pull, layer_index: int, layer_weights: Tensor) -> Tensor:
        layout, source = self.analysis.layout, self.analysis.look
        if pull.after.is_swatch:
            look = target.between_swatches(source, pull.before, pull.after)
        else:
            look = target.complete(source, pull.after, layout.names, self.complete_codes)
        # Noise is fixed to the frame, so it would slide over the scene in a clip.
        noise = None if layer_index or self.analysis.held else layout.foliage_noise
        layer = layout.layers[layer_index]
        result = tones.transfer(layer, source, look, layer_weights[:, None] * pull.arrival, noise)
        return ((result + BLACK) / (layer.picture + BLACK)).log()
