"""End-to-end tests of the frontend in Chromium."""

import random
import re
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect
from studio_support import (
    DUSK_COLORS,
    TIMEOUT_SECONDS,
    compute_mae,
    create_change,
    create_models,
    decode_data_uri,
    open_chromium_page,
    run_server,
    run_snippet,
    write_landscape,
)

from benchmarks import looks
from trgan import Direction, images
from trgan.studio import storage

pytestmark = pytest.mark.slow

VIEWS = "Transform", "Compose", "Regions", "Layers"
AXE_OPTIONS = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]}
# Writes Web Storage and IndexedDB in the format of version 0.1.0.
WRITE_STORED_STATE_SCRIPT = """({ state, file, bytes }) => new Promise(resolve => {
    sessionStorage.clear();
    localStorage.setItem("trgan studio 2", JSON.stringify(state));
    indexedDB.open("trgan studio").onsuccess = ({ target: { result: database } }) => {
        const transaction = database.transaction("files", "readwrite");
        const blob = new Blob([new Uint8Array(bytes)]);
        transaction.objectStore("files").put({ file, blob, added: Date.now() });
        transaction.oncomplete = () => resolve(database.close());
    };
})"""


class StudioPage:
    """A page object, with the input files that the tests upload."""

    def __init__(self, page, models, input_directory):
        self.page = page
        self.models = models
        self.model = models["named"]
        self.input_directory = input_directory
        self.photo_path = write_landscape(input_directory / "my photo.png", (150, 100))
        self.day_path = write_landscape(input_directory / "day.png")
        self.dusk_path = write_landscape(input_directory / "dusk.png", **DUSK_COLORS)
        self.direction_path = input_directory / "cool.json"
        (-self.model.directions["warm"]).save(self.direction_path)
        self.initial_after = self.get_preview()
        self.initial_before = decode_data_uri(page.get_attribute("#viewer .before", "src"))

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click_button(self, name):
        self.get_button(name).click()

    def open_view(self, view):
        self.page.get_by_role("tab", name=view).click()

    def upload_file(self, label, path):
        self.page.get_by_label(label).set_input_files(path)
        self.wait_until_idle()

    def enter_value(self, slider_name, value):
        self.page.get_by_label(f"{slider_name}, as a number").fill(str(value))
        self.page.keyboard.press("Enter")

    def drag_slider(self, slider, fraction):
        """Drag `slider` to `fraction` of its width, and return its value."""
        slider.hover()
        box = slider.bounding_box()
        x, y = box["x"] + fraction * box["width"], box["y"] + box["height"] / 2
        self.page.mouse.down()
        self.page.mouse.move(x, y, steps=5)
        self.page.mouse.up()
        return float(slider.input_value())

    def block_requests(self, pattern):
        """Block the requests that match `pattern`. Returns a function that releases them."""
        routes = []
        self.page.route(pattern, lambda route: routes.append(route))

        def release_requests():
            while not routes:
                self.page.wait_for_timeout(20)
            routes[0].continue_()
            self.page.unroute(pattern)

        return release_requests

    def wait_until_idle(self):
        self.page.wait_for_selector("#viewer[aria-busy=false]")

    def get_preview(self):
        self.wait_until_idle()
        return decode_data_uri(self.page.get_attribute("#viewer .after", "src"))

    def download_file(self, button_name):
        with self.page.expect_download() as download_event:
            self.click_button(button_name)
        return download_event.value

    def download_direction(self):
        return Direction.load(self.download_file("Direction").path())

    def assert_preview(self, direction):
        assert compute_mae(self.get_preview(), self.model.edit(self.photo_path, direction)) < 1.5

    def assert_outputs_match(self):
        """Assert that the preview, the download and the snippet's output are the same image."""
        preview, download = self.get_preview(), self.download_file("Full-size picture")
        snippet = self.page.text_content("#snippet pre")
        snippet_output = run_snippet(snippet, self.models, self.input_directory)
        assert snippet_output.name == download.suggested_filename
        assert snippet_output.read_bytes() == download.path().read_bytes()
        assert compute_mae(preview, Image.open(snippet_output)) < 2.5


