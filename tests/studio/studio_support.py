"""Fixtures and helpers shared by the studio's tests."""

import base64
import io
import shutil
import socket
from contextlib import chdir, contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import sync_playwright

from trgan import TrGAN
from trgan.studio import serve

TIMEOUT_SECONDS = 90
CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
DUSK_COLORS = {"sky": (90, 60, 110), "ground": (40, 40, 30)}


def create_models():
    """Return tiny models: with named directions, with custom regions only, and the paper's."""
    torch.manual_seed(0)
    named, custom = TrGAN(), TrGAN(regions=("sky", "<b>land</b>", "sea"))
    paper = TrGAN(design="paper", learner_channels=(16, 16, 8, 8))
    for name, layer_index, offset in ("night", 3, -0.8), ("warm", 5, 0.8), ("clouds", 1, 1.0):
        codes = torch.zeros(len(named.layer_names), 4)
        codes[layer_index] = offset
        named.directions[name] = named.direction_from_codes(codes)
    return {"named": named, "custom": custom, "paper": paper}


@contextmanager
def run_server(models, cache_directory, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(cache_directory))
        patch.delenv("GRADIO_SERVER_NAME", raising=False)
        patch.delenv("GRADIO_SERVER_PORT", raising=False)
        app = serve(models, prevent_thread_lock=True, quiet=True, **options)
        try:
            yield app
        finally:
            app.close()


def create_change(strength=1, **source):
    return {"source": source, "strength": strength}


class FrontendClient(httpx.Client):
    """Calls the internal endpoints as the frontend does."""

    def upload_file(self, path):
        response = self.post("upload", files={"files": (path.name, path.read_bytes())})
        [server_path] = response.json()
        return f"{Path(server_path).parent.name}/{path.name}"

    def call_endpoint(self, endpoint, **fields):
        defaults = {"model": "named", "picture": "stream", "changes": [create_change(name="night")]}
        return self.post(f"run/{endpoint}", json={"data": [defaults | fields]}).json()["data"][0]

    def get_preview(self, **fields):
        return self.call_endpoint("preview", **fields)

    def export_file(self, endpoint, **fields):
        return Path(self.call_endpoint(endpoint, **fields)["file"]["path"])


@pytest.fixture(scope="module")
def app(models, tmp_path_factory):
    """A server of the test module's `models` fixture."""
    with run_server(models, tmp_path_factory.mktemp("cache")) as app:
        yield app


@pytest.fixture(scope="module")
def frontend(app):
    with FrontendClient(base_url=f"{app.local_url}gradio_api/", timeout=120) as client:
        yield client


@contextmanager
def open_chromium_page():
    if not (executable := shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, args=CHROMIUM_FLAGS.split()
        )
        page = browser.new_page(viewport={"width": 1100, "height": 800}, reduced_motion="reduce")
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        yield page
        browser.close()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def write_landscape(path, size=(120, 80), sky=(120, 160, 220), ground=(90, 140, 70), **options):
    pixels = np.empty((size[1], size[0], 3))
    pixels[: size[1] // 2], pixels[size[1] // 2 :] = sky, ground
    pixels += np.linspace(-15, 15, size[0])[:, None]
    Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(path, **options)
    return path


def run_snippet(snippet, models, input_directory):
    """Run `snippet` in `input_directory`, move its output to the parent, and return that path."""
    input_paths = set(input_directory.iterdir())
    with chdir(input_directory), pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrGAN, "from_pretrained", models.get)
        exec(snippet, {})
    [output_path] = set(input_directory.iterdir()) - input_paths
    return output_path.replace(input_directory.parent / output_path.name)


def decode_data_uri(uri):
    return Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1])))


def compute_mae(first, second):
    """Return the mean absolute error between two images of equal size, in 8-bit levels."""
    assert first.size == second.size
    first, second = (np.asarray(image.convert("RGB"), float) for image in (first, second))
    return np.abs(first - second).mean()
