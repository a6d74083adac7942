"""A picture, and the curves that encode it as HDR, written out from ITU-R BT.2100."""

import numpy as np
from PIL import Image

_CORNERS = np.random.default_rng(0).integers(40, 220, (3, 4, 3), np.uint8)
PLAIN = np.asarray(Image.fromarray(_CORNERS).resize((64, 48), Image.Resampling.BILINEAR)) / 255
REC_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
LUMA = np.array([0.2627, 0.678, 0.0593])


def linear(levels):
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)


def pq(light):
    power = (light * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(light):
    display = light * 203 / 1000
    scene = display * (display @ LUMA)[..., None] ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def clip(path, curve, code):
    """Two frames of `PLAIN`, in 10 bits of narrow range, as a phone tags them."""
    import av

    levels = curve(linear(PLAIN) @ REC_2020.T)
    luma = levels @ LUMA
    blue, red = (levels[..., 2] - luma) / 1.8814, (levels[..., 0] - luma) / 1.4746
    planes = np.round([64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red]).astype("<u2")
    with av.open(str(path), "w") as video:
        stream = video.add_stream("ffv1", 25)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = 64, 48, "yuv444p10le"
        codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range = 9, 9, code, 1
        for _ in range(2):
            frame = av.VideoFrame(64, 48, "yuv444p10le")
            for plane, values in zip(frame.planes, planes, strict=True):
                plane.update(np.pad(values, [(0, 0), (0, plane.line_size // 2 - 64)]).tobytes())
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return str(path)
