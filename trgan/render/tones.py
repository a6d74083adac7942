"""Measuring a region's colours from shadow to highlight, and giving it those of another."""

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.direction.look import EDGES, LAND, Look
from trgan.networks.cielab import from_lab, to_lab
from trgan.networks.codes import CONTRAST, LIGHT
from trgan.networks.filters import ramp
from trgan.render.layout import Layer, Layout

STEEPEST, FLATTEST = 2.0, 0.35  # slopes of a tone curve: more shows noise, less loses shading
RICHEST = 1.7  # the most that differences of colour within a region are stretched
BLACK = 0.06  # added before one colour is divided by another
LEVELS = torch.linspace(0, 100, 51, device="cpu")


def measure(layout: Layout, codes: Tensor, image: Tensor | None = None) -> Look:
    """Return the look of the layout's image, or of an edit of it, from about 10,000 pixels."""
    image = layout.picture if image is None else image
    weights, step = layout.weights, 2 if image[0].numel() > 20_000 else 1
    land = weights[~layout.is_sky].sum(0, keepdim=True)
    weights = torch.cat([weights, land])[:, ::step, ::step]
    tones, scatter = distribution(image[:, ::step, ::step], weights)
    shares = weights.mean((1, 2)).clamp(max=1)
    # A scrap of burnt-out sky says nothing of how skies should look.
    sky = F.pad(layout.is_sky, (0, -LAND))
    burnt = ramp(shares * sky @ tones[:, 2, 0] / (shares @ sky.float() + 1e-6), 90, 97)
    shares = shares * (1 - sky * burnt * ramp(shares @ sky.float(), 0.2, 0.12))
    return Look(codes, shares, tones.contiguous(), scatter.contiguous(), layout.state)