@pytest.fixture(scope="module")
def shared_studio(tmp_path_factory):
    """One page for the module, because the page load dominates the run time."""
    models, page_errors, request_hosts = create_models(), [], set()
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with run_server(models, tmp_path_factory.mktemp("cache")) as app, open_chromium_page() as page:
        page.on("pageerror", lambda error: page_errors.append(error))
        page.on("request", lambda request: request_hosts.add(urlsplit(request.url).hostname))
        page.goto(app.local_url)
        (input_directory := tmp_path_factory.mktemp("user") / "inputs").mkdir()
        yield StudioPage(page, models, input_directory)
    assert not page_errors
    assert request_hosts == {"127.0.0.1"}


@pytest.fixture
def studio(shared_studio):
    """The page with default settings and an uploaded photo."""
    shared_studio.page.set_viewport_size({"width": 1100, "height": 800})
    shared_studio.open_view("Transform")
    shared_studio.page.get_by_label("Model").select_option("named")
    shared_studio.click_button("Reset")
    shared_studio.upload_file("Use your photo", shared_studio.photo_path)
    return shared_studio


def test_viewer_shows_edited_example_on_first_load(shared_studio):
    assert compute_mae(shared_studio.initial_after, shared_studio.initial_before) > 20


def test_gallery_tile_applies_direction_to_uploaded_photo(studio):
    studio.click_button("warm")
    studio.assert_preview(studio.model.directions["warm"])
    assert studio.download_file("Full-size picture").suggested_filename == "my-photo-warm.png"


def test_pair_applies_only_when_complete_and_stays_in_gallery(studio):
    model = studio.model
    studio.upload_file("Before picture", studio.day_path)
    expect(studio.page.locator("#pair-hint")).to_have_text("Now add the after picture.")
    assert studio.download_direction() == model.directions["night"]
    studio.upload_file("After picture", studio.dusk_path)
    studio.assert_preview(model.direction(studio.day_path, studio.dusk_path))
    studio.click_button("warm")
    studio.click_button("Swap warm")  # before the preview request completes
    studio.assert_preview(-model.directions["warm"])
    studio.click_button("day → dusk")
    studio.click_button("Swap day → dusk")
    studio.assert_preview(model.direction(studio.dusk_path, studio.day_path))


def test_slider_drag_applies_to_all_views_as_one_undo_step(studio):
    page, (night, warm, _) = studio.page, studio.model.directions.values()
    studio.open_view("Compose")
    studio.click_button("warm")
    strength = studio.drag_slider(page.get_by_role("slider", name="Strength of warm"), 0.9)
    assert strength > 1.2
    for view in VIEWS:
        studio.open_view(view)
        studio.assert_preview(night + strength * warm)
    page.keyboard.press("Control+z")
    studio.assert_preview(night + warm)
    studio.click_button("Redo")
    studio.assert_preview(night + strength * warm)


def test_compose_grid_repeats_rows_when_first_strength_is_zero(studio):
    page = studio.page
    studio.open_view("Compose")
    studio.click_button("warm")
    studio.enter_value("Strength of night", 0)
    expect(page.locator("#preview-grid .stale")).to_have_count(0)
    elements = page.locator("#preview-grid img").all()
    cells = [decode_data_uri(element.get_attribute("src")) for element in elements]
    assert compute_mae(cells[2], cells[8]) == 0
    assert compute_mae(cells[8], studio.get_preview()) < 1.5
    assert compute_mae(cells[6], Image.open(studio.photo_path)) < 1.5


