"""Detection of a pair that is one photo and an edit of it, and of its framing."""

from PIL import Image

from trgan import images
from trgan.direction.account import listed
from trgan.render.grading import alignment, fit, watermark
from trgan.render.grading.overlap import Overlap

MIN_SIDE = 64  # pixels along a side; a smaller picture is enlarged to this
MIN_FIT_AGREEMENT = 0.6  # the least agreement of detail for which a fit is tried
SAME = "same photo"


def _enlarge_to_minimum(image: Image.Image) -> Image.Image:
    size = max(MIN_SIDE, image.width), max(MIN_SIDE, image.height)
    return image if size == image.size else image.resize(size, Image.Resampling.BILINEAR)


def overlap(before: Image.Image, after: Image.Image) -> Overlap | None:
    """Align a pair and remove any tiled watermark. Return None if it is clearly two photos."""
    original, copy = (alignment.crop_border(_enlarge_to_minimum(x)) for x in (before, after))
    match = alignment.find(original, copy)
    aligned = Overlap(original, copy, match) if match else None
    if restored := watermark.remove_tiled_watermark(original, copy, aligned):
        return restored
    if not aligned or abs(aligned.match.agreement) < MIN_FIT_AGREEMENT:
        thumbnails = (images.to_tensor(images.thumbnail(x, (48, 48))) for x in (original, copy))
        if not fit.may_be_graded(*thumbnails):
            return None
        aligned = Overlap(original, copy, alignment.IN_PLACE)
    return aligned if aligned.inside.sum() > 200 else None


def relation(aligned: Overlap, before: Image.Image, after: Image.Image) -> str:
    """Describe the framing, such as "same photo, cropped and mirrored"."""
    match, tilt = aligned.match, abs((aligned.match.turn + 45) % 90 - 45)
    pairs = (aligned.original, before), (aligned.copy, after)
    had_border, has_border = (
        inner.size != _enlarge_to_minimum(outer).size for inner, outer in pairs
    )
    operations = {
        "cropped": match.margins.max() > (0.02 if has_border else 0.006),  # a border takes a little
        "turned": match.turn > 45,
        "straightened": tilt > 0.25,
        "mirrored": match.is_mirrored,
        "bordered": (has_border and not had_border) or match.margins.min() < -0.03,
    }
    return ", ".join(
        filter(None, [SAME, listed([word for word in operations if operations[word]])])
    )
