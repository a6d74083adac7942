"""A whole timm ConvNet as a teacher: its stages, and the features that its classifier pools."""

import torch
from torch import Tensor, nn

from trgan.baselines.teacher import frozen
from trgan.errors import TrGANError


class _Unclassified(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pictures: Tensor) -> list[Tensor]:
        last, stages = self.network.forward_intermediates(pictures, indices=4)  # type: ignore[operator]
        return [*stages, last]


def _split_norms(network: nn.Module) -> None:
    """timm joins BatchNorm to its activation, which keeps it from being folded away."""
    from timm.layers import BatchNormAct2d

    for name, layer in list(network.named_modules()):
        if isinstance(layer, BatchNormAct2d):
            norm = nn.BatchNorm2d(layer.num_features, layer.eps)
            norm.load_state_dict(layer.state_dict())
            if isinstance(layer.act, nn.ReLU6):
                layer.act.inplace = False  # in place, it would copy its input for the gradient
            network.set_submodule(name, nn.Sequential(norm, layer.act))


class ConvNet(nn.Module):
    """Five maps, finest first: the last four stages, and the one before the classifier."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str) -> None:
        import timm

        super().__init__()
        network = timm.create_model(name, pretrained=True)
        config = vars(network)["pretrained_cfg"]
        if config.get("fixed_input_size") or not hasattr(network, "forward_intermediates"):
            raise TrGANError(f"The teacher {name} has no stages for any size: name a ConvNet.")
        for key in "mean", "std":
            self.register_buffer(key, torch.tensor(config[key])[:, None, None])
        _split_norms(network)
        self.network = frozen(_Unclassified(network))

    def forward(self, pictures: Tensor) -> list[Tensor]:
        normal = (pictures - self.mean) / self.std
        return self.network(normal.contiguous(memory_format=torch.channels_last))
