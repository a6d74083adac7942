"""Load test of the studio, with concurrent clients on the server's machine. Linux only.

python -m benchmarks.visitors [--visitors 10] [--seconds 120]
"""

import argparse
import base64
import io
import itertools
import random
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

from benchmarks.studio import TIMEOUT_SECONDS, run_server
from trgan import hub
from trgan.studio.storage import EXAMPLES


def create_photo(size: tuple[int, int]) -> Image.Image:
    """Return an upscaled example with noise, whose JPEG is about as large as a camera's."""
    upscaled = Image.open(EXAMPLES["meadow"]).resize(size)
    return Image.blend(upscaled, Image.effect_noise(size, 60).convert("RGB"), 0.05)


def run_client(url: str, client_index: int, deadline: float) -> Counter[str]:
    """Repeat upload, previews, thumbnails and download until `deadline`, and return the counts.

    Each client's photo has a unique height and corner color. A response without them is a mismatch.
    """
    client = httpx.Client(base_url=f"{url}/gradio_api/", timeout=TIMEOUT_SECONDS)
    rng, counts = random.Random(client_index), Counter[str]()
    image = create_photo((3600, 2000 + 4 * client_index))
    marker_level = 20 + 23 * client_index % 220
    image.paste((marker_level,) * 3, (0, 0, 300, 300))

    def call_endpoint(endpoint: str, file_id: str, strength: float) -> dict:
        counts["requests"] += 1
        changes = [{"source": {"before": "meadow", "after": "sunset"}, "strength": strength}]
        request = {"model": hub.bundled()[0], "picture": file_id, "changes": changes}
        return client.post(f"run/{endpoint}", json={"data": [request]}).json()["data"][0]

    def get_preview(file_id: str, strength: float) -> Image.Image:
        uri = call_endpoint("preview", file_id, strength)["src"]
        return Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1])))

    for iteration in itertools.count():
        try:
            # The comment changes the file's hash, so that each upload misses the caches.
            image.save(buffer := io.BytesIO(), "JPEG", comment=f"iteration {iteration}")
            [server_path] = client.post("upload", files={"files": ("a.jpg", buffer)}).json()
            file_id = f"{Path(server_path).parent.name}/a.jpg"
            corner_level = get_preview(file_id, 0).getpixel((9, 9))[0]
            counts["mismatches"] += abs(corner_level - marker_level) > 4
            for _ in range(10):
                preview = get_preview(file_id, rng.uniform(-2, 2))
                counts["mismatches"] += preview.height != 500 + client_index
                if time.monotonic() > deadline:
                    return counts
                time.sleep(rng.uniform(0, 0.5))
            for step in range(5):
                counts["errors"] += "src" not in call_endpoint("thumbnail", file_id, step / 4)
            content = client.get(call_endpoint("image", file_id, 1)["file"]["url"]).content
            counts["mismatches"] += Image.open(io.BytesIO(content)).size != image.size
        except Exception as error:
            print(f"Client {client_index}: {error!r}")
            counts["errors"] += 1
            if time.monotonic() > deadline or counts["errors"] > 10:
                break
    return counts


def run_load_test(url: str, pid: int, client_count: int, seconds: float) -> bool:
    """Print request counts and server memory. Returns True if there was no error or mismatch."""
    deadline, rss_samples = time.monotonic() + seconds, []
    with ThreadPoolExecutor(client_count) as pool:
        futures = [pool.submit(run_client, url, index, deadline) for index in range(client_count)]
        for _ in range(60):
            time.sleep(seconds / 60)
            status = Path(f"/proc/{pid}/status").read_text()
            rss_samples.append(int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024)
    counts = sum((future.result() for future in futures), Counter[str]())
    print(
        f"{client_count} clients for {seconds:g} s: {counts['requests']} requests, "
        f"{counts['errors']} errors, {counts['mismatches']} mismatches"
    )
    medians = ", ".join(f"{np.median(chunk):.0f}" for chunk in np.split(np.array(rss_samples), 6))
    print(f"Median server RSS in six equal intervals: {medians} MiB (peak {max(rss_samples):.0f})")
    return not counts["errors"] and not counts["mismatches"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--visitors", type=int, default=10, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--seconds", type=float, default=120)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, run_server(Path(directory)) as (url, pid):
        sys.exit(not run_load_test(url, pid, args.visitors, args.seconds))
