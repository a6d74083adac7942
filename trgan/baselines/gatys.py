"""Style transfer by optimization (Gatys et al. 2016): the parameters are the output's pixels."""

from collections.abc import Callable
from typing import ClassVar

import torch
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from trgan.baselines.guided import Guided
from trgan.baselines.teacher import gram, guidance, overshoot
from trgan.images import Source

MAX_ITERATIONS = 80


class Gatys(Guided):
    """`transform` optimizes each photo separately. `canvas` is the image that the trainer fits."""

    renamed: ClassVar = {"style": "style_weight"}

    @register_to_config
    def __init__(
        self,
        teacher: str = "vgg16.tv_in1k",
        depth: int = 4,
        size: int = 256,
        style_weight: float = 10.0,
    ) -> None:
        super().__init__()
        self.canvas = nn.ParameterList([0.5 + 0.1 * torch.randn(1, 3, size, size)])  # equation 12

    def list_personal_content(self) -> list[str]:
        return ["a gatys model (its weights are your photo)"]

    def objective(self, content: Tensor, style: Tensor) -> Callable[[Tensor], dict[str, Tensor]]:
        """Return the loss function of an image that should show `content` in `style`."""
        with torch.no_grad():
            target, grams = self.features(content)[-1], list(map(gram, self.features(style)))
        return lambda output: {
            **guidance(self.features(output), target, grams, self.config["style_weight"]),
            "range": overshoot(output),
        }

    def draw(self, images: Tensor, style: Source | None, strength: float) -> Tensor:
        """Run L-BFGS from the photo, which converges in fewer steps than Adam from noise."""
        objective = self.objective(images, self.example(style, images))
        output = images.contiguous().clone().requires_grad_()
        optimizer = torch.optim.LBFGS(
            [output], max_iter=MAX_ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
        )

        def closure() -> Tensor:
            optimizer.zero_grad()
            loss = torch.stack([*objective(output).values()]).sum() * output.numel()
            loss.backward()
            return loss

        optimizer.step(closure)
        return images.lerp(output.detach(), strength)
