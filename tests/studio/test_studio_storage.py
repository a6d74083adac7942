"""Cleanup of the process directory, and the bundled examples."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from gradio.utils import get_upload_folder

from trgan import images
from trgan.studio import storage

REPOSITORY_ROOT = Path(__file__).parents[2]
SERVER_SCRIPT = """
from trgan.utils.startup import importing
with importing():
    from trgan import TrGAN, studio
app = studio.serve({"small": TrGAN()}, prevent_thread_lock=True, quiet=True)
print(app.local_url, flush=True)
app.block_thread()
"""


@pytest.mark.slow
def test_server_deletes_uploads_on_sigterm_and_on_restart_after_sigkill(tmp_path):
    processes = []

    def start_server_and_upload(content):
        env = {k: v for k, v in os.environ.items() if not k.startswith("GRADIO_SERVER")}
        env["GRADIO_TEMP_DIR"] = str(tmp_path)
        command = [sys.executable, "-c", SERVER_SCRIPT]
        process = subprocess.Popen(command, cwd=REPOSITORY_ROOT, env=env, stdout=subprocess.PIPE)
        processes.append(process)
        url = process.stdout.readline().decode().strip()
        files = {"files": ("photo.jpg", content)}
        httpx.post(f"{url}gradio_api/upload", files=files, trust_env=False).raise_for_status()
        return process

    def read_stored_files():
        return {path.read_bytes() for path in tmp_path.rglob("*.jpg")}

    (tmp_path / "other.jpg").write_bytes(b"another app's")
    try:
        first_server = start_server_and_upload(b"first")
        first_server.kill()
        first_server.wait()
        second_server = start_server_and_upload(b"second")
        assert read_stored_files() == {b"another app's", b"second"}
        second_server.terminate()
        assert second_server.wait(30) == 128 + signal.SIGTERM
        assert read_stored_files() == {b"another app's"}
        assert not list(tmp_path.glob(".*"))
    finally:
        for process in processes:
            process.kill()


def test_create_process_directory_preserves_directory_of_running_server(tmp_path, monkeypatch):
    directories = []
    for _ in range(2):
        monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
        storage.create_process_directory()
        directories.append(Path(get_upload_folder()))
    assert directories[0] != directories[1]
    assert all(map(Path.is_dir, directories))


def test_examples_have_expected_size_and_credits():
    for path in storage.EXAMPLES.values():
        assert max(images.load(path).size) == 1600
        assert path.name in path.with_name("CREDITS.md").read_text()
