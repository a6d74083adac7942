"""The intermediate states of a transition: halfway from day to night is a sunset.

A waypoint is the model's direction of that name. A change that covers a transition is replaced by
a linear blend of the two states on either side of its strength.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trgan.direction import Change, Direction, Pull
from trgan.networks.codes import LOOK
from trgan.networks.filters import ramp
from trgan.networks.state.names import NIGHT, SNOW

TRANSITIONS = {  # by state axis: the strength at which each waypoint is reached
    NIGHT: {"sunset": 0.45, "dusk": 0.72},
    SNOW: {"autumn": 0.4, "bare": 0.62},
}
COVERAGE_RANGE = 0.25, 0.5  # of a pair's change along the axis
MIN_COVERAGE = 0.2  # relative to the highest; a pair with less counts in proportion


def _measure_coverage(pull: Pull, axis: int, sign: int) -> float:
    """Return how fully a pair covers the transition along `axis`, forward or in reverse."""
    if pull.before is None or not pull.has_state or pull.weights[LOOK].min() <= 0:
        return 0.0
    change = sign * (pull.after.state - pull.before.state)
    coverage = ramp(change[axis], *COVERAGE_RANGE)
    # A pair that goes from a summer day to a winter night follows the light.
    return float(
        coverage if axis == NIGHT else coverage * ramp(change[NIGHT], *COVERAGE_RANGE[::-1])
    )


def _get_pull(direction: Direction | None) -> Pull | None:
    pulls = [x for part in direction.parts.values() for x in part.forwards()] if direction else []
    return pulls[0] if len(pulls) == 1 else None


def _bend_transition(
    pulls: list[Pull], coverages: list[float], waypoints: list[tuple[float, Pull]]
) -> list[Pull]:
    weights = [float(pull.weights[LOOK].min()) for pull in pulls]
    coverage = max(coverages)
    # Pairs that are averaged each count in full, even if one covers only part of the transition.
    progress = float(np.dot(weights, np.minimum(1, np.divide(coverages, coverage * MIN_COVERAGE))))
    if progress >= 1:
        return pulls
    knots = [0.0, *(position for position, _ in waypoints), 1.0]
    *hats, end_weight = (float(np.interp(progress, knots, row)) for row in np.eye(len(knots))[1:])
    has_sky = any(x.new_sky and x.after.sky for x, c in zip(pulls, coverages, strict=True) if c)
    bent = [
        replace(pull, weights=pull.weights - weight * c * (1 - end_weight / progress))
        if c
        else pull
        for pull, weight, c in zip(pulls, weights, coverages, strict=True)
    ]
    for hat, (_, waypoint) in zip(hats, waypoints, strict=True):
        waypoint = waypoint if has_sky else waypoint.without_sky()
        bent.append(replace(waypoint, weights=waypoint.weights * hat * coverage))
    return [pull for pull in bent if pull.weights[LOOK].abs().max() > 1e-7]


def insert_waypoints(change: Change, directions: Mapping[str, Direction]) -> list[Pull]:
    """Return the change's pulls, with each partial transition routed through its waypoints."""
    pulls = change.forwards()
    for axis, positions in TRANSITIONS.items():
        for sign in 1, -1:
            coverages = [_measure_coverage(pull, axis, sign) for pull in pulls]
            if any(coverages):
                waypoints = [
                    (position if sign > 0 else 1 - position, pull)
                    for name, position in positions.items()
                    if (pull := _get_pull(directions.get(name)))
                ]
                pulls = _bend_transition(pulls, coverages, waypoints[::sign])
    return pulls
