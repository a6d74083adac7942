"""A config's named directions, made with the model that they will travel with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from PIL import Image

from trgan import Direction, TrGAN, TrGANError, images
from trgan.direction import Change, Look, Pull, Sky
from trgan.direction.direction import EVERYWHERE
from trgan.direction.look import EDGES, LAND, SKY_SIDE
from trgan.hub import HubModel
from trgan.networks import filters
from trgan.networks.codes import SKY, mask_names
from trgan.networks.state.names import STATE_AXES
from trgan.render import tones
from trgan.render.examples import WHOLE
from trgan.training import CONFIGS
from trgan.training.config.schema import Destination

HORIZON = 0.3  # the part of a sky's picture, from its foot, that is the region of that name


def check(name: str, destination: Destination, model: HubModel) -> None:
    """Refuse before training what `make` would refuse after it."""
    regions = model.config.get("regions", [])
    for region in set(destination.only or ()) - set(mask_names(regions)):
        raise TrGANError(f"looks.{name} names {region!r}, which is no region.")
    if not destination.sky:
        return
    if not (model.config.get("learner_pretrained") and set(SKY) <= set(regions)):
        raise TrGANError(
            f"looks.{name} has a sky, which needs a pretrained learner that knows one."
        )
    path = CONFIGS / destination.sky
    if max(images.load(path).size) > SKY_SIDE or not path.read_bytes().startswith(b"\xff\xd8"):
        raise TrGANError(f"{path} must be a JPEG of at most {SKY_SIDE} px a side.")


def _under(look: Look, sky: Sky, names: Sequence[str], tint: float) -> Look:
    """A look with that sky and its tones. `tint` of its colour falls on the land."""
    picture = filters.resample(images.to_tensor(sky.image), (64, 128))
    low = (torch.linspace(1, 0, 64) < HORIZON).float()[:, None].expand(64, 128)
    rows = [names.index(name) for name in SKY]
    found = tones.distribution(picture, torch.stack([1 - low, low]))
    colours, scatter = look.tones.clone(), look.scatter * (1 - tint) ** 2
    skylight = (
        found[0][..., 1:].mean((0, 1))
        * (colours[..., :1] / found[0][..., 0].mean()).clamp(0, 1).sqrt()
    )
    colours[..., 1:] = colours[..., 1:].lerp(skylight, tint)
    colours[rows], scatter[rows] = found
    return replace(look, tones=colours, scatter=scatter, sky=sky)


def _scale_land(look: Look, names: Sequence[str], lightness: float) -> Look:
    """Return a look whose land has the mean L* `lightness`."""
    is_land = torch.tensor([name not in SKY for name in [*names, "land"]])
    gain = torch.where(is_land, lightness / (EDGES.diff() @ look.tones[LAND, :, 0] + 1e-3), 1.0)
    scaled = (look.tones * gain[:, None, None]).clamp(-100, 100)
    return replace(look, tones=scaled, scatter=look.scatter * gain[:, None, None].square())


def _set_state(before: Look, after: Look, scores: Mapping[str, float]) -> Look:
    state = [scores.get(axis, float(x)) for axis, x in zip(STATE_AXES, before.state, strict=True)]
    return replace(after, state=torch.tensor(state))


def _keep_sky(before: Look, after: Look, names: Sequence[str]) -> Look:
    """Return `after` with the sky of `before`, so that as a waypoint it leaves a photo's sky."""
    is_sky = torch.tensor([name in SKY for name in [*names, "land"]])
    return replace(after, tones=before.tones.where(is_sky[:, None, None], after.tones))


def make(
    model: TrGAN,
    pairs: Sequence[Sequence[Image.Image]],
    like: Sequence[Image.Image],
    destination: Destination,
) -> Direction:
    """The mean of the pairs. Photos arrive at the mean look of `like`, or else of the afters.

    No sky is taken from these pictures, which may be private.
    """
    if model.is_paper:
        return model.direction(*zip(*pairs, strict=True))

    def mean(pictures: Sequence[Image.Image]) -> Look:
        looks = (model.look(picture).parts[EVERYWHERE].pulls[0].after for picture in pictures)
        return Look.mean(list(looks))

    before, after = map(mean, zip(*pairs, strict=True))
    codes, after = after.codes - before.codes, mean(like) if like else after
    names = model.config["regions"]
    if destination.state:
        after = _set_state(before, after, destination.state)
    if destination.lightness:
        after = _scale_land(after, names, destination.lightness)
    if destination.only and SKY[0] not in destination.only:
        after = _keep_sky(before, after, names)
    if sky := destination.sky:
        public = Sky.of((CONFIGS / sky).read_bytes(), destination.credit)
        after = _under(after, public, names, destination.tint)
    pull = Pull(replace(before, codes=after.codes - codes), after, WHOLE, float(bool(sky)))
    whole = replace(
        model.direction_from_codes(codes), parts={EVERYWHERE: Change(0 * codes, pulls=(pull,))}
    )
    return whole.only(regions=destination.only)
