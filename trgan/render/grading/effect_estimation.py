"""Estimation of spatial effects: a vignette, a graduated filter, a sky change and local contrast.

In log space, an edited pixel is a function of its color plus a linear term for each effect. An
effect is selected only if it explains error that no function of color can.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.direction import effects
from trgan.direction.effects import CLARITY, GRADUATED, SKY, TOE, VIGNETTE, Effect
from trgan.networks.filters import blur, dilate, erode
from trgan.render.grading.overlap import Overlap
from trgan.render.grading.palette import OPPONENT, Palette, luma

SAMPLE_COUNT = 3000
CENTER_COUNT = 80  # of the bumps that make up the function of colour
RIDGE_WEIGHT = 0.01  # what a bump of height 1 costs, in squared errors of single samples
NOISE_FLOOR = 0.002  # a miss that any pair has
MAX_ITERATIONS = 7  # each adds or drops one effect
RADII = 0.012, 0.02, 0.035, 0.06
SHARPNESS = "sharpness"  # allowed for, and not copied
# The part of the remaining error that each must explain, and the log gain that it must reach.
MIN_EXPLAINED_FRACTION = {VIGNETTE: 0.08, GRADUATED: 0.15, SKY: 0.05, CLARITY: 0.08}
MIN_VISIBLE_GAIN = {VIGNETTE: 0.035, GRADUATED: 0.05, SKY: 0.04, CLARITY: 0.1}


class Candidate(NamedTuple):
    """An effect of one shape."""

    name: str
    shape: tuple[float, ...]
    terms: Tensor  # (samples, n)

    @property
    def ties(self) -> Tensor:
        """From its unknowns to an amount for each term and channel. A grey effect's are shared."""
        channels = torch.eye(3) if self.name in (GRADUATED, SKY) else torch.ones(3, 1)
        return torch.eye(self.terms.shape[1]).kron(channels)

    @property
    def costs(self) -> Tensor:
        """Of its unknowns, as a quadratic form in the units of `RIDGE_WEIGHT`."""
        same, tint = torch.eye(self.terms.shape[1]), torch.eye(3) - 1 / 3
        if self.name == VIGNETTE:
            return 0.3 * same + 3 * same.diff(dim=0).T @ same.diff(dim=0)
        if self.name == SKY:
            return torch.tensor([0.1, 0.1, 0.1, 0.01]).diag().kron(torch.eye(3) + 3 * tint)
        return 0.02 * torch.eye(3) + 0.1 * tint if self.name == GRADUATED else 0.003 * same

    def is_visible(self, amounts: Tensor) -> bool:
        gains = (amounts if self.name == CLARITY else self.terms @ amounts).abs().amax(1)
        gain = gains[self.terms[:, -1] > 0.5].mean() if self.name == SKY else gains.max()
        return bool(gain > MIN_VISIBLE_GAIN[self.name])

    def effect(self, amounts: Tensor) -> Effect:
        gray = amounts.mean(1, keepdim=True).expand(-1, 3)
        amounts = gray if (amounts - gray).abs().max() < 0.02 else amounts  # monochrome stays so
        amounts = amounts.T.squeeze(1) if self.name in (GRADUATED, SKY) else amounts[:, 0]
        return Effect(self.name, self.shape, amounts.contiguous())


class Solution(NamedTuple):
    amounts: list[Tensor]  # (n, 3) for each option
    error: float
    misses: Tensor  # (samples, 3), weighted


class Regression:
    """Weighted least squares for `logs`, with any function of the `colors` taken out first."""

    def __init__(self, colors: Tensor, logs: Tensor, weights: Tensor) -> None:
        terms = (colors * weights).double()
        root = torch.linalg.cholesky(terms.T @ terms + RIDGE_WEIGHT * torch.eye(terms.shape[1]))
        self.basis = torch.linalg.solve_triangular(root, terms.T, upper=False)
        self.logs, self.weights = logs, weights

    def rest(self, columns: Tensor) -> Tensor:
        columns = (columns * self.weights).double()
        return columns - self.basis.T @ (self.basis @ columns)

    def solve(self, candidates: list[Candidate]) -> Solution:
        columns = torch.cat([self.logs, *(candidate.terms for candidate in candidates)], 1)
        rest = self.rest(columns)
        products = (columns * self.weights).double().T @ rest
        ties = torch.block_diag(*(candidate.ties for candidate in candidates)).double()
        normal = ties.T @ products[3:, 3:].contiguous().kron(torch.eye(3)) @ ties
        normal += torch.block_diag(*(candidate.costs for candidate in candidates))
        solution = torch.linalg.solve(normal, target := ties.T @ products[3:, :3].flatten())
        amounts = (ties @ solution).view(-1, 3)
        return Solution(
            list(amounts.float().split([candidate.terms.shape[1] for candidate in candidates])),
            float(products[:3, :3].trace() - solution @ target) + 3 * NOISE_FLOOR**2 * len(rest),
            (rest[:, :3] - rest[:, 3:] @ amounts).float(),
        )

    def worth(self, candidate: Candidate, selected: dict[str, Candidate]) -> float:
        """Above 1 if the option tells enough beside the others."""
        others = [other for other in selected.values() if other.name != candidate.name]
        amounts, error, _ = self.solve([*others, candidate])
        explained = 1 - error / self.solve(others).error
        return (
            candidate.is_visible(amounts[-1]) * explained / MIN_EXPLAINED_FRACTION[candidate.name]
        )


