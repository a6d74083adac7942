"""Every way of storing the same light gives the same picture."""

import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from light_support import PLAIN, REC_2020, clip, hlg, linear, pq
from PIL import Image, PngImagePlugin

from trgan import TrGANError, images
from trgan.images import colour, light, spaces

P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])


def whole(levels, bits=16):
    return np.round(levels * (2**bits - 1)).astype(np.uint16 if bits > 8 else np.uint8)


def error(source, wanted=PLAIN):
    """The mean difference in levels, which must be the same by every way in."""
    loaded = images.to_srgb(images.load(source))
    assert np.array_equal(images.to_srgb(images.load(loaded)), loaded)
    assert np.array_equal(images.thumbnail(source, loaded.size), loaded)
    return np.abs(np.asarray(loaded) - 255 * wanted).mean()


def png(path, samples, **chunks):
    """The chunks go straight after the header."""
    content, added = imagecodecs.png_encode(samples), io.BytesIO()
    for kind, body in chunks.items():
        PngImagePlugin.putchunk(added, kind.encode(), body)
    path.write_bytes(content[:33] + added.getvalue() + content[33:])
    return path


def fixed(*numbers):
    return struct.pack(f">{len(numbers)}I", *(round(n * 100_000) for n in numbers))


@pytest.mark.parametrize(("curve", "code"), [(pq, 16), (hlg, 18)])
@pytest.mark.parametrize("kind", ["avif 10", "avif 12", "heic 10", "png 16"])
def test_hdr_is_the_plain_picture(tmp_path, curve, code, kind):
    suffix, bits = kind.split()
    path, levels = tmp_path / f"a.{suffix}", curve(linear(PLAIN) @ REC_2020.T)
    if suffix == "avif":
        options = {"bitspersample": int(bits), "primaries": 9, "transfer": code, "speed": 10}
        path.write_bytes(imagecodecs.avif_encode(whole(levels, int(bits)), 100, **options))
    elif suffix == "heic":
        heif = pillow_heif.from_bytes("RGB;16", levels.shape[1::-1], whole(levels).tobytes())
        codes = {"color_primaries": 9, "transfer_characteristics": code, "matrix_coefficients": 9}
        heif.save(path, quality=100, chroma=444, save_nclx_profile=True, **codes)
    else:
        png(path, whole(levels), cICP=bytes([9, code, 0, 1]), gAMA=fixed(0.15))
    assert error(path) < 1
    for source in path, io.BytesIO(path.read_bytes()):
        with Image.open(source) as opened:
            assert np.array_equal(images.load(opened), images.load(path))


@pytest.mark.parametrize(("curve", "code"), [(pq, 16), (hlg, 18)])
def test_hdr_video_is_the_plain_picture(tmp_path, curve, code):
    import av

    from trgan.images.video import to_picture

    with av.open(clip(tmp_path / "a.mkv", curve, code)) as video:
        assert error(to_picture(next(video.decode(video=0)))) < 1.5


def test_white_is_203_nits_and_brighter_light_rolls_off(tmp_path):
    def shown(*nits):
        levels = pq(np.array(nits)[None, :, None].repeat(3, 2) / 203)
        path = png(tmp_path / "a.png", whole(levels), cICP=bytes([9, 16, 0, 1]))
        return np.asarray(images.load(path))[0, :, 0].tolist()

    assert shown(0, 0.18 * 203, 203) == [0, 118, 255]
    grey, white, *brighter = shown(0.18 * 203, 203, 260, 400, 1000)
    assert grey == 118 and 240 <= white < brighter[0] < brighter[1] < brighter[2] == 255


def test_rolling_off_keeps_hue_and_order():
    rng = np.random.default_rng(0)
    for peak in 1 + rng.exponential(10, 20):
        colours = rng.random(3) * np.linspace(0.01, peak, 200)[:, None]
        bent = light.roll_off(colours, peak)
        assert bent.max() <= 1 + 1e-9 and (np.diff(bent, axis=0) > 0).all()
        assert np.allclose(bent / bent[:, :1], colours / colours[:, :1])


def test_a_profile_that_stands_in_for_hdr_is_seen_through(tmp_path):
    profile = colour.make_profile("Rec. 2020") + b"cicp\0\0\0\0" + bytes([9, 16, 0, 1])
    tifffile.imwrite(tmp_path / "a.tif", whole(pq(linear(PLAIN) @ REC_2020.T)), iccprofile=profile)
    assert error(tmp_path / "a.tif") < 0.5


def test_an_avif_keeps_its_primaries(tmp_path):
    samples = whole(light.to_levels(linear(PLAIN) @ P3.T), 8)
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(samples, 100, primaries=12))
    assert images.load(tmp_path / "a.avif").info["icc_profile"] == colour.make_profile("Display P3")
    assert error(tmp_path / "a.avif") < 1