def distribution(picture: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The tones and the scatter (see `Look`) under each of the masks `weights`."""
    lab = to_lab(picture.flatten(1).T)
    order = lab[:, 0].argsort(stable=True)
    lab, weights = lab[order], weights.flatten(1)
    weights = F.normalize(weights[:, order].square() + 1e-7, p=1)  # leaning on the sure pixels

    # Each bin's sum is a difference of running sums, read between the pixels at its two edges.
    reached = F.pad(weights.cumsum(1), (1, 0))
    sums = F.pad((weights[:, None] * lab.T).cumsum(2), (1, 0))
    edges = EDGES.repeat(len(weights), 1)
    last = (torch.searchsorted(reached, edges, right=True) - 1).clamp(max=len(lab) - 1)
    at_edges = sums.gather(2, last[:, None].expand(-1, 3, -1)).mT
    at_edges += (edges - reached.gather(1, last))[..., None] * lab[last]
    tones = at_edges.diff(dim=1) / EDGES.diff()[:, None]

    chroma, usual = lab[:, 1:], tones[..., 1:]
    second = (weights @ (chroma[:, :, None] * chroma[:, None]).flatten(1)).view(-1, 2, 2)
    return tones, second - (usual * EDGES.diff()[:, None]).mT @ usual


def interpolate(at: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """Row by row, `values` (rows, k, n) between rising `knots` (rows, k), level past the ends."""
    right = torch.searchsorted(knots.contiguous(), at.contiguous()).clamp(1, knots.shape[1] - 1)
    low, high = knots.gather(1, right - 1), knots.gather(1, right)
    part = ((at - low) / (high - low).clamp(min=1e-4)).clamp(0, 1)[..., None]
    rows = torch.arange(len(values))[:, None]
    return values[rows, right - 1].lerp(values[rows, right], part)


def _average(tones: Tensor) -> Tensor:
    return (EDGES.diff() @ tones)[:, None]


def _lightness(own: Tensor, wanted: Tensor) -> Tensor:
    """The wanted L* of each bin (regions, BINS, 1), as far as the slope's limits allow."""
    gaps = own.diff(dim=1).relu()
    dimming = ((_average(wanted) + 2) / (_average(own) + 2)).clamp(0, 1)
    gaps = wanted.diff(dim=1).clamp(FLATTEST * dimming * gaps, STEEPEST * gaps)
    curve = F.pad(gaps.cumsum(1), (0, 0, 1, 0))
    return (curve + _average(wanted) - _average(curve)).clamp(0, 100)


def _chroma_matrix(
    own: Tensor, wanted: Tensor, scatter: Tensor, wanted_scatter: Tensor
) -> tuple[Tensor, Tensor]:
    """What becomes of a pixel's departure from its region's colour (regions, 2, 2), and the spread
    of colour that is still lacking after that (regions, 2).

    It turns as the hue does, so that bark stays grey while leaves go from green to orange, and
    then takes the wanted spread along each of that spread's axes.
    """
    start, end = (torch.view_as_complex(_average(x)[:, 0, 1:].contiguous()) for x in (own, wanted))
    vivid = (torch.minimum(start.abs(), end.abs()) / 12).clamp(max=1) ** 2
    angle = (end * start.conj()).angle() * vivid
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    spreads, axes = torch.linalg.eigh(wanted_scatter)
    had = (axes.mT @ turn @ scatter @ turn.mT @ axes).diagonal(dim1=1, dim2=2)
    gains = (spreads.relu() / (had.relu() + 0.5)).sqrt().clamp(max=RICHEST)
    # Grey things among green ones must not turn purple as the green fades.
    gains = gains.minimum((1.2 * end.abs() * vivid + 3)[:, None] / (start.abs() + 1e-3)[:, None])
    lacking = (spreads - had * gains.square())[:, 1:].relu().sqrt() * axes[..., 1]
    lacking *= ramp(end.abs()[:, None], 5, 14)  # a dull region is better left even
    return axes * gains[:, None] @ axes.mT @ turn, lacking * lacking[:, :1].sign()


def transfer(
    layer: Layer, own: Look, wanted: Look, weights: Tensor, patches: Tensor | None = None
) -> Tensor:
    """A layer with the wanted tones, as far as `weights` (layers, regions) say.

    Where the photo's colours are too even, they vary as `patches` (regions, h, w) do.
    """
    start, end = own.tones[:LAND], wanted.tones[:LAND]
    light = _lightness(start[..., :1], end[..., :1])
    # Past its darkest bin a curve runs toward black, and past its lightest it keeps some slope.
    knots = F.pad(F.pad(start[..., 0], (1, 0), value=-0.01), (0, 1), value=100.01)
    black = (light[:, :1] - start[:, :1, :1]).clamp(min=0).maximum(0.3 * light[:, :1])
    dimming = ((light[:, -1:] + 1) / (start[:, -1:, :1] + 1)).clamp(max=1)
    white = (light[:, -1:] + dimming * (100 - start[:, -1:, :1])).clamp(max=100)
    levels = LEVELS.expand(len(start), -1)
    curve = interpolate(levels, knots, torch.cat([black, light, white], 1))

    # Colour goes by lightness and not by rank, or a flat sky's noise would be spread into bands.
    def colours(tones: Tensor, at: Tensor) -> Tensor:
        faded = (at / (tones[:, :1, 0] + 1e-3)).clamp(0, 1)[..., None]
        return faded * interpolate(at, tones[..., 0], tones[..., 1:])

    missed = _average(end[..., 1:]) - _average(colours(end, light[..., 0]))
    tables = [
        F.pad(x.mT, (2, 2), mode="replicate")
        for x in (colours(start, levels), colours(end, curve[..., 0]) + missed)
    ]
    had, gets = (F.avg_pool1d(table, 5, 1).mT for table in tables)
    matrix, lacking = _chroma_matrix(start, end, own.scatter[:LAND], wanted.scatter[:LAND])

    level, tint = _average(light - start[..., :1]), weights[LIGHT + 1 : LIGHT + 3].T[:, None]
    lighter = weights[LIGHT, :, None, None] * level
    lighter = lighter + weights[CONTRAST, :, None, None] * (curve - levels[..., None] - level)
    table = torch.cat([lighter, tint * (gets - had @ matrix.mT)], 2)  # (regions, levels, 3)
    matrix = tint.mT * (matrix - torch.eye(2))

    lab, regions = to_lab(layer.picture.flatten(1).T), layer.regions.flatten(1).T
    place = lab[:, 0].clamp(0, 99.99) * ((len(LEVELS) - 1) / 100)
    indices = place.long()[:, None] + torch.arange(len(start)) * len(LEVELS)
    part = place.frac()[:, None]
    shift = F.embedding_bag(
        torch.cat([indices, indices + 1], 1),
        table.flatten(0, 1),
        mode="sum",
        per_sample_weights=torch.cat([regions * (1 - part), regions * part], 1),
    )
    mixed = regions @ matrix.mT.flatten(1)
    shift[:, 1:] += mixed[:, :2] * lab[:, 1:2] + mixed[:, 2:] * lab[:, 2:]
    if patches is not None:
        lit = ((lab[:, :1] + shift[:, :1]) / 35).clamp(0, 1)
        shift[:, 1:] += lit * ((regions * patches.flatten(1).T) @ (tint[:, 0] * lacking))
    return from_lab(lab + shift).T.reshape(layer.picture.shape)
