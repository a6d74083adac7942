"""Propagating the color maps of a shot's keyframes to the other frames by optical flow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.networks import filters
from trgan.render import upsampling
from trgan.video import motion
from trgan.video.frames import Frame

MAP_RESOLUTION = 288  # color maps have about this many pixels squared
COLOR_TOLERANCE = 0.05  # a color this far outside a map's fitted range belongs to another object
TEMPORAL_SMOOTHING = 0.5  # the weight of the previous keyframe's maps, which stabilizes edges
UNTRACKED_WEIGHT = 0.03  # for a map with matching colors but unreliable flow, as in a clear sky
GLOBAL_MAP_WEIGHT = 0.003  # for the global map, the fallback where neither keyframe matches

LazyMaps = Callable[[], Tensor]  # computes a frame's color maps (3, 4, h, w); thread-safe


@dataclass(frozen=True, eq=False)
class Keyframe:
    image: Tensor  # (3, h, w)
    layers: Tensor  # (18, h, w): the maps, then each channel's local minimum and maximum
    global_map: Tensor  # (12, 1, 1): the minimum-squares map for the entire frame

    @classmethod
    def from_shift(cls, image: Tensor, shift: Tensor) -> "Keyframe":
        maps = upsampling.fit(image, shift).flatten(0, 1)
        terms = F.pad(image.flatten(1), (0, 0, 0, 1), value=1)
        normal = terms @ terms.T + 1e-4 * terms.shape[1] * torch.eye(4)
        global_map = torch.linalg.solve(normal, terms @ shift.flatten(1).T).T.reshape(12, 1, 1)
        layers = torch.cat([maps, filters.erode(image, 1), filters.dilate(image, 1)])
        return cls(image, layers, global_map)

    def compute_maps(self) -> Tensor:
        return (
            self.layers[:12]
            .lerp(self.global_map, GLOBAL_MAP_WEIGHT / (1 + GLOBAL_MAP_WEIGHT))
            .unflatten(0, (3, 4))
        )

    def warp_maps(self, image: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        """Return the maps (12, h, w) warped to `image`, and their confidence in [0, 1]."""
        maps, minimum, maximum = motion.warp(self.layers, flow).split([12, 3, 3])
        color_distance = (minimum - image).maximum(image - maximum).amax(0, keepdim=True).relu()
        flow_confidence = filters.resample(motion.compute_confidence(flow), image.shape[1:])
        return maps, (-(color_distance / COLOR_TOLERANCE).square()).exp() * (
            UNTRACKED_WEIGHT + (1 - UNTRACKED_WEIGHT) * flow_confidence
        )

    def blend_previous(self, previous: "Keyframe", flow: Tensor) -> "Keyframe":
        maps, confidence = previous.warp_maps(self.image, flow)
        maps = self.layers[:12].lerp(maps, TEMPORAL_SMOOTHING * confidence)
        return replace(self, layers=torch.cat([maps, self.layers[12:]]))


def _interpolate_maps(image: Tensor, *neighbors: tuple[Keyframe, Tensor, float]) -> Tensor:
    """Each of `neighbors` is a keyframe, the flow from `image` to it, and its temporal weight."""
    total, weight = torch.zeros(12, *image.shape[1:]), torch.tensor(GLOBAL_MAP_WEIGHT)
    for keyframe, flow, temporal_weight in neighbors:
        maps, confidence = keyframe.warp_maps(image, flow)
        total.addcmul_(maps, confidence, value=temporal_weight).add_(
            keyframe.global_map, alpha=GLOBAL_MAP_WEIGHT * temporal_weight
        )
        weight = weight + temporal_weight * confidence
    return total.div_(weight).unflatten(0, (3, 4))


def propagate_maps(
    frames: Iterator[Frame], compute_shift: Callable[[Frame], Tensor], interval: int
) -> Iterator[tuple[Frame, LazyMaps]]:
    """Yield one shot's frames with their maps. Keyframes are at most `interval` frames apart."""

    def create_keyframe(frame: Frame, image: Tensor) -> Keyframe:
        return Keyframe.from_shift(image, filters.resample(compute_shift(frame), image.shape[1:]))

    for first in islice(frames, 1):
        start = create_keyframe(first, first.small(MAP_RESOLUTION))
        yield first, start.compute_maps
        while span := list(islice(frames, interval)):
            images = [frame.small(MAP_RESOLUTION) for frame in span]
            backward_flows = list(motion.to_first([start.image, *images]))
            forward_flows = list(motion.to_first(images[::-1]))[::-1]
            end = create_keyframe(span[-1], images[-1]).blend_previous(start, backward_flows[-1])
            for index, frame in enumerate(span[:-1]):
                fraction = (index + 1) / len(span)
                neighbors = (
                    (start, backward_flows[index], 1 - fraction),
                    (end, forward_flows[index], fraction),
                )
                yield frame, partial(_interpolate_maps, images[index], *neighbors)
            yield span[-1], end.compute_maps
            start = end
