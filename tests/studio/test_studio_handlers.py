"""The internal endpoints, called over HTTP: previews, regions, downloads and snippets."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gradio.route_utils import delete_files_created_by_app
from PIL import Image
from studio_support import (
    DUSK_COLORS,
    app,  # noqa: F401
    compute_mae,
    create_change,
    create_models,
    decode_data_uri,
    frontend,  # noqa: F401
    run_snippet,
    write_landscape,
)

from trgan import Direction, TrGAN, images
from trgan.studio import storage


@pytest.fixture(scope="module")
def models():
    return create_models() | {"landscape": TrGAN.from_pretrained("landscape")}


@pytest.fixture
def input_directory(tmp_path):
    (directory := tmp_path / "inputs").mkdir()
    return directory


def test_preview_matches_downscaled_library_output(frontend, models, tmp_path):
    photo = write_landscape(tmp_path / "wide.png", (1800, 600))
    changes = [create_change(-0.5, name="night")]
    response = frontend.get_preview(picture=frontend.upload_file(photo), changes=changes)
    model = models["named"]
    expected = model.edit(photo, model.directions["night"], -0.5).resize((900, 300))
    assert compute_mae(decode_data_uri(response["src"]), expected) < 2


def test_preview_hides_color_of_transparent_pixels(frontend, tmp_path):
    image = Image.new("RGBA", (64, 48), (255, 0, 0, 0))
    image.paste((60, 120, 60, 255), (0, 0, 32, 48))
    image.save(photo := tmp_path / "cutout.webp", lossless=True, exact=True)
    response = frontend.get_preview(picture=frontend.upload_file(photo), changes=[])
    assert decode_data_uri(response["src"]).getpixel((60, 24))[0] < 100


def test_preview_isolates_concurrent_uploads_with_same_filename(frontend, tmp_path):
    def get_preview_level(level):
        (directory := tmp_path / str(level)).mkdir()
        Image.new("RGB", (40, 30), (level,) * 3).save(path := directory / "image.png")
        response = frontend.get_preview(picture=frontend.upload_file(path), changes=[])
        return decode_data_uri(response["src"]).getpixel((5, 5))[0]

    levels = [40, 80, 120, 160, 200]
    with ThreadPoolExecutor(len(levels)) as pool:
        assert list(pool.map(get_preview_level, levels)) == pytest.approx(levels, abs=1)


def test_preview_ignores_manual_offsets_of_disabled_layer(frontend):
    texture_offsets = {"texture": {"region 1": 1}}
    offsets = texture_offsets | {"light": {"*": 0.5, "region 2": -0.2}}
    enabled = frontend.get_preview(changes=[], codes=offsets)
    disabled = frontend.get_preview(changes=[], codes=offsets, layers_off=["light"])
    assert enabled["codes"][3] == [0.5, 0.3, 0.5, 0.5]
    assert disabled["codes"][3] == [0, 0, 0, 0]
    assert disabled["codes"][1] == [1, 0, 0, 0]
    assert disabled["src"] == frontend.get_preview(changes=[], codes=texture_offsets)["src"]
    assert disabled["src"] != enabled["src"]


def test_preview_error_omits_decoder_details_for_truncated_image(frontend, tmp_path):
    (path := tmp_path / "cut.jpg").write_bytes(storage.EXAMPLES["lake"].read_bytes()[:9000])
    response = frontend.get_preview(picture=frontend.upload_file(path))
    assert response["error"] == "cut.jpg is damaged or cut short."


def test_describe_reports_invalid_direction_files(frontend, models, tmp_path):
    (malformed_path := tmp_path / "text.json").write_text("{oops")
    models["named"].directions["warm"].save(incompatible_path := tmp_path / "warm.json")
    for path, expected in (
        (malformed_path, "text.json is cut short or is not JSON."),
        (incompatible_path, "warm.json was made with another model than custom."),
    ):
        changes = [create_change(saved=frontend.upload_file(path))]
        response = frontend.call_endpoint("describe", model="custom", changes=changes)
        assert response["error"] == expected


def test_preview_rejects_paths_outside_upload_directory(frontend, tmp_path):
    private_path = write_landscape(tmp_path / "private.png")
    upload_hash = frontend.upload_file(write_landscape(tmp_path / "public.png")).split("/")[0]
    for path in str(private_path), f"{upload_hash}/../../../{tmp_path.name}/private.png":
        for fields in {"picture": path}, {"changes": [create_change(reference=path)]}:
            error = frontend.get_preview(**fields)["error"]
            assert error.startswith("private.png is no longer on the server")


def test_preview_rejects_model_that_is_not_served(frontend, models, tmp_path):
    models["custom"].save_pretrained(tmp_path / "model")
    assert "not available" in frontend.get_preview(model=str(tmp_path / "model"))["error"]


def test_preview_resets_ttl_of_upload(frontend, tmp_path):
    file_id = frontend.upload_file(write_landscape(tmp_path / "reused.png"))
    os.utime(path := storage.resolve_file(file_id), (0, 0))
    assert "src" in frontend.get_preview(picture=file_id)
    assert path.stat().st_mtime > time.time() - 600


def test_endpoints_report_expired_uploads_despite_cache(app, frontend, tmp_path):
    photo_id = frontend.upload_file(write_landscape(tmp_path / "old.png"))
    after_id = frontend.upload_file(write_landscape(tmp_path / "other.png"))
    upload_path = storage.resolve_file(photo_id)
    output_path = frontend.export_file("image", picture=photo_id)  # also caches the previews

    assert app.delete_cache[1] == storage.FILE_TTL_SECONDS
    delete_files_created_by_app(app, age=-1)
    assert not upload_path.exists()
    assert not output_path.exists()
    changes = [create_change(before="lake", after=after_id)]
    for endpoint in "preview", "thumbnail", "image":
        response = frontend.call_endpoint(endpoint, picture=photo_id, changes=changes)
        assert response["expired"] == [photo_id, after_id]
        assert response["error"].startswith("old.png and other.png are no longer on the server")


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ({"changes": [create_change(name="absent")]}, "has no direction “absent”"),
        ({"changes": [create_change(before="peaks")]}, "invalid settings"),
        ({"changes": [create_change(3, name="night")]}, "invalid settings"),
        ({"changes": [create_change(name="night")] * 5}, "invalid settings"),
        ({"picture": -1}, "invalid settings"),
        ({"model": "paper", "changes": [create_change(reference="lake")]}, "needs a pair"),
    ],
)
def test_endpoints_return_error_for_invalid_request(frontend, fields, expected_error):
    for endpoint in "preview", "direction":
        assert expected_error in frontend.call_endpoint(endpoint, **fields)["error"]


def test_regions_match_photo_layout(frontend):
    response = frontend.call_endpoint("regions", model="landscape", picture="lake", changes=[])
    regions = {region["name"]: region for region in response["regions"]}
    assert regions["sky"]["y"] < regions["mountain"]["y"] < regions["water"]["y"]
    assert not regions.keys() & {"buildings", "road", "vehicles"}
    label_map, size = response["label_map"], len(response["label_map"])
    for region in regions.values():
        mask = decode_data_uri(region["mask"]).getchannel("A")
        assert mask.getpixel((region["x"] * mask.width, region["y"] * mask.height)) > 128
        assert label_map[int(region["y"] * size)][int(region["x"] * size)] == region["index"]


def test_app_config_maps_road_to_ground_code_for_bundled_model(app):
    config = app.config["components"][0]["props"]["value"]
    [landscape] = (model for model in config["models"] if model["name"] == "landscape")
    subregions = {code["name"]: code["subregions"] for code in landscape["layers"][0]["codes"]}
    assert "road" in subregions["ground"]
    assert subregions["sky"] == []


def test_direction_download_reproduces_preview_when_uploaded(frontend):
    changes = [create_change(0.5, name="night")]
    fields = {"changes": changes, "protected": ["region 2"], "picture": 3}
    path = frontend.export_file("direction", **fields)
    assert path.name == "night.json"
    expected = frontend.get_preview(**fields)["src"]
    saved_changes = [create_change(saved=frontend.upload_file(path))]
    assert frontend.get_preview(picture=3, changes=saved_changes)["src"] == expected
    assert frontend.get_preview(picture=3)["src"] != expected


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"keep_sky": True, "protected": ["water", "people", "road", "vehicles"]},
        {"picture": "meadow", "codes": {"light": {"grass": 0.5}}},
    ],
)
@pytest.mark.filterwarnings("ignore:.*holds the sky")
def test_preview_download_and_snippet_match_for_bundled_model(
    frontend, models, input_directory, overrides
):
    photo_path = input_directory / "Bob's & my #1.jpg"
    images.thumbnail(storage.EXAMPLES["lake"], (480, 270)).save(photo_path)
    shutil.copy(storage.EXAMPLES["sunset"], reference_path := input_directory / "sun.jpg")
    photo_id, reference_id = map(frontend.upload_file, (photo_path, reference_path))
    changes = [create_change(reference=reference_id), create_change(-0.3, name="fog")]
    fields = {"model": "landscape", "picture": photo_id, "changes": changes} | overrides

    response = frontend.get_preview(**fields)
    download_path = frontend.export_file("image", **fields)
    snippet_output = run_snippet(response["snippet"], models, input_directory)
    assert "trgan.studio" not in response["snippet"]
    stem = "meadow" if fields["picture"] == "meadow" else "Bob-s-my-1"
    assert download_path.name == f"{stem}-like-sun+reversed-fog.jpg"
    assert snippet_output.name == download_path.name
    assert snippet_output.read_bytes() == download_path.read_bytes()
    preview = decode_data_uri(response["src"]).resize((240, 135))
    assert compute_mae(preview, Image.open(download_path).resize((240, 135))) < 1.5
    notice = frontend.call_endpoint("direction", **fields)["notice"]
    assert ("holds the skies" in notice) != fields.get("keep_sky", False)


def test_download_and_snippet_preserve_16_bit_depth(frontend, models, input_directory):
    gradient = np.linspace(20_000, 21_000, 60 * 90 * 3).reshape(60, 90, 3).astype(np.uint16)
    images.save(images.DeepImage(gradient), path := input_directory / "gradient.tif")
    file_id = frontend.upload_file(path)
    download_path = frontend.export_file("image", picture=file_id)
    snippet = frontend.get_preview(picture=file_id)["snippet"]
    assert download_path.name == "gradient-night.png"
    assert download_path.read_bytes() == run_snippet(snippet, models, input_directory).read_bytes()
    assert len(np.unique(images.load_deep(download_path).samples)) > 256


def test_snippet_numbers_uploads_with_same_filename(frontend, tmp_path):
    before = frontend.upload_file(write_landscape(tmp_path / "it's.jpg"))
    after = frontend.upload_file(write_landscape(tmp_path / "it's.jpg", **DUSK_COLORS))
    response = frontend.get_preview(changes=[create_change(before=before, after=after)])
    assert """model.direction("it's.jpg", "it's (2).jpg")""" in response["snippet"]


@pytest.mark.parametrize(("image_id", "stem"), [("sunset", "sunset"), (2, "scene-2")])
def test_animation_download_darkens_for_night_direction(frontend, image_id, stem):
    gif = Image.open(path := frontend.export_file("gif", picture=image_id))
    assert path.name == f"{stem}-night.gif"
    first_frame_mean = np.mean(gif.convert("L"))
    gif.seek(gif.n_frames - 1)
    assert np.mean(gif.convert("L")) < first_frame_mean - 20


@pytest.mark.parametrize("image_id", ["sunset", 2])
def test_lut_download_darkens_mid_gray_for_night_direction(frontend, image_id):
    path = frontend.export_file("cube", picture=image_id)
    table = np.loadtxt(path, skiprows=2).reshape(33, 33, 33, 3)
    assert table[16, 16, 16] == pytest.approx([0.3] * 3, abs=0.05)


@pytest.mark.parametrize("image_id", ["sunset", 2])
def test_direction_download_equals_named_direction(frontend, models, image_id):
    path = frontend.export_file("direction", picture=image_id)
    assert Direction.load(path) == models["named"].directions["night"]
