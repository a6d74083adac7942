"""Publishing the Space."""

import shutil
import socket
import subprocess
import sys
import threading
import tomllib
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import yaml
from deep_support import dng
from gradio_client import Client, handle_file
from hub_stand_in import TOKEN, serving
from packaging.requirements import Requirement
from PIL import Image

from trgan import TrGAN, TrGANError, space
from trgan.hub import bundled

ROOT = Path(__file__).parent.parent


@pytest.fixture
def hub(tmp_path):
    with chdir(tmp_path), serving(tmp_path) as hub:
        yield hub


def published(hub, *models, **options):
    assert space.publish("org/app", models, token=TOKEN, **options) == f"{hub.url}/spaces/org/app"
    return hub.repos["spaces/org/app"]


def front_matter(repo):
    return yaml.safe_load(repo.files["README.md"].decode().split("---\n")[1])


def test_a_space_is_private_and_on_the_cpu_unless_asked(hub):
    repo = published(hub)
    assert repo.private and repo.options["sdk"] == "gradio" and "hardware" not in repo.options
    hub.repos.clear()
    repo = published(hub, private=False, zero_gpu=True)
    assert not repo.private and repo.options["hardware"] == "zero-a10g"


def test_front_matter_and_requirements_agree_with_the_project(hub):
    repo = published(hub)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = repo.files["requirements.txt"].decode().splitlines()
    expected = {*project["dependencies"], *extras["app"], *extras["heic"], *extras["raw"]}
    assert set(requirements) == expected
    assert expected <= set((ROOT / "requirements.txt").read_text().splitlines())

    settings = front_matter(repo)
    versions = {line.name: line.specifier for line in map(Requirement, requirements)}
    assert settings["sdk"] == "gradio" and settings["sdk_version"] in versions["gradio"]
    assert settings["python_version"] == "3.12.12" and "2.11.0" in versions["torch"]  # ZeroGPU's
    assert settings["app_file"] in repo.files and len(settings["short_description"]) <= 60


def test_only_the_listed_files_are_sent(hub, model, tmp_path, monkeypatch):
    package = shutil.copytree(space.PACKAGE, tmp_path / "trgan")
    monkeypatch.setattr(space, "PACKAGE", package)
    clean = set(published(hub).files)
    assert {f"trgan/pretrained/{name}/config.json" for name in bundled()} <= clean

    model.save_pretrained("run")
    for stray in [
        "run/checkpoints/optimizer.bin",
        "run/photo.jpg",
        "trgan/.env",
        "trgan/photo.jpg",
        "trgan/.ipynb_checkpoints/model.py",
        "trgan/pretrained/landscape/log.jsonl",
        "trgan/studio/static/.DS_Store",
    ]:
        Path(stray).parent.mkdir(parents=True, exist_ok=True)
        Path(stray).write_text("private")
    files = published(hub, str(tmp_path / "run")).files
    assert set(files) - clean == {f"models/run/{n}" for n in TrGAN.files() if ".png" not in n}
    assert not any(str(tmp_path).encode() in content for content in files.values())

    assert set(published(hub).files) == clean  # what is no longer published is removed


def test_a_bad_model_stops_it_before_anything_is_created(hub, model):
    model.save_pretrained("one/best")
    model.save_pretrained("two/best")
    for models, cause in [(["org/hils"], "org/hils"), (["one/best", "two/best"], "named 'best'")]:
        with pytest.raises(TrGANError, match=cause):
            space.publish("org/app", models, token=TOKEN)
    assert not hub.repos


class DeviceAPIHandler(BaseHTTPRequestHandler):
    """Accepts and records the requests that `spaces` sends to the ZeroGPU device API."""

    def do_POST(self):
        self.server.request_paths.append(self.path)
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def device_api():
    with HTTPServer(("127.0.0.1", 0), DeviceAPIHandler) as server:
        server.request_paths = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_staged_space_edits_raw_upload_on_zerogpu(hub, device_api, model, tmp_path):
    model.push_to_hub("org/hills", token=TOKEN)
    model.save_pretrained("it's {mine}")
    repo = published(hub, "it's {mine}", "org/hills")
    assert front_matter(repo)["models"] == ["org/hills"]
    for name, content in repo.files.items():
        Path("space", name).parent.mkdir(parents=True, exist_ok=True)
        Path("space", name).write_bytes(content)
    shutil.rmtree("it's {mine}")
    dng("photo.dng", np.full((60, 90, 3), 0.55))
    for name, color in {"before": "#aaa", "after": "#333"}.items():
        Image.new("RGB", (90, 60), color).save(f"{name}.png")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]

    environment = hub.env | {
        "GRADIO_SERVER_PORT": str(port),
        "GRADIO_TEMP_DIR": str(tmp_path / "gradio"),
        "PYTHONPATH": "",
        "SPACES_ZERO_GPU": "true",
        "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{device_api.server_port}",
        "ZEROGPU_OFFLOAD_DIR": str(tmp_path / "offload"),
    }
    command = [sys.executable, "-u", "app.py"]
    with subprocess.Popen(
        command, cwd="space", env=environment, stdout=subprocess.PIPE, text=True
    ) as app:
        try:
            assert any(f"127.0.0.1:{port}" in line for line in app.stdout)
            client = Client(
                f"http://127.0.0.1:{port}", download_files=tmp_path, analytics_enabled=False
            )
            uploads = map(handle_file, ["photo.dng", "before.png", "after.png"])
            result = client.predict(*uploads, 1.0, api_name="/edit")
            client.close()
        finally:
            app.terminate()
    assert device_api.request_paths == ["/startup-report"]  # no GPU is ever scheduled
    with Image.open(result) as edited:
        assert edited.size == (90, 60) and edited.convert("L").getpixel((45, 30)) < 100