def _compute_color_basis(colors: Tensor, weights: Tensor) -> Tensor:
    centers = Palette(colors, colors, weights).gathered(CENTER_COUNT).before
    scale = OPPONENT.T / torch.tensor([0.25, 0.15, 0.15]) * 3**0.5
    distance = torch.cdist(colors @ scale, centers @ scale)
    broad = F.pad(torch.cat([colors, (colors + 0.15).log()], 1), (0, 1), value=3)
    return torch.cat([(1 + distance) * (-distance).exp(), 3 * broad], 1)


def _fit_graduated_filter(
    fit: Regression, coordinates: Tensor, selected: dict[str, Candidate]
) -> Candidate:
    """The filter that best explains what the other effects leave, coarsely and then finely."""
    others = [candidate for candidate in selected.values() if candidate.name != GRADUATED]
    known_terms = torch.cat([candidate.terms for candidate in others], 1)
    misses, remaining, basis = (
        fit.solve(others).misses,
        fit.rest(known_terms).float(),
        fit.basis.float(),
    )
    normal = (known_terms * fit.weights).T @ remaining + 0.01 * torch.eye(known_terms.shape[1])

    def best(shapes: Tensor) -> Tensor:
        terms = effects.slope(coordinates, shapes) * fit.weights.T
        shared = terms @ remaining
        free = terms.square().sum(1) - (terms @ basis.T).square().sum(1)
        free -= (torch.linalg.solve(normal, shared.T).T * shared).sum(1)
        return shapes[((terms @ misses).square().sum(1) / (free.relu() + 0.05)).argmax()]

    angles, middles = torch.arange(8) * math.pi / 8, torch.linspace(-0.75, 0.75, 7)
    shape = best(torch.cartesian_prod(angles, middles, torch.tensor([0.7, 1.6])))
    for step in 1, 0.5, 0.25:
        moves = torch.cartesian_prod(*[torch.tensor([-step, 0.0, step])] * 3)
        shape = best(shape + moves * torch.tensor([0.2, 0.14, 0.4 * float(shape[2])]))
    # Either side could be the filtered one. It is the smaller, or else the upper.
    angle, middle, width = shape.tolist()
    if middle < (0.3 if math.sin(angle) > 0.7 else 0):
        angle, middle = angle - math.pi, -middle
    solution = round(angle, 3), round(middle, 3), round(width, 3)
    return Candidate(GRADUATED, solution, effects.slope(coordinates, torch.tensor([solution])).T)


def find_skyline(sky: Tensor) -> Tensor:
    """Return 1 along the boundary of the `sky` mask, where it is unreliable."""
    return ((dilate(sky, 1) > 0.1) & (erode(sky, 1) < 0.9)).float()


def estimate_effects(
    overlap: Overlap, after: Tensor, graded: Tensor, sky: Tensor | None
) -> list[Effect]:
    """Estimate the effects in `after`. `graded` approximates it with the grade alone."""
    size, indices = after.shape[1:], overlap.inside.flatten().nonzero()[:, 0]
    indices = indices[torch.randperm(len(indices), generator=torch.Generator().manual_seed(0))]

    def sample(maps: Tensor) -> Tensor:
        return maps.flatten(1).T[indices[:SAMPLE_COUNT]]

    before, after, flatness = map(sample, (overlap.before, after.relu(), overlap.flatness[None]))
    coordinates, gray, level = (
        sample(effects.places(size)).T,
        luma(graded),
        after.mean(1, True) + TOE,
    )
    candidates = [
        *(
            Candidate(VIGNETTE, (r,), effects.rings(coordinates, r, size[1] / size[0]))
            for r in (0.0, 0.5, 1.0)
        ),
        *(
            Candidate(CLARITY, (r,), sample(gray - effects.surround(gray, r)) / level)
            for r in RADII
        ),
    ]
    if sky is not None:
        candidates.append(Candidate(SKY, (), sample(sky) * F.pad(before - 0.5, (0, 1), value=1)))
    selected = {SHARPNESS: Candidate(SHARPNESS, (), sample(gray - blur(gray)) / level)}

    colors, logs = (
        _compute_color_basis(before, flatness[:, 0]),
        ((after + TOE) / (before + 0.15)).log(),
    )
    # Weighed so that errors are in levels. What is clipped shows no gain.
    unclipped = ((after - 0.5).abs() < 0.49).all(1, keepdim=True)
    weights, confidence = flatness**0.25 * level * (0.2 + 0.8 * unclipped), torch.ones_like(level)
    weights = weights if sky is None else weights * (1 - 0.8 * sample(find_skyline(sky)))
    fit = Regression(colors, logs, weights)
    for _ in range(MAX_ITERATIONS):
        for _ in range(2):  # sets aside a watermark or a retouched spot
            misses = (
                fit.solve(list(selected.values())).misses.norm(dim=1, keepdim=True) / confidence
            )
            confidence = 1 / (1 + (misses / (3 * misses.median() + 2 * NOISE_FLOOR)) ** 2)
            fit = Regression(colors, logs, weights * confidence)
        scored = [
            (fit.worth(x, selected), x)
            for x in [*candidates, _fit_graduated_filter(fit, coordinates, selected)]
        ]
        scored.sort(key=lambda both: both[0])
        best, worth = {x.name: x for _, x in scored}, {x.name: value for value, x in scored}
        selected |= {name: best[name] for name in selected if name in best}
        if insignificant := [name for name in selected if worth.get(name, 1) < 1]:
            del selected[min(insignificant, key=worth.__getitem__)]
        elif significant := [name for name in best if name not in selected and worth[name] > 1]:
            name = max(significant, key=lambda name: worth[name] * MIN_EXPLAINED_FRACTION[name])
            selected[name] = best[name]
        else:
            break
    solution = zip(selected.values(), fit.solve(list(selected.values())).amounts, strict=True)
    return [
        candidate.effect(amounts) for candidate, amounts in solution if candidate.name != SHARPNESS
    ]
