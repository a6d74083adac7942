import os
import subprocess
import sys
import threading
import types
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import torch
from deep_support import SKY, dng, write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

import trgan
from trgan import Direction, TrGAN, images
from trgan.cli import batch, main, paths

PAIR = "--pair before.png after.png"
ACCOUNT = "after.png: same photo; a grade\n"


def picture(path, seed=0, tint=(1, 1, 1), **options):
    levels = np.random.default_rng(seed).integers(40, 200, (4, 6, 3)) * tint
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(levels.astype(np.uint8)).resize((36, 24), Image.Resampling.BILINEAR)
    image.save(path, **options)


def tree(folder="."):
    """Every file below a folder, hidden ones too, with its bytes."""
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def same(path, image):
    return np.array_equal(images.load(path), image)


@pytest.fixture
def run(model, tmp_path, monkeypatch, capsys):
    """Run a command line in a folder with a saved model, a pair and a photo."""
    monkeypatch.chdir(tmp_path)
    picture("before.png")
    picture("after.png", tint=(1.2, 0.9, 0.6))
    picture("photo.png", 1)
    model.directions["cool"] = model.direction("after.png", "before.png")
    model.save_pretrained("mine")

    def run(line, *more):
        status = main([*line.split(), *more, "--model", "mine"])
        run.out, run.err = capsys.readouterr()
        return status

    return run


@pytest.fixture
def never_loaded(monkeypatch):
    return lambda: monkeypatch.setattr(TrGAN, "from_pretrained", lambda _: pytest.fail("loaded"))


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "trgan", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert done.returncode == 0 and "trgan edit" in done.stdout
    assert "trgan.cli" in done.stderr and "torch" not in done.stderr and "numpy" not in done.stderr


def test_the_package_offers_its_names_lazily():
    assert all(getattr(trgan, name).__name__.endswith(name) for name in trgan.__all__)
    assert set(trgan.__all__) <= set(dir(trgan)) and not hasattr(trgan, "Nothing")


def test_edit_adds_up_pairs_names_and_files(run, model):
    pair = model.direction("before.png", "after.png")
    saved = model.direction("before.png", "photo.png")
    saved.save("saved.json")
    change = "--direction cool:0.25 --direction saved.json --strength -0.5 --layers light,4"
    assert run(f"edit photo.png {PAIR} {change} -o new/out.png") == 0 and run.err == ACCOUNT
    total = (model.directions["cool"] * 0.25 + saved + pair).only([3, 4])
    assert same("new/out.png", model.edit("photo.png", total, -0.5))
    assert not same("new/out.png", images.load("photo.png"))


def test_a_tree_keeps_its_shape_and_a_rerun_does_only_what_is_new(run, model):
    for seed, name in enumerate(["a.png", "2024/b.JPG", "2024/deep/c.webp", ".thumbs/d.png"]):
        picture(f"in/{name}", seed)
    for name in ["a.png.xmp", "2024/b.CR2", "._a.png", ".DS_Store"]:
        Path("in", name).write_text("not a picture")
    Path("in/2024/loop").symlink_to("..")
    line = f"edit in {PAIR} --jobs 2 -o in/out"
    assert run(line) == 0 and "3 written" in run.err and "1 (.xmp)" in run.err
    assert "of the same name: 1 (.cr2)" in run.err
    assert set(tree("in/out")) == {"a.png", "2024/b.JPG", "2024/deep/c.webp"}
    assert same("in/out/a.png", model.edit("in/a.png", model.direction("before.png", "after.png")))

    Path("in/out/a.png").write_text("retouched")
    picture("in/e.png")
    assert run(line) == 0 and "1 written, 3 already there" in run.err
    assert tree("in/out")["a.png"] == b"retouched" and len(tree("in/out")) == 4
    assert run(line, "--overwrite") == 0 and tree("in/out")["a.png"] != b"retouched"
    assert run(line) == 0 and "0 written, 4 already there" in run.err


def test_a_shell_star_may_sweep_up_sidecars_twins_and_the_output(run):
    picture("trip/x.png")
    picture("out/old.png")
    Path("photo.xmp").touch()
    assert run(f"edit photo.png {Path.cwd()}/photo.png photo.xmp out trip {PAIR} -o out") == 0
    assert set(tree("out")) == {"old.png", "photo.png", "trip/x.png"}


