"""Measures the studio's end-to-end latency in Chromium. `speed.py` tabulates the results.

python -m benchmarks.studio [PHOTO...] [--screenshot docs/studio.jpg]
"""

import argparse
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from playwright.sync_api import Page, sync_playwright

APP_PATH = Path(__file__).parents[1] / "app.py"
TIMEOUT_SECONDS = 300
CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
SLIDERS_BY_VIEW = {
    "Transform": "Strength of sunset",
    "Compose": "Strength of sunset",
    "Layers": "light of sky",
}
SAMPLE_COUNT = 19  # distinct slider values from 0.05 to 0.95, so that no response is cached
IS_PREVIEW_LOADED = "document.querySelector('#viewer[aria-busy=false] .after')?.naturalWidth"
ARE_THUMBNAILS_LOADED = "!document.querySelector('.stale')"
# Records two latencies for each slider input event: to the first repaint, which may show an
# interpolated preview, and to the repaint with the server's response.
LATENCY_RECORDER_SCRIPT = """() => {
    const viewer = document.querySelector("#viewer"), image = viewer.querySelector(".after");
    const waitForPaint = () => new Promise(r => requestAnimationFrame(() => setTimeout(r)));
    let latestSample = {};
    window.latencies = [];
    document.addEventListener("input", e => latestSample = { start: e.timeStamp }, true);
    new MutationObserver(async () => {
        const sample = latestSample, isExact = viewer.ariaBusy === "false";
        await image.decode().catch(() => {});
        await waitForPaint();
        sample.first ??= performance.now() - sample.start;
        if (!isExact || sample.exact) return;
        sample.exact = performance.now() - sample.start;
        latencies.push([sample.first, sample.exact]);
    }).observe(viewer, { subtree: true, attributeFilter: ["src", "style"] });
}"""


@contextmanager
def run_server(temporary_directory: Path) -> Iterator[tuple[str, int]]:
    """Start the app, and yield its URL and PID once it accepts connections."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    env = os.environ | {
        "GRADIO_SERVER_NAME": "127.0.0.1",
        "GRADIO_SERVER_PORT": str(port),
        "GRADIO_TEMP_DIR": str(temporary_directory / "cache"),
    }
    deadline = time.monotonic() + TIMEOUT_SECONDS
    command = [sys.executable, APP_PATH]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            while True:
                with socket.socket() as connection:
                    if connection.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{APP_PATH} exited or timed out before listening on port {port}.")
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}", process.pid
        finally:
            process.kill()


@contextmanager
def opened(temporary_directory: Path) -> Iterator[tuple[Page, float]]:
    """Yield the page of a new server, and the seconds from its launch to the first preview."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS.split()
        )
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        start_time = time.perf_counter()
        with run_server(temporary_directory) as (url, _):
            page.goto(url, wait_until="commit")
            page.wait_for_function(IS_PREVIEW_LOADED)
            startup_seconds = time.perf_counter() - start_time
            page.evaluate(LATENCY_RECORDER_SCRIPT)
            yield page, startup_seconds


def _measure_action(page: Page, action: Callable[[], object], busy_selector: str) -> float:
    """Return the seconds from `action` until no element matches `busy_selector`."""
    start_time = time.perf_counter()
    action()
    page.wait_for_function(f"!document.querySelector({busy_selector!r})", polling=10)
    elapsed_seconds = time.perf_counter() - start_time
    page.wait_for_function(ARE_THUMBNAILS_LOADED)  # so they do not delay the next measurement
    return elapsed_seconds


def _measure_slider(page: Page, name: str) -> list[float]:
    """Return the median seconds from an input event to the first and to the exact preview."""
    slider = page.get_by_role("slider", name=name, exact=True)
    slider.fill("1")
    page.wait_for_function(f"{IS_PREVIEW_LOADED} && {ARE_THUMBNAILS_LOADED}")
    page.evaluate("latencies.length = 0")
    for index in range(SAMPLE_COUNT):
        value = (7 * index % SAMPLE_COUNT + 1) / 20
        slider.evaluate(f"s => {{ s.value = {value}; s.dispatchEvent(new Event('input')) }}")
        page.wait_for_function(f"latencies.length > {index}", polling=100)
    slider.dispatch_event("change")
    columns = zip(*page.evaluate("latencies"), strict=True)
    return [statistics.median(milliseconds) / 1000 for milliseconds in columns]


def timings(page: Page, photo: Path) -> Iterator[tuple[str, float]]:
    """Yield the label and the seconds of each interaction with `photo`."""

    def click_control(name: str, role: Literal["button", "tab"] = "button") -> None:
        page.get_by_role(role, name=name, exact=True).dispatch_event("click")

    click_control("Transform", "tab")
    click_control("Reset")
    page.wait_for_function(f"{IS_PREVIEW_LOADED} && {ARE_THUMBNAILS_LOADED}")
    upload = partial(page.set_input_files, "#image-picker [type=file]", photo)
    yield "Upload to the first result", _measure_action(page, upload, "#viewer[aria-busy=true]")
    for view, slider_name in SLIDERS_BY_VIEW.items():
        click_control(view, "tab")
        if view == "Compose":
            click_control("autumn")
        first_seconds, exact_seconds = _measure_slider(page, slider_name)
        yield f"{view}: slider, first preview", first_seconds
        yield f"{view}: slider, exact preview", exact_seconds
        yield f"{view}: preview grid", _measure_action(page, lambda: None, "#preview-grid .stale")
    for name in "Full-size picture", "Animation", "LUT":
        start_time = time.perf_counter()
        with page.expect_download():
            click_control(name)
        yield f"Download: {name}", time.perf_counter() - start_time


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, nargs="*")
    parser.add_argument("--screenshot", type=Path, help="save the initial page to this path")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, opened(Path(directory)) as (page, startup):
        print(f"Launch to a usable page: {startup:.1f} s")
        if args.screenshot:
            page.wait_for_function(ARE_THUMBNAILS_LOADED)
            page.screenshot(path=args.screenshot, animations="disabled")
        for photo in args.photos:
            for label, seconds in timings(page, photo):
                print(f"{photo.name}: {label}: {seconds * 1000:.0f} ms")
