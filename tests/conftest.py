import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
import torch

from trgan import TrGAN
from trgan.networks.state.backbone import VisionTransformer

# The longest files go first, or one process would be left with them at the end.
LONGEST = (
    *("studio_browser", "devices", "training", "training_launch", "studio_resuming"),
    *("baselines", "paper", "cli", "training_examples", "segmentation"),
    *("state_recipes", "gpu_inference", "looks", "tensors", "video", "survey"),
)


def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}": rank for rank, name in enumerate(LONGEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(scope="session", autouse=True)
def cache_backbone_tokens():
    """Many tests analyze the same example photos, and the frozen backbone takes 0.3 s for each."""
    forward, cache = VisionTransformer.forward, {}

    def forward_cached(backbone, images):
        inputs = images, backbone.position_embedding
        if any(not x.is_cpu or x.dtype != torch.float32 for x in inputs):
            return forward(backbone, images)
        key = (
            torch.is_autocast_enabled("cpu"),
            *(hash(x.numpy(force=True).tobytes()) for x in inputs),
        )
        if key not in cache:
            cache[key] = forward(backbone, images)
        return cache[key].clone()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(VisionTransformer, "forward", forward_cached)
        yield


@pytest.fixture
def model():
    """Small and untrained. It already moves colours the way of a pair.

    A new network's last layers are zero, which would hide all that comes before them.
    """
    torch.manual_seed(0)
    model = TrGAN()
    for layer in model.rerenderer.matrix_out, *(block.draw for block in model.generator.blocks):
        torch.nn.init.normal_(layer.weight, std=0.02)
    return model


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The environment of a process that imports `trgan` from a newly built wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True)
    with ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site-packages")
    return os.environ | {"PYTHONPATH": str(folder / "site-packages")}