def test_photos_that_want_one_name_each_get_their_own(run, model):
    sources = {
        "a/x.png": "x-a.png",
        "b/X.png": "X-b.png",
        "y.png": "y-png.png",
        "y.bmp": "y-bmp.png",
    }
    for seed, source in enumerate(sources):
        picture(source, seed)
    assert run(f"edit {' '.join(sources)} --direction cool --format PNG -o out") == 0
    assert set(tree("out")) == set(sources.values())
    for source, name in sources.items():
        assert same(f"out/{name}", model.edit(source, model.directions["cool"]))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "b", "A", "b/a"]),
            st.sampled_from(["x", "X", "x-a", "x-png", "é", "e\u0301"]),
            st.sampled_from([".png", ".PNG", ".jpg", ".heic"]),
        ),
        unique=True,
    ),
    st.sampled_from([None, "jpg"]),
)
def test_names_stay_apart_on_any_disk_and_in_any_order(parts, format):
    sources = [Path(folder, stem + suffix) for folder, stem, suffix in parts]
    wanted = {
        source: "out" / paths.apply_output_format(Path(source.name), format) for source in sources
    }
    targets = paths.deduplicate_targets(wanted)
    names = {unicodedata.normalize("NFC", str(target)).lower() for target in targets.values()}
    assert len(names) == len(sources)
    assert paths.deduplicate_targets(dict(reversed(wanted.items()))) == targets


def test_bad_files_are_named_and_do_not_stop_the_rest(run):
    picture("in/good.png")
    picture("in/cut.jpg")
    Path("in/cut.jpg").write_bytes(Path("in/cut.jpg").read_bytes()[:-200])
    Path("in/two\nlines.png").write_text("text")
    Path("in/gone.png").symlink_to("nowhere")
    Image.new("RGBA", (4, 4)).save("in/clear.png")
    assert run(f"edit in absent.png {PAIR} --format jpg -o out") == 1
    assert set(tree("out")) == {"in/good.jpg"}
    *lines, summary = run.err.replace(ACCOUNT, "").splitlines()
    assert summary == "out: 1 written, 5 failed." and len(lines) == 5
    for name in ["cut.jpg", r"two\nlines.png", "gone.png", "clear.", "absent.png"]:
        assert sum(name in line for line in lines) == 1


def test_lost_frames_and_depth_are_mentioned(run):
    picture("in/moving.gif", save_all=True, append_images=[Image.new("RGB", (36, 24))])
    Image.fromarray(np.full((4, 4), 30000, np.uint16)).save("in/deep.png")
    assert run(f"edit in {PAIR} --format jpg -o out") == 0
    deep, moving, _ = sorted(run.err.replace(ACCOUNT, "").splitlines())
    assert "deep.png" in deep and "bit" in deep and "moving.gif" in moving and "frame" in moving


@pytest.mark.parametrize("flags", [[], ["--keep-gps"]])
def test_gps_is_kept_only_on_request(run, flags):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Acme"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    picture("phone.jpg", exif=exif)
    assert run(f"edit phone.jpg {PAIR} -o out.jpg", *flags) == 0
    with Image.open("out.jpg") as result:
        assert result.getexif()[ExifTags.Base.Make] == "Acme"
        assert bool(result.getexif().get_ifd(ExifTags.IFD.GPSInfo)) == bool(flags)


