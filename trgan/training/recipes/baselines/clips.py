"""Synthetic clips with known optical flow, made by panning a crop over aligned image pairs."""

import torch
import torch.nn.functional as F
from torch import Tensor

from trgan.baselines.paired import REACH, warp
from trgan.training.data import augment
from trgan.training.data.pictures import Pictures
from trgan.training.recipes import Batch
from trgan.training.recipes.baselines.losses import compute_pixel_loss
from trgan.training.recipes.baselines.metrics import compute_detail_ratio
from trgan.training.recipes.baselines.pix2pix import split_pairs

MAX_FRAME_COUNT = 5


def sample_panning_clips(
    dataset: Pictures, indices: list[int], input_half: str, size: int, frame_count: int
) -> Batch:
    """Pan a crop over each pair at a random constant velocity.

    Args:
        dataset: Images that each hold an aligned pair side by side.
        indices: The pairs to use, one per clip.
        input_half: The half that is the input, "left" or "right".
        size: Frame size in pixels.
        frame_count: Clip length, at most `MAX_FRAME_COUNT`.

    Returns:
        "source" and "target", each (batch, frame_count, 3, size, size), and "velocities",
        (batch, 2), as x and y in pixels per frame.
    """
    margin = REACH * (MAX_FRAME_COUNT - 1)
    pairs = torch.cat(split_pairs(dataset.raw(indices) / 255, input_half), 1)
    velocities, clips = torch.randint(-REACH, REACH + 1, (len(pairs), 2)), []
    for pair, velocity in zip(augment.shrink(pairs, size + margin), velocities, strict=True):
        offsets = torch.arange(frame_count)[:, None] * velocity
        offsets -= offsets.amin(0)
        offsets += (torch.rand(2) * (margin + 1 - offsets.amax(0))).long()
        clips.append(
            torch.stack([pair[:, y : y + size, x : x + size] for x, y in offsets.tolist()])
        )
    source, target = torch.stack(clips).chunk(2, 2)
    return {"source": source, "target": target, "velocities": velocities.float()}


def get_ground_truth_flow(clips: Batch) -> Tensor:
    """Return the optical flow (batch, 2, size, size), which is the same for every frame."""
    return clips["velocities"][..., None, None].expand(-1, -1, *clips["source"].shape[3:])


def compute_warping_error(frames: Tensor, flow: Tensor) -> Tensor:
    """Return the L1 loss between each frame and the previous frame warped by `flow`.

    A border of `REACH` pixels is excluded, because new content enters the crop there.
    """
    warped = [warp(frame.detach(), flow) for frame in frames.unbind(1)[:-1]]
    residual = frames[:, 1:] - torch.stack(warped, 1)
    return 2 * F.pad(residual, [-REACH] * 4).abs().mean()


def sample_validation_clips(dataset: Pictures, input_half: str, size: int, max_count: int) -> Batch:
    """Return clips of the first `max_count` pairs, on the device of `dataset`."""
    indices = dataset.loose().stills[:max_count]
    clips = sample_panning_clips(dataset, indices, input_half, size, MAX_FRAME_COUNT)
    return {name: tensor.to(dataset.device) for name, tensor in clips.items()}


def compute_clip_metrics(predicted: Tensor, clips: Batch) -> dict[str, float]:
    """Return the L1 loss, the warping error, and the detail ratio, which detects blur."""
    predicted = predicted.clamp(0, 1)
    return {
        "L1 loss": compute_pixel_loss(predicted, clips["target"]).item(),
        "flicker": compute_warping_error(predicted, get_ground_truth_flow(clips)).item(),
        "detail": compute_detail_ratio(predicted, clips["target"]),
    }
