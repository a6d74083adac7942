"""Arbitrary style transfer: match pretrained features to the style's, and decode them."""

import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor

from trgan.baselines import teacher as teachers
from trgan.baselines.guided import Guided
from trgan.baselines.networks import Decoder
from trgan.errors import TrGANError
from trgan.images import Source
from trgan.networks import matching
from trgan.networks.filters import to_pixels
from trgan.render import upsampling

METHODS = {"adain": matching.adain, "wct": matching.wct, "ost": matching.ost}
METHODS["photowct"] = matching.wct  # and then smoothing
RELATIVE_VARIANCE_FLOOR = (
    1e-3  # of the features' mean variance: below it, whitening would only amplify noise
)
SMOOTHING_RESOLUTION = (
    16  # PhotoWCT's result is affine in the photo's colors over about 3 / 16 of a side
)


class Autoencoder(Guided):
    """AdaIN, WCT, OST and PhotoWCT share this encoder and decoder. `use` switches among them."""

    @register_to_config
    def __init__(
        self,
        teacher: str = "vgg16.tv_in1k",
        depth: int = 3,
        width: int = 16,
        size: int = 512,
        method: str = "adain",
    ) -> None:
        super().__init__()
        stages = teachers.create(teacher, range(depth), pretrained=False).feature_info
        self.decoder = Decoder(stages.channels()[-1], stages.reduction()[-1], width)
        self.use(method)

    def use(self, method: str) -> "Autoencoder":
        if method not in METHODS:
            raise TrGANError(f"The method is {method!r}, not one of {', '.join(METHODS)}.")
        self.register_to_config(method=method)
        return self

    @property
    def photographic(self) -> bool:  # type: ignore[override]
        return self.config["method"] == "photowct"

    def decode(self, maps: Tensor, like: Tensor) -> Tensor:
        output = self.decoder(maps) + 0.5  # some encoders round a size up, and some down
        margins = [0, like.shape[3] - output.shape[3], 0, like.shape[2] - output.shape[2]]
        return F.pad(output, margins, mode="replicate")

    def draw(self, images: Tensor, style: Source | None, strength: float) -> Tensor:
        target = to_pixels(self.features(self.example(style, images))[-1])
        maps = self.features(images)[-1]
        floor = RELATIVE_VARIANCE_FLOOR * target.var(1).mean().item() + matching.FLOOR
        matched = METHODS[self.config["method"]](to_pixels(maps), target, floor)
        output = self.decode(maps.lerp(matched.mT.view_as(maps), strength), images)
        if self.photographic:
            photo = images[0].cpu()
            return (
                photo + upsampling.smooth(photo, output[0].cpu() - photo, SMOOTHING_RESOLUTION)
            )[None]
        return output