REFUSALS = {
    f"edit photo.png {PAIR} -o photo.png --overwrite": "replace the input photo.png",
    f"edit photo.png {PAIR} -o after.png --overwrite": "replace the input after.png",
    f"edit photo.png {PAIR} -o soft.png --overwrite": "replace the input photo.png",
    f"edit soft.png {PAIR} -o photo.png --overwrite": "replace the input soft.png",
    f"edit photo.png {PAIR} -o hard.png --overwrite": "replace the input photo.png",
    f"edit photo.png {PAIR} -o new/../photo.png --overwrite": "replace the input photo.png",
    f"edit photo.png {PAIR} -o here --overwrite": "replace the input photo.png",
    f"edit in {PAIR} -o . --overwrite": "replace the input after.png",
    f"edit in {PAIR} -o in/ --overwrite": "holds the photos themselves",
    f"edit in {PAIR} -o new/../in --overwrite": "replace the input in/after.png",
    f"edit photo.png {PAIR} -o taken.gif/out.png": "taken.gif is not a directory",
    f"edit photo.png {PAIR} -o in/after.png": "add --overwrite",
    f"edit photo.png {PAIR} -o out.xyz": "out.xyz",
    f"edit photo.png {PAIR} -o out.png --format jpg": "disagrees",
    f"edit photo.png before.png {PAIR} -o out.png": "a directory is needed",
    f"edit absent.png {PAIR} -o out.png": "absent.png does not exist",
    f"edit empty {PAIR} -o out": "no images in empty",
    "edit photo.png --pair before.png absent.png -o out.png": "absent.png does not exist",
    f"edit photo.png {PAIR} --mask absent.png -o out.png": "absent.png does not exist",
    f"edit photo.png {PAIR} --mask old.json -o out.png": "old.json is not a picture",
    f"edit photo.png {PAIR} --mask in/after.png -o in/after.png --overwrite": "replace the input",
    f"edit photo.png {PAIR} -o out.mp4": "Cannot write a photo as out.mp4",
    f"edit clip.mov {PAIR} -o out.jpg": "Cannot write a clip as out.jpg",
    f"edit clip.mov {PAIR} -o out.mp4": "pip install 'trgan[video]'",
    f"edit clip.mov {PAIR} -o out.mp4 --format jpg": "--format is for images",
    f"edit clip.mov {PAIR} -o clip.mov --overwrite": "replace the input clip.mov",
    f"edit clip.mov photo.png {PAIR} -o out.mp4": "a directory is needed",
    f"edit raws {PAIR} -o out": "pip install 'trgan[raw]'",
    "edit photo.png -o out.png": "Specify the change",
    "direction before.png after.png photo.png -o out.json": "photo.png has no after",
    "direction before.png in -o out.json": "in is not a file",
    "direction before.png after.png -o out.png": "must end in .json",
    "direction --direction old.json -o old.json --overwrite": "replace the input old.json",
    "direction before.png after.png -o mine/config.json --overwrite": "replace the input mine",
    f"generate {PAIR} -o before.png --overwrite": "replace the input before.png",
    "generate --steps 3 -o out.png": "Specify the change",
    "generate --seed 0-5000 -o out.png": "name a directory",
    f"animate taken.gif {PAIR} -o taken.gif --overwrite": "replace the input taken.gif",
    f"animate --seed 1 {PAIR} -o taken.gif": "add --overwrite",
    f"animate photo.png {PAIR} -o out.mov": "must end in",
    f"animate photo.png {PAIR} -o out.mp4": "pip install 'trgan[video]'",
    f"lut photo.png absent.png {PAIR} -o out.cube": "absent.png does not exist",
    f"lut {PAIR} -o out.jpg": "must end in .cube or .png",
    "app": "pip install 'trgan[app]'",
}


def test_refusals_take_one_line_come_before_the_model_and_touch_nothing(
    run, never_loaded, monkeypatch
):
    picture("in/after.png")
    picture("taken.gif")
    Path("old.json").write_text("{}")
    Path("empty").mkdir()
    Path("raws").mkdir()
    for name in "clip.mov", "raws/a.nef":
        Path(name).touch()
    Path("soft.png").symlink_to("photo.png")
    Path("here").symlink_to(".")
    os.link("photo.png", "hard.png")
    for extra in ("av", "gradio", "rawpy"):
        monkeypatch.setitem(sys.modules, extra, None)
    never_loaded()
    before = tree()
    for line, message in REFUSALS.items():
        assert run(line) == 1, line
        assert message in run.err and run.err.count("\n") == 1, line
    assert tree() == before and not Path("new").exists() and not Path("out").exists()


@pytest.mark.parametrize(
    "line",
    [
        "edit a.png --strength nan -o b.png",
        "edit a.png --jobs 0 -o b.png",
        "edit a.png --quality 101 -o b.jpg",
        "edit a.png --size 0 -o b.jpg",
        "generate --seed 9-3 -o b.png",
        "generate --seed 0-4000000000 -o b",
        "animate a.png --seed 1 -o b.gif",
        "animate -o b.gif",
    ],
)
def test_bad_options_are_usage_errors(line):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())


