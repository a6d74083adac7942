"""The settings and the image selection that the state recipes share."""

from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor

from trgan.hub import HubModel
from trgan.networks.state.encoder import StateEncoder
from trgan.training.data.annotations import Annotations, select_diverse
from trgan.training.data.pictures import Pictures
from trgan.training.recipes import Data, Stage
from trgan.training.teachers.backbone import TokenCache, load_dinov2
from trgan.training.teachers.dino import DINO

INFERENCE_BATCH_SIZE = 16


class StateStageConfig(Stage):
    """A stage that needs the model's state encoder.

    Attributes:
        backbone: The DINOv2 model that initializes an untrained backbone.
        max_photos: The number of unannotated photos of `--data` that are used.
        max_frames: The number of frames of each camera that the backbone processes.
    """

    backbone: str = DINO
    max_photos: PositiveInt = 450
    max_frames: PositiveInt = 28

    def extend(self, model: HubModel, train: Pictures) -> None:
        if not model.state_encoder.backbone.position_embedding.any():
            load_dinov2(model.state_encoder.backbone, self.backbone)

    def select_images(self, data: Data) -> tuple[Pictures, Pictures]:
        """Return the training and validation images for which tokens are computed."""
        stride = max(1, -(-len(data.train.stills) // self.max_photos))
        return (
            self._select_from(data.train, data.annotations, stride),
            self._select_from(data.held_out, data.annotations, stride),
        )

    def _select_from(
        self, dataset: Pictures, annotations: Annotations | None, stride: int
    ) -> Pictures:
        def is_annotated(indices: list[int]) -> bool:
            return bool(annotations and annotations.get_states(dataset, indices).isfinite().any())

        def select_frames(frames: list[int]) -> list[int]:
            if annotations and is_annotated(frames):
                states = annotations.get_states(dataset, frames)
                return [frames[index] for index in select_diverse(states, self.max_frames)]
            return frames[:: -(-len(frames) // self.max_frames)]

        stills = [index for index in dataset.stills if index % stride == 0 or is_annotated([index])]
        return replace(dataset, stills=stills, cameras=list(map(select_frames, dataset.cameras)))


def get_indices(dataset: Pictures) -> list[int]:
    """Return the indices of the dataset's photos, and then those of its cameras' frames."""
    return dataset.loose().stills


def split_batches(indices: list[int]) -> list[list[int]]:
    size = INFERENCE_BATCH_SIZE
    return [indices[start : start + size] for start in range(0, len(indices), size)]


@torch.no_grad()
def predict_states(encoder: StateEncoder, dataset: Pictures, indices: list[int]) -> Tensor:
    """Return the encoder's state codes (indices, STATE_AXES) on the CPU."""
    cache = TokenCache(encoder.backbone)
    cache.precompute(dataset, indices)
    states = []
    for batch in split_batches(indices):
        images = dataset[batch]
        states.append(encoder.predict_state(images, cache.load_tokens(dataset, batch).to(images)))
    return torch.cat(states).cpu()