def test_viewer_interpolates_cached_previews_while_request_is_pending(studio):
    page = studio.page
    full_strength_uri = page.get_attribute("#viewer .after", "src")
    release_requests = studio.block_requests("**/run/preview")
    slider = page.get_by_role("slider", name="Strength of night")
    slider.evaluate("s => { s.value = 0.35; s.dispatchEvent(new Event('input')) }")
    expect(page.locator("#viewer .blend")).to_have_attribute("src", full_strength_uri)
    expect(page.locator("#viewer .blend")).to_have_css("opacity", "0.35")
    slider.dispatch_event("change")
    release_requests()
    studio.assert_preview(0.35 * studio.model.directions["night"])
    expect(page.locator("#viewer .blend")).to_have_css("opacity", "0")


def test_client_retries_edit_and_upload_after_network_outage(studio):
    page = studio.page
    page.context.set_offline(True)
    studio.enter_value("Strength of night", 0.65)
    page.get_by_label("Use your photo").set_input_files(studio.dusk_path)
    expect(page.get_by_role("alert")).to_contain_text("unreachable")
    page.wait_for_timeout(1500)
    page.context.set_offline(False)
    expected = studio.model.edit(studio.dusk_path, studio.model.directions["night"], 0.65)
    assert compute_mae(studio.get_preview(), expected) < 1.5
    expect(page.get_by_role("alert")).to_be_empty()


def test_code_offset_persists_across_layer_reset_and_model_switch(studio):
    page = studio.page
    studio.open_view("Layers")
    page.get_by_label("Move by hand").select_option("green to red")
    offset_input = page.locator("#code-sliders [type=number]:enabled").nth(1)
    offset_input.fill("0.33")
    studio.enter_value("green to red of everything", 9)
    expect(page.get_by_label("everything, as a number")).to_have_value("2")
    expected = studio.get_preview()
    page.get_by_label("Model").select_option("custom")
    expect(page.locator(".status-message")).to_contain_text("custom has no direction “night”")
    expect(studio.get_button("Full-size picture")).to_be_disabled()
    expect(page.locator("#code-sliders")).to_contain_text("<b>land</b>")
    page.get_by_label("Model").select_option("named")
    expect(offset_input).to_have_value("0.33")
    assert compute_mae(studio.get_preview(), expected) == 0
    studio.click_button("Reset green to red of everything")
    expect(offset_input).to_have_value("0.33")


def test_global_layer_sliders_are_disabled_for_photos(studio):
    page = studio.page
    studio.open_view("Layers")
    page.get_by_label("Move by hand").select_option("shading")
    expect(page.locator("#code-sliders")).to_contain_text("changes only generated scenes")
    expect(page.get_by_role("slider", name="shading of top", exact=True)).to_be_disabled()


def test_overlay_click_excludes_region(studio):
    page = studio.page
    studio.open_view("Regions")
    label = page.locator(".region-label").first
    name = label.get_attribute("data-region")
    page.add_style_tag(content=".region-label { pointer-events: none }")  # use the label map
    label.click(force=True)
    expect(page.get_by_role("checkbox", name=name)).not_to_be_checked()
    expected = studio.model.directions["night"].without(regions=[name])
    studio.assert_preview(expected)
    assert studio.download_direction() == expected


def test_recent_scene_tile_restores_seed(studio):
    studio.page.get_by_label("Seed").fill("7")
    studio.page.keyboard.press("Enter")
    preview = studio.get_preview()
    assert compute_mae(preview, studio.model.generate(7, studio.model.directions["night"])) < 2.5
    studio.click_button("New scene")
    assert compute_mae(studio.get_preview(), preview) > 0
    studio.click_button("scene 7")
    assert compute_mae(studio.get_preview(), preview) == 0


def test_invalid_upload_leaves_settings_unchanged(studio, tmp_path):
    page, expected = studio.page, -studio.model.directions["warm"]
    studio.enter_value("Strength of night", 0.4)
    studio.upload_file("Load a saved direction", studio.direction_path)
    studio.assert_preview(expected)

    release_requests = studio.block_requests("**/upload")
    (text_path := tmp_path / "notes.jpg").write_text("not an image")
    page.get_by_label("Use your photo").set_input_files(text_path)
    expect(studio.get_button("LUT")).to_be_disabled()
    release_requests()
    expect(page.get_by_role("alert")).to_contain_text("notes.jpg is not a picture")
    studio.assert_preview(expected)