def test_a_direction_that_is_unknown_ambiguous_or_foreign_is_explained(run):
    line = "edit photo.png -o out.png --direction"
    assert run(line, "cold") == 1 and "'cold'" in run.err and "(cool)" in run.err

    torch.manual_seed(1)
    other = TrGAN()
    other.name = "theirs"
    other.direction("before.png", "after.png").save("cool")
    assert run(line, "cool") == 1 and "./cool" in run.err
    assert run(line, "./cool") == 1 and "theirs" in run.err and "mine" in run.err
    assert not Path("out.png").exists()


def test_results_may_be_kept_in_a_folder_named_after_the_direction(run):
    for photo in ("photo.png", "before.png"):
        assert run(f"edit {photo} --direction cool -o cool") == 0
    assert set(tree("cool")) == {"photo.png", "before.png"}


def test_direction_averages_its_pairs_and_adds_the_options(run, model):
    one, two = (model.direction("before.png", after) for after in ("after.png", "photo.png"))
    assert run("direction before.png after.png before.png photo.png -o mean.json") == 0
    torch.testing.assert_close(Direction.load("mean.json").codes, (one.codes + two.codes) / 2)
    assert run(f"direction {PAIR} --pair before.png photo.png --strength 2 -o sum.json") == 0
    torch.testing.assert_close(Direction.load("sum.json").codes, (one.codes + two.codes) * 2)


def test_generate_writes_a_scene_a_sheet_strips_and_a_folder(run, model):
    side, cool = model.generate(0).width, model.directions["cool"]
    assert run("generate --seed 7 --direction cool --strength 2 -o one.png") == 0
    assert same("one.png", model.generate(7, cool, 2))
    assert run("generate --seed 0-3 9 -o sheet.png") == 0
    assert np.array_equal(
        images.load("sheet.png").crop((side, side, 2 * side, 2 * side)), model.generate(9)
    )
    assert run("generate --seed 1 2 --direction cool --steps 3 -o strips.png") == 0
    strips = np.asarray(images.load("strips.png"))
    assert np.array_equal(strips[side:, 2 * side :], model.generate(2, cool))
    assert run("generate --seed 1 -o scenes") == run("generate --seed 1-2 -o scenes") == 0
    assert "1 written, 1 already there" in run.err
    assert same("scenes/seed-0002.png", model.generate(2))


def test_animate_takes_a_photo_or_a_seed(run, model):
    assert run(f"animate photo.png {PAIR} --frames 4 --size 18 --back -o way.gif") == 0
    with Image.open("way.gif") as gif:
        assert (gif.size, gif.n_frames) == ((18, 12), 6)
    assert run(f"animate --seed 0 {PAIR} --seconds 0.2 -o way.webp") == 0
    with Image.open("way.webp") as webp:
        assert (webp.size, webp.n_frames) == (model.generate(0).size, 4)


@pytest.mark.parametrize(("photos", "count"), [("photo.png", 1), ("", 17)])
def test_lut_is_fitted_to_the_photos_or_else_to_the_pair_and_scenes(
    run, monkeypatch, photos, count
):
    analysed, analyse = [], TrGAN.analyse
    monkeypatch.setattr(TrGAN, "analyse", lambda *call: analysed.append(call[1]) or analyse(*call))
    assert run(f"lut {photos} {PAIR} -o warm.cube") == 0
    stills = [source for source in analysed if not isinstance(source, trgan.Photo)]
    assert (str(stills[0]), len(stills)) == (photos or "before.png", count)
    red, _, blue = np.loadtxt("warm.cube", skiprows=2).reshape(33, 33, 33, 3)[16, 16, 16]
    assert red > 0.55 and blue < 0.4


def test_info_lists_what_the_options_can_name(run):
    assert run("info") == 0
    assert "cool" in run.out and "3 light" in run.out and "region 1" in run.out


def test_app_and_space_pass_their_options_on(monkeypatch, capsys):
    calls = []
    studio = types.SimpleNamespace(launch=lambda *given: calls.append(given))
    space = types.SimpleNamespace(publish=lambda *given, zero_gpu: f"{given} {zero_gpu}")
    monkeypatch.setitem(sys.modules, "trgan.studio", studio)
    monkeypatch.setitem(sys.modules, "trgan.space", space)
    monkeypatch.setattr("trgan.utils.extras.find_spec", lambda _: True)
    assert main(["app"]) == 0
    assert main(["app", "--model", "a", "--model", "b", "--host", "localhost", "--port", "81"]) == 0
    assert calls == [([], None, None), (["a", "b"], "localhost", 81)]
    assert main(["space", "org/one"]) == 0
    assert main(["space", "org/two", "--model", "a", "--public", "--zero-gpu"]) == 0
    assert (
        capsys.readouterr().out == "('org/one', [], True) False\n('org/two', ['a'], False) True\n"
    )


