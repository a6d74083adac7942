"""Persistence of the user's work across reloads and server restarts, in Chromium and Firefox."""

import json
import shutil
import time
from contextlib import contextmanager

import gradio.utils
import pytest
from marionette_driver.marionette import Marionette
from studio_support import (
    DUSK_COLORS,
    TIMEOUT_SECONDS,
    compute_mae,
    create_models,
    decode_data_uri,
    find_free_port,
    open_chromium_page,
    run_server,
    write_landscape,
)

pytestmark = pytest.mark.slow


class BrowserAdapter:
    """A common interface to Playwright and Marionette. Playwright cannot drive a stock Firefox."""

    def __init__(self, open_url, go_back, evaluate_script, set_input_file):
        self.open_url = open_url
        self.go_back = go_back
        self.evaluate_script = evaluate_script
        self.set_input_file = set_input_file

    def wait_until(self, expression):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (value := self.evaluate_script(expression)):
            assert time.monotonic() < deadline, f"Timed out waiting for {expression}"
            time.sleep(0.1)
        return value

    def wait_for_property(self, selector, expression):
        return self.wait_until(f"document.querySelector({json.dumps(selector)})?.{expression}")

    def wait_for_status(self, text):
        self.wait_for_property(".status-message", f"textContent.includes({json.dumps(text)})")

    def assert_preview(self, expected):
        uri = self.wait_for_property("#viewer[aria-busy=false] .after", "src")
        assert compute_mae(decode_data_uri(uri), expected) < 1.5

    def upload_images(self, photo, before, after):
        for selector, path in (
            ("#image-picker [type=file]", photo),
            (".pair-input:first-of-type input", before),
            (".pair-input:last-of-type input", after),
        ):
            self.wait_for_property(selector, "type")
            self.set_input_file(selector, str(path))

    def set_strength(self, value):
        field = "document.querySelector('.change [type=number]')"
        self.evaluate_script(
            f"({field}.value = {value}, {field}.dispatchEvent(new Event('change')))"
        )

    def click_undo(self):
        self.wait_for_property("button[aria-label=Undo]", "click() ?? true")


@contextmanager
def open_chromium(log_directory):
    with open_chromium_page() as page:
        yield BrowserAdapter(page.goto, page.go_back, page.evaluate, page.set_input_files)


@contextmanager
def open_firefox(log_directory):
    if not (executable := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on the PATH")
    log_path = str(log_directory / "firefox.log")
    driver = Marionette(bin=executable, headless=True, port=find_free_port(), gecko_log=log_path)
    try:
        driver.start_session()
        yield BrowserAdapter(
            driver.navigate,
            driver.go_back,
            lambda expression: driver.execute_script(f"return {expression}", sandbox=None),
            lambda selector, path: driver.find_element("css selector", selector).send_keys(path),
        )
    finally:
        driver.cleanup()


@pytest.mark.parametrize("open_browser", [open_chromium, open_firefox])
def test_frontend_restores_state_after_reload_and_restart(open_browser, tmp_path, monkeypatch):
    models, port = create_models(), find_free_port()
    model, url = models["named"], f"http://127.0.0.1:{port}"
    photo = write_landscape(tmp_path / "my photo.png", (150, 100))
    before = write_landscape(tmp_path / "day.png")
    after = write_landscape(tmp_path / "dusk.png", **DUSK_COLORS)

    def render_expected(strength):
        return model.edit(photo, model.direction(before, after), strength)

    def start_server(cache_name):
        return run_server(models, tmp_path / cache_name, server_port=port)

    with open_browser(tmp_path) as browser:
        with start_server("first"):
            browser.open_url(url)
            browser.upload_images(photo, before, after)
            browser.wait_for_status("my photo: day → dusk")
            browser.set_strength(0.5)
            browser.open_url(f"{url}/?__theme=dark")  # Gradio's settings page reloads like this
            browser.assert_preview(render_expected(0.5))

        # The server restarts without the uploads, and with a hash seed that changes their IDs.
        monkeypatch.setattr(gradio.utils, "get_hash_seed", lambda: "another")
        browser.set_strength(0.8)
        browser.wait_for_status("unreachable")
        with start_server("second"):
            browser.assert_preview(render_expected(0.8))
            browser.open_url(f"{url}/robots.txt")
            browser.go_back()
            browser.assert_preview(render_expected(0.8))
            browser.click_undo()
            browser.assert_preview(render_expected(0.5))

        # Neither the server nor IndexedDB has the uploads.
        browser.evaluate_script("void indexedDB.deleteDatabase('trgan studio')")
        with start_server("third"):
            browser.set_strength(0.7)
            browser.wait_for_status("my photo.png and day.png and dusk.png are no longer on")
            browser.upload_images(photo, before, after)
            browser.wait_for_status("my photo: 0.7 × day → dusk")
            browser.assert_preview(render_expected(0.7))