def test_download_button_downloads_once_on_double_click(studio):
    filenames = []
    studio.upload_file("Load a saved direction", studio.direction_path)
    studio.page.on("download", lambda download: filenames.append(download.suggested_filename))
    with studio.page.expect_download():
        studio.get_button("Direction").dblclick(delay=150)
    studio.download_file("LUT")
    assert filenames == ["cool.json", "cool.cube"]


def test_copy_button_writes_snippet_to_clipboard(studio):
    page = studio.page
    page.click("#snippet summary")
    studio.click_button("Copy")
    page.context.grant_permissions(["clipboard-read"])
    clipboard_text = page.evaluate("navigator.clipboard.readText()")
    assert clipboard_text.strip() == page.text_content("#snippet pre").strip()
    page.click("#snippet summary")


@pytest.mark.parametrize("seed", range(2))
def test_preview_download_and_snippet_match_after_random_actions(studio, seed):
    page, rng = studio.page, random.Random(seed)

    def upload_random_file(label, *paths):
        studio.open_view(rng.choice(VIEWS[:2]))
        studio.upload_file(label, rng.choice(paths))

    def use_random_control(view, selector, action=lambda control: control.click()):
        studio.open_view(view)
        if controls := page.locator(selector).all():
            action(rng.choice(controls))

    def drag_randomly(slider):
        studio.drag_slider(slider, rng.random())

    pair_labels = "Before picture", "After picture"
    actions = [
        lambda: use_random_control(rng.choice(VIEWS[:2]), "#gallery .tile"),
        lambda: use_random_control("Compose", "#gallery .tile"),
        lambda: use_random_control("Compose", ".change .title button"),
        lambda: use_random_control("Compose", ".change [type=range]", drag_randomly),
        lambda: use_random_control("Layers", "#code-sliders [type=range]:enabled", drag_randomly),
        lambda: use_random_control("Layers", "#view [type=checkbox]"),
        lambda: use_random_control("Regions", "#views [type=checkbox]"),
        lambda: upload_random_file(rng.choice(pair_labels), studio.day_path, studio.dusk_path),
        lambda: upload_random_file("Copy one picture’s look", studio.dusk_path),
        lambda: upload_random_file("Load a saved direction", studio.direction_path),
        lambda: upload_random_file("Use your photo", studio.photo_path, studio.day_path),
        lambda: page.get_by_label("Seed").fill(str(rng.randrange(9))) or page.keyboard.press("Tab"),
        lambda: page.keyboard.press("Control+z"),
        lambda: page.keyboard.press(rng.choice(["Control+z", "Control+Shift+z"])),
    ]
    studio.open_view("Layers")
    page.get_by_label("Move by hand").select_option("light")
    for action in rng.sample(actions * 2, 20):
        action()
        studio.assert_outputs_match()


def test_views_show_layers_and_no_regions_for_paper_model(studio):
    page = studio.page
    page.get_by_label("Model").select_option("paper")
    studio.click_button("low sun")
    studio.open_view("Regions")
    expect(page.locator("#view")).to_have_text("The model paper has no regions.")
    studio.open_view("Layers")
    expect(page.locator("#view [type=checkbox]")).to_have_count(4)
    page.get_by_role("checkbox", name="4 px").uncheck()
    expect(page.locator("#preview-grid")).to_contain_text("4 px (off)")
    studio.assert_outputs_match()


