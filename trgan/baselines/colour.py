"""Closed-form global color transfer. Colors are (pixels, 3) sRGB in [0, 1]."""

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor

from trgan.baselines.baseline import Baseline
from trgan.images import Source
from trgan.networks import matching
from trgan.networks.filters import to_pixels

_TO_LMS = torch.tensor(
    [[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]]
)
_DECORRELATE = F.normalize(torch.tensor([[1.0, 1, 1], [1, 1, -2], [1, -1, 0]]), dim=1)


def reinhard(photo: Tensor, reference: Tensor) -> Tensor:
    """Match each axis's mean and standard deviation in the lαβ space (Reinhard et al. 2001)."""
    source, target = (
        (x.clamp(min=1 / 255) @ _TO_LMS.T).log10() @ _DECORRELATE.T for x in (photo, reference)
    )
    return 10 ** (matching.adain(source, target, 1e-12) @ _DECORRELATE) @ _TO_LMS.inverse().T


def mkl(photo: Tensor, reference: Tensor) -> Tensor:
    """Match mean and covariance with minimal color displacement (Pitié and Kokaram 2007)."""
    return matching.ost(photo, reference, 1e-7)


def affine(photo: Tensor, before: Tensor, after: Tensor, ridge: float = 0.001) -> Tensor:
    """Apply the affine map fitted to a pixel-aligned pair, regularized toward the identity."""
    features = F.pad(before, (0, 1), value=1.0).double()
    normal = features.T @ features / len(features) + ridge * torch.eye(4)
    change = torch.linalg.solve(normal, features.T @ (after - before).double() / len(features))
    return photo + F.pad(photo, (0, 1), value=1.0) @ change.float()


class ColourTransfer(Baseline):
    """`reinhard` or `mkl`, on images of any size."""

    photographic = True

    @register_to_config
    def __init__(self, method: str = "reinhard", size: int = 512) -> None:
        super().__init__()
        self.match = {"reinhard": reinhard, "mkl": mkl}[method]

    def draw(self, images: Tensor, style: Source | None, strength: float) -> Tensor:
        source, target = (to_pixels(x)[0] for x in (images, self.example(style, images)))
        return images.lerp(self.match(source, target).clamp(0, 1).T.view_as(images), strength)
