"""Where a photo should arrive, in the regions that the after picture does not show."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.direction import Look
from trgan.direction.look import EDGES, LAND
from trgan.networks.cielab import from_lab, to_lab
from trgan.networks.codes import COLOUR, COVER, SKY, to_rgb
from trgan.networks.filters import ramp
from trgan.render.tones import BLACK

BACKLIT = torch.tensor([-0.22, -0.52, -0.58], device="cpu")  # log gains on land under a low sun


def between_swatches(own: Look, before: Look | None, after: Look) -> Look:
    """The photo's look under the plainest curve from one flat colour to another.

    Each channel is darkened toward black, or lightened toward white.
    """
    start, end = (from_lab(EDGES.diff() @ look.tones[LAND]) for look in (before or own, after))
    colours = from_lab(own.tones)
    kept = torch.where(end < start, end / start, (1 - end) / (1 - start).clamp(min=1e-6))
    kept = kept.where((end - start).abs() > 1e-4, 1).clamp(min=0.1)
    colours = colours * kept + (end > start) * (1 - kept)
    return replace(own, tones=to_lab(colours), scatter=own.scatter * kept.mean() ** 2)


def complete(
    own: Look, after: Look, names: Sequence[str], guess: Callable[[Tensor], Tensor]
) -> Look:
    """The after's look, in which a region that it lacks is the photo's `own` in its light."""
    sky = torch.tensor([name in SKY for name in names])
    gains = _light(own, after, guess) + _low_sun(own, after, sky)
    # Where the land as a whole darkens by more than was guessed, the rest of it follows.
    start, end = (from_lab(EDGES.diff() @ x.tones[LAND]).mean() + BLACK for x in (own, after))
    missed = ((end / start).log() * after.trust[LAND] - gains.mean(1, keepdim=True)).clamp(max=0)
    gains += 0.7 * missed * ~sky[:, None]
    gains = F.pad(gains, (0, 0, 0, -LAND)).clamp(-2.5, 1).exp()[:, None]
    guessed = to_lab((from_lab(own.tones) * gains).clamp(max=1))

    # Colours fade with the light, and give way to the scene's. Water has most of that.
    was, scene = (
        F.normalize(x.shares[:LAND], p=1, dim=0) @ x.tones[:LAND].mean(1) for x in (own, after)
    )
    left = gains.mean(2, keepdim=True).minimum((scene[0] + 3) / (was[0] + 3))
    left = (left / 0.7).clamp(max=1) * (not after.is_monochrome)
    taken = torch.tensor([0.9 if name == "water" else 0.45 for name in [*names, "land"]])
    taken = taken[:, None, None] * (guessed[..., :1] / (scene[0] + 1)).clamp(0, 1)
    guessed[..., 1:] = left**0.7 * guessed[..., 1:] + (1 - left) * taken * scene[1:]

    trust = after.trust[:, None, None]
    scatter = (own.scatter * left**2).lerp(after.scatter, trust)
    return replace(after, tones=guessed.lerp(after.tones, trust), scatter=scatter)


def _light(own: Look, after: Look, guess: Callable[[Tensor], Tensor]) -> Tensor:
    """Log gains (regions, 3): the ratio of the learner's guesses from the rest of each picture.

    The more the exposure changes, the nearer it ends to the guess itself.
    """
    hidden = own.codes.clone()
    hidden[COVER] *= after.trust[:LAND].sqrt()
    actual, start, end = (
        (to_rgb(t[COLOUR].T).clamp(0, 1) + BLACK).log()
        for t in (own.codes, guess(hidden), after.codes)
    )
    exposure = (end - start).mean(1, keepdim=True)
    cast = (end - start - exposure).clamp(-0.3, 0.3)
    exposure += 0.7 * ramp(exposure.abs(), 0.1, 0.5) * (start - actual).mean(1, keepdim=True)
    # A guess may darken a region freely, but hardly lightens it unless all is white.
    doubt = 0.6 + 0.4 * ramp(own.tones[:LAND, -3, :1], 15, 50)
    doubt *= ramp(end.mean(1, True).exp(), 0.95, 0.7)
    return cast + exposure - doubt * exposure.relu()


def _low_sun(own: Look, after: Look, sky: Tensor) -> Tensor:
    """Log gains (regions, 3) for a sky that turns warm, which puts the sun behind the scene."""

    def warmth(look: Look) -> Tensor:
        shares = look.shares[:LAND] * sky
        glow = shares @ from_lab(look.tones[:LAND, -4:-1].mean(1)) / (shares.sum() + 0.02)
        return ramp(((glow[0] + BLACK) / (glow[2] + BLACK)).log(), 0, 0.45)

    return ~sky[:, None] * (warmth(after) - warmth(own)).relu() * BACKLIT
