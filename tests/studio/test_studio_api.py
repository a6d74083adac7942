"""The public `/edit` endpoint, the executors and the server's configuration."""

import asyncio
import shutil
import threading
from pathlib import Path

import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import ExifTags, Image
from studio_support import (
    DUSK_COLORS,
    app,  # noqa: F401
    compute_mae,
    create_models,
    frontend,  # noqa: F401
    write_landscape,
)

from trgan import TrGANError, studio
from trgan.studio import api, storage


@pytest.fixture(scope="module")
def models():
    return create_models()


@pytest.fixture(scope="module")
def client(app, tmp_path_factory):
    directory = tmp_path_factory.mktemp("downloads")
    return Client(app.local_url, verbose=False, analytics_enabled=False, download_files=directory)


@pytest.fixture
def valid_path(tmp_path):
    return write_landscape(tmp_path / "valid.png")


def call_edit(client, *paths, **options):
    return Image.open(Path(client.predict(*map(handle_file, paths), **options, api_name="/edit")))


def test_edit_matches_library_at_full_size(client, models, tmp_path):
    photo = write_landscape(tmp_path / "photo.png", (1301, 403))
    before = write_landscape(tmp_path / "day.png")
    after = write_landscape(tmp_path / "dusk.png", **DUSK_COLORS)
    model = models["named"]
    expected = model.edit(photo, model.direction(before, after), 0.5)
    assert compute_mae(call_edit(client, photo, before, after, strength=0.5), expected) == 0
    assert compute_mae(expected, Image.open(photo)) > 10


def test_api_info_documents_only_edit_with_runnable_example(frontend):
    endpoints = frontend.get("info").json()["named_endpoints"]
    public = {name: info for name, info in endpoints.items() if info["api_visibility"] == "public"}
    assert list(public) == ["/edit"]
    names = [parameter["parameter_name"] for parameter in public["/edit"]["parameters"]]
    assert names == ["photo", "before", "after", "strength"]
    exec(public["/edit"]["code_snippets"]["python"], namespace := {})
    assert Image.open(namespace["result"]).size == Image.open(storage.EXAMPLES["lake"]).size


def test_edit_applies_orientation_and_strips_gps(client, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.IFD.GPSInfo] = 6, {1: "N"}
    photo = write_landscape(tmp_path / "phone.JPG", exif=exif)
    output = call_edit(client, photo, photo, photo)
    assert output.format == "JPEG"
    assert output.size == (80, 120)
    assert not output.getexif().get_ifd(ExifTags.IFD.GPSInfo)


def test_edit_preserves_alpha_of_transparent_input(client, tmp_path):
    image = Image.new("RGBA", (64, 48), (255, 0, 0, 0))
    image.paste((60, 120, 60, 255), (0, 0, 32, 48))
    image.save(photo := tmp_path / "cutout.webp", lossless=True, exact=True)
    output = call_edit(client, photo, photo, photo)
    assert output.getchannel("A").tobytes() == image.getchannel("A").tobytes()


def test_edit_reports_filename_without_directory_for_invalid_image(client, valid_path, tmp_path):
    (text_path := tmp_path / "notes.jpg").write_text("not an image")
    with pytest.raises(AppError, match=r"^notes.jpg is not a picture"):
        call_edit(client, valid_path, text_path, valid_path)


def test_edit_rejects_invalid_arguments(client, valid_path):
    upload = handle_file(valid_path)
    with pytest.raises(AppError, match=r"^The image argument `after` is missing"):
        client.predict(upload, upload, None, 1, api_name="/edit")
    with pytest.raises(AppError, match="`photo` was not uploaded: pass handle_file"):
        client.predict("valid.png", "meadow", "sunset", api_name="/edit")
    with pytest.raises(AppError, match="A strength must be"):
        call_edit(client, valid_path, valid_path, valid_path, strength=1e300)


def test_edit_rejects_image_over_pixel_limit(client, valid_path, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_PIXELS", 20_000)
    large_path = write_landscape(tmp_path / "large.png", (200, 101))
    for paths in (large_path, valid_path, valid_path), (valid_path, valid_path, large_path):
        with pytest.raises(AppError, match=r"^large.png is 200×101"):
            call_edit(client, *paths)


def test_edit_rejects_file_over_byte_limit(client, valid_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_UPLOAD_BYTES", 10)
    with pytest.raises(AppError, match=r"^valid.png is over the limit"):
        call_edit(client, valid_path, valid_path, valid_path)


def test_serve_binds_loopback_and_sets_limits_by_default(app):
    assert app.server_name == "127.0.0.1"
    assert not app.analytics_enabled
    assert app._queue.max_size == api.MAX_QUEUE_SIZE
    assert app.max_file_size == storage.MAX_UPLOAD_BYTES


def test_executor_rejects_jobs_only_while_queue_is_full():
    executor, release_event = api.BoundedExecutor(1), threading.Event()

    async def submit_jobs(count):
        jobs = (executor.run_job(lambda: release_event.wait(60)) for _ in range(count))
        results = asyncio.gather(*jobs, return_exceptions=True)
        asyncio.get_running_loop().call_soon(release_event.set)  # after all jobs are submitted
        return await results

    *accepted, rejected = asyncio.run(submit_jobs(api.MAX_QUEUE_SIZE + 1))
    assert accepted == [True] * api.MAX_QUEUE_SIZE
    assert isinstance(rejected, api.QueueFullError)
    assert asyncio.run(submit_jobs(1)) == [True]


def test_launch_lists_given_models_first_without_absolute_paths(model, tmp_path, monkeypatch):
    model.save_pretrained(tmp_path / "a" / "mine")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "landscape").mkdir()  # must not shadow the bundled model
    served_names = []
    monkeypatch.setattr(studio, "serve", lambda models, **_: served_names.extend(models))
    studio.launch([str(tmp_path / directory / "mine") for directory in "ab"])
    assert served_names == ["./mine", "./mine+", *studio.hub.bundled()]


def test_launch_raises_for_missing_model(tmp_path):
    with pytest.raises(TrGANError, match="absent"):
        studio.launch([str(tmp_path / "absent")])