@pytest.mark.parametrize(("width", "theme"), [(1100, "light"), (320, "dark")])
def test_views_meet_wcag_aa_without_overflow(studio, width, theme):
    page = studio.page
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(color_scheme=theme)
    for view in VIEWS:
        studio.open_view(view)
        page.evaluate("scrollTo(0, 0)")
        report = Axe().run(page, options=AXE_OPTIONS)
        assert not report.violations_count, report.generate_report()
        overflowing_texts = page.eval_on_selector_all(
            "#studio :is(.button, .tile, .pair-input, .label, .checkbox, [role=tab]), html",
            "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText)",
        )
        assert not overflowing_texts
    page.emulate_media(color_scheme="light")


def test_keyboard_focus_stays_visible_on_narrow_viewport(studio):
    page = studio.page
    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_role("tab", name="Transform").press("ArrowLeft")
    expect(page.get_by_role("tab", name="Layers")).to_be_focused()
    page.get_by_label("Model").focus()
    expect(page.locator("#viewer .after")).to_be_in_viewport(ratio=0.95)
    viewer_height = page.locator("#viewer").bounding_box()["height"]
    for _ in range(20):
        page.keyboard.press("Shift+Tab")
        focused = page.locator(":focus")
        expect(focused).to_have_css("outline", re.compile("solid 3px"))
        box = focused.bounding_box()
        assert box["y"] + box["height"] / 2 > viewer_height  # not occluded by the sticky viewer
    button_sizes = page.eval_on_selector_all(
        "#studio .button:visible", "all => all.flatMap(e => [e.offsetWidth, e.offsetHeight])"
    )
    assert min(button_sizes) >= 44


def test_copied_edit_has_description_and_component_toggles(studio):
    page, model, directory = studio.page, studio.model, studio.input_directory
    original = images.thumbnail(storage.EXAMPLES["peaks"], (300, 200))
    original.save(before := directory / "original.png")
    edited = looks.vignette(looks.to_array(original.crop((20, 0, 290, 180)).convert("L")))
    looks.to_image(edited).save(after := directory / "edited.png")
    studio.upload_file("Before picture", before)
    studio.upload_file("After picture", after)
    description = page.locator(".direction-description")
    expect(description).to_contain_text("same photo, cropped; a grade and a vignette")
    page.get_by_label("a vignette").uncheck()
    direction = model.direction(before, after)
    studio.assert_preview(grade := direction.without(parts=["vignette"]))
    assert compute_mae(studio.get_preview(), model.edit(studio.photo_path, direction)) > 3
    studio.assert_outputs_match()

    studio.download_file("LUT").save_as(lut_path := directory / "gray.cube")
    studio.upload_file("Load a saved direction", lut_path)
    expect(description).to_contain_text("a look-up table; a grade")
    studio.assert_preview(grade)
    studio.assert_outputs_match()


def test_store_loads_state_saved_by_version_0_1_0(studio):
    file_id = f"{'0' * 64}/{studio.photo_path.name}"  # exists only in IndexedDB
    previous_settings = {
        "model": "named",
        "picture": file_id,
        "changes": [create_change(0.5, name="warm")],
        "codes": {},
        "layers_off": [],
        "parts_off": [],
        "protected": [],
        "keep_sky": False,
        "pair": {},
    }
    state = {
        "doc": previous_settings | {"protected": ["region 2"]},
        "past": [previous_settings],
        "future": [],
        "pictures": [file_id, 11],
        "sources": [{"reference": "peaks"}],
        "view": "Compose",
        "layer": "light",
    }
    argument = {"state": state, "file": file_id, "bytes": list(studio.photo_path.read_bytes())}
    studio.page.evaluate(WRITE_STORED_STATE_SCRIPT, argument)
    studio.page.reload()

    warm = 0.5 * studio.model.directions["warm"]
    studio.assert_preview(warm.without(regions=["region 2"]))
    expect(studio.page.get_by_role("tab", selected=True)).to_have_text("Compose")
    expect(studio.get_button("scene 11")).to_be_visible()
    expect(studio.get_button("like peaks")).to_be_visible()
    studio.click_button("Undo")
    studio.assert_preview(warm)