def test_a_batch_overlaps_only_as_many_as_its_jobs_and_outlives_any_error(capsys):
    together, threads, cores = threading.Barrier(2, timeout=30), set(), torch.get_num_threads()

    def work(item):
        threads.add(threading.get_ident())
        together.wait()
        if item == 3:
            raise MemoryError

    assert batch.process_items(work, range(6), "photo", jobs=2) == 1
    assert len(threads) == 2 and torch.get_num_threads() == cores
    assert capsys.readouterr().err == "trgan: 3: MemoryError()\n"


def test_an_interrupt_leaves_only_whole_files(run, monkeypatch):
    for name in "abcdefgh":
        picture(f"in/{name}.png")

    def interrupted(results, total, unit):
        yield next(results)
        raise KeyboardInterrupt

    monkeypatch.setattr(batch, "track_progress", interrupted)
    assert run(f"edit in {PAIR} -o out") == 130 and "interrupted" in run.err
    assert {images.load(f"out/{name}").size for name in tree("out")} == {(36, 24)}
    assert not any(name.startswith(".") for name in tree("out"))


def test_an_edit_imports_nothing_that_is_slow_and_unused(tmp_path):
    picture(photo := tmp_path / "photo.png")
    edit = ["edit", str(photo), "--direction", "night", "-o", str(tmp_path / "night.png")]
    program = f"import sys, trgan.cli; trgan.cli.main({edit!r}); print(*sys.modules); import timm"
    root = Path(__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=root)
    assert done.returncode == 0 and (tmp_path / "night.png").exists(), done.stderr
    assert not {"torch._dynamo", "transformers", "accelerate", "sympy"} & set(done.stdout.split())


def test_a_folder_named_like_the_default_model_is_no_obstacle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture("landscape/a.png")
    assert main(["edit", "landscape", "--direction", "autumn", "-o", "out"]) == 0
    assert Path("out/a.png").is_file()


def test_an_input_that_is_also_the_output_is_said_to_be_left_out(run):
    picture("a/1.png")
    picture("b/2.png")
    assert run("edit a b --direction cool -o b") == 0
    assert "b is the output, so its images are left out" in run.err


def test_a_folder_keeps_each_photos_depth_and_develops_raw(run):
    Path("in").mkdir()
    for name, bits in ("a.tif", 16), ("b.png", 16), ("c.avif", 10), ("d.heic", 10):
        write(Path("in", name), SKY, bits)
    dng(Path("in/e.dng"), SKY)
    images.save(images.load("photo.png"), "in/f.heic")
    assert run(f"edit in {PAIR} -o out") == 0 and run.err == f"{ACCOUNT}out: 6 written.\n"
    deep = {"a.tif": 16, "b.png": 16, "c.avif": 10, "d.heic": 10, "e.tif": 16}
    assert set(tree("out")) == {*deep, "f.jpg"}
    for name, bits in deep.items():
        result = images.load_deep(f"out/{name}")
        assert result.bits == bits and (result.samples % 257).any()
    assert run(f"edit in {PAIR} -o out") == 0 and "6 already there" in run.err
    assert run(f"edit in/e.dng {PAIR} -o e.jpg") == 0 and run.err == ACCOUNT


def test_quality_size_and_a_mask_shape_the_export(run, model):
    assert run(f"edit photo.png {PAIR} --quality 40 --size 18 -o small.jpg") == 0
    Image.new("RGB", (1, 1)).save("forty.jpg", quality=40)
    with Image.open("small.jpg") as small, Image.open("forty.jpg") as forty:
        assert small.size == (18, 12) and small.quantization == forty.quantization

    Image.linear_gradient("L").resize((72, 48)).save("painted.png")
    line = "edit photo.png --direction cool --size 999 --mask paint*.png -o out"
    assert run(line) == 0
    assert same(
        "out/photo.png", model.edit("photo.png", model.directions["cool"], mask="painted.png")
    )
    Image.new("L", (48, 72)).save("painted.png")
    assert run(line) == 1 and "other options" in run.err
    assert run(line, "--overwrite") == 1 and "not the shape of photo.png" in run.err