IN_P3 = linear(PLAIN) @ P3.T
P3_CORNERS = fixed(0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
PNGS = {
    "linear": (linear(PLAIN), {"gAMA": fixed(1)}),
    "old Mac": (linear(PLAIN) ** (1 / 1.8), {"gAMA": fixed(1 / 1.8)}),
    "linear P3": (IN_P3, {"gAMA": fixed(1), "cHRM": P3_CORNERS}),
    "coded P3": (light.to_levels(IN_P3), {"cICP": bytes([12, 13, 0, 1])}),
    "narrow": ((16 + 219 * PLAIN) / 255, {"cICP": bytes([1, 13, 0, 0])}),
    "sRGB by numbers": (PLAIN, {"gAMA": fixed(1 / 2.2), "cHRM": fixed(*spaces.REC_709)}),
    "sRGB outranks": (PLAIN, {"gAMA": fixed(1), "sRGB": b"\0"}),
    "nonsense": (PLAIN, {"gAMA": fixed(0), "cHRM": bytes(32)}),
}


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("name", PNGS)
def test_a_pngs_colour_chunks_are_applied(tmp_path, name, bits):
    levels, chunks = PNGS[name]
    assert error(png(tmp_path / "a.png", whole(levels, bits), **chunks)) < 1


@pytest.mark.parametrize("bits", [8, 16])
def test_grey_and_alpha_take_a_gamma_only_on_the_grey(tmp_path, bits):
    path = png(tmp_path / "a.png", whole(np.full((2, 2, 2), 0.2), bits), gAMA=fixed(1))
    assert images.load(path).getpixel((0, 0)) == (124, 124, 124, 51)


def test_any_colour_chunks_give_a_picture(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(60):
        corners = np.abs(spaces.REC_709 + rng.normal(0, rng.choice([0.02, 0.3]), 8))
        chunks = {"gAMA": fixed(rng.exponential()), "cHRM": fixed(*corners)}
        chunks |= {"cICP": bytes(rng.integers(0, 24, 4).tolist())} if rng.random() < 0.5 else {}
        assert images.thumbnail(png(tmp_path / "a.png", whole(PLAIN), **chunks), (4, 4)).getbbox()


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (PLAIN.astype("f2"), {}),
        (PLAIN.astype("f4"), {"compression": "lzw", "predictor": True}),
        (PLAIN.astype("f8"), {"byteorder": ">", "tile": (16, 16)}),
        (255 * PLAIN.astype("f4"), {"bigtiff": True}),
        (np.moveaxis(PLAIN.astype("f4"), 2, 0), {"planarconfig": "separate"}),
        (np.moveaxis(whole(PLAIN), 2, 0), {"planarconfig": "separate"}),
        ((PLAIN * (2**32 - 1)).astype("u4"), {}),
    ],
)
def test_deep_tiffs_of_every_layout(tmp_path, samples, options):
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", **options)
    assert error(tmp_path / "a.tif") < 0.3


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("negative", [whole(1 - PLAIN[..., 0]), 1 - PLAIN[..., 0].astype("f4")])
def test_white_is_zero(tmp_path, negative, order):
    tifffile.imwrite(tmp_path / "a.tif", negative, photometric="miniswhite", byteorder=order)
    assert error(tmp_path / "a.tif", PLAIN[..., :1]) < 0.3


def test_a_float_tiff_keeps_its_turn_alpha_pages_and_credits(tmp_path):
    half = np.dstack([PLAIN / 2, np.full(PLAIN.shape[:2], 0.5)]).astype("f4")
    tags = [(274, "H", 1, 6, True), (315, "s", 0, "Ann", True)]
    options = {"extrasamples": ["assocalpha"], "extratags": tags, "resolution": (300, 300)}
    tifffile.imwrite(tmp_path / "a.tif", np.stack([half] * 2), photometric="rgb", **options)
    loaded = images.load(tmp_path / "a.tif")
    assert error(loaded.convert("RGB"), np.rot90(PLAIN, -1)) < 0.3
    assert loaded.getpixel((0, 0))[3] == 128 and loaded.info["dpi"] == (300, 300)
    assert loaded.getexif()[315] == "Ann" and b"shape" not in loaded.info["exif"]
    assert "2 frames" in images.losses(loaded)[1]


def test_a_few_wild_floats_do_not_darken_the_rest(tmp_path):
    grey = PLAIN[..., 0].astype("f4")
    grey[0, :4] = 50, np.nan, np.inf, -3
    tifffile.imwrite(tmp_path / "a.tif", grey)
    assert error(tmp_path / "a.tif", PLAIN[..., :1]) < 1


@pytest.mark.parametrize("samples", [IN_P3.astype("f4") / 16, whole(IN_P3 / 16)])
def test_a_linear_profile_keeps_its_shadows(tmp_path, samples):
    corners = [0.68, 0.32, 0.265, 0.69, 0.15, 0.06]
    profile = imagecodecs.cms_profile("rgb", whitepoint=[0.3127, 0.329], primaries=corners, gamma=1)
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", iccprofile=profile)
    assert error(tmp_path / "a.tif", light.to_levels(linear(PLAIN) / 16)) < 0.5


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}])
def test_a_deep_tiff_that_is_cut_short_or_too_large_is_refused(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", PLAIN.astype("f4"), photometric="rgb", **options)
    with pytest.raises(TrGANError, match="over the limit"):
        images.load(path, max_pixels=100)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(TrGANError, match=r"a\.tif is damaged"):
        images.load(path)
