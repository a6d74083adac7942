"""A `run_*` function for each command. Each validates its arguments before loading the model."""

import math
import os
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from PIL import Image

from trgan import images, video
from trgan.cli import batch, edit_options, paths, results
from trgan.cli.batch import print_status
from trgan.errors import TrGANError, printable
from trgan.export import animation
from trgan.export import lut as luts
from trgan.images import DeepImage, formats, sequences
from trgan.images.saving import check_size, holds_depth
from trgan.images.sequences import ImageSequence
from trgan.render import painted
from trgan.render.photo import Photo
from trgan.utils import extras
from trgan.utils.startup import importing

MAX_GRID_CELLS = 1024  # images in one grid
FRAME_RATE = 20


def run_edit(arguments: Namespace) -> int:
    edit_options.require_direction(arguments)
    output, first_input = Path(arguments.output), Path(arguments.photos[0])
    is_single_file = len(arguments.photos) == 1 and not (
        paths.get_file_id(first_input) and first_input.is_dir()
    )
    inputs = paths.find_inputs(arguments.photos, output, clips=True)
    if is_single_file and not paths.is_directory_argument(arguments.output):
        edit_options.check_paths(arguments, [output], inputs.sources)
        (_check_clip_file if formats.is_clip(first_input) else _check_image_file)(arguments)
        targets = {first_input: output}
    else:
        paths.require_directory(arguments.output)
        requested_targets = {
            source: output / paths.apply_output_format(relative_path, arguments.format, source)
            for source, relative_path in inputs.sources.items()
        }
        targets = paths.deduplicate_targets(requested_targets)
        edit_options.check_paths(
            arguments, {*requested_targets.values(), *targets.values()}, inputs.sources
        )

    for target in filter(formats.is_clip, targets.values()):
        formats.check_clip_format(target)
    mask = None if arguments.mask is None else painted.read(arguments.mask)
    _print_skipped(inputs)
    model, direction = edit_options.load_model_and_direction(arguments)

    def prepare_photo(photo: Photo, source: Path) -> tuple[Photo, Image.Image | None]:
        photo = photo.shrunk(arguments.size) if arguments.size else photo
        images.check_format(photo.image, targets[source])
        return photo, mask and painted.fit(mask, photo.image.size, source)

    def render_sequence(sequence: ImageSequence, source: Path) -> ImageSequence:
        from trgan.video.sequences import edit_sequence

        def edit_photo(photo: Photo) -> Image.Image:
            photo, fitted_mask = prepare_photo(photo, source)
            return model.edit(
                photo,
                direction,
                arguments.strength,
                keep_sky=bool(sequence.durations),
                mask=fitted_mask,
            )

        if sequence.durations and arguments.strength and direction.skies:
            print_status(f"{source}: {video.SKY_NOTE}")
        return edit_sequence(model, sequence, edit_photo)

    def render(source: Path) -> Image.Image | DeepImage | ImageSequence:
        if sequence := sequences.load_sequence(source, targets[source]):
            return render_sequence(sequence, source)
        photo, fitted_mask = prepare_photo(model.analyse(source), source)
        if photo.deep and holds_depth(targets[source]):
            return model.edit_deep(photo, direction, arguments.strength, mask=fitted_mask)
        return model.edit(photo, direction, arguments.strength, mask=fitted_mask)

    def write_clip(source: Path, provenance_hash: str) -> list[str]:
        options = {name: getattr(arguments, name) for name in (*results.SAVE_OPTIONS, "size")}
        options |= {"mask": mask, "progress": True, "stamp": provenance_hash}
        return video.edit(model, source, direction, targets[source], arguments.strength, **options)

    digest = results.compute_edit_digest(arguments, model, direction)
    return results.write_results(
        arguments, targets, digest, render, "photo", len(inputs.errors), write_clip
    )


def run_direction(arguments: Namespace) -> None:
    if len(arguments.averaged) % 2:
        raise TrGANError(f"Images come in pairs, and {arguments.averaged[-1]} has no after image.")
    if not arguments.averaged:
        edit_options.require_direction(arguments)
    _check_one_output(arguments, arguments.averaged, ".json")
    _, direction = edit_options.load_model_and_direction(arguments, arguments.averaged)
    with _print_warnings():
        (direction * arguments.strength).save(arguments.output, overwrite=arguments.overwrite)


def run_generate(arguments: Namespace) -> int:
    seeds = list(dict.fromkeys(chain(*arguments.seeds or [[0]])))
    output, as_grid = Path(arguments.output), not paths.is_directory_argument(arguments.output)
    if arguments.steps:
        edit_options.require_direction(arguments)
    if as_grid:
        edit_options.check_paths(arguments, [output])
        _check_image_file(arguments)
        if len(seeds) * (arguments.steps or 1) > MAX_GRID_CELLS:
            raise TrGANError(
                f"A grid holds at most {MAX_GRID_CELLS} images: name a directory instead."
            )
    else:
        paths.require_directory(arguments.output)
        targets = {seed: output / f"seed-{seed:04}.{arguments.format or 'png'}" for seed in seeds}
        edit_options.check_paths(arguments, targets.values())

    if edit_options.has_direction(arguments):
        model, direction = edit_options.load_model_and_direction(arguments)
    else:
        model, direction = edit_options.load_model(arguments), None

    def render(seed: int) -> Image.Image:
        if direction is None or not arguments.steps:
            return model.generate(seed, direction, arguments.strength)
        scene = model.scene(seed)
        return animation.strip(
            animation.steps(model, scene, direction, arguments.strength, arguments.steps)
        )

    # All scenes have one size, so the format's size limit is checked before generating the rest.
    column_count = 1 if arguments.steps or not as_grid else math.ceil(math.sqrt(len(seeds)))
    row_count = math.ceil(len(seeds) / column_count) if as_grid else 1
    scene = model.generate(seeds[0])
    size = scene.width * (arguments.steps or column_count), scene.height * row_count
    check_size(size, output if as_grid else targets[seeds[0]])
    if not as_grid:
        digest = results.compute_edit_digest(arguments, model, direction)
        return results.write_results(arguments, targets, digest, render, "scene")
    cells = [render(seed) for seed in batch.track_progress(seeds, len(seeds), "scene")]
    grid = animation.grid(
        [cells[index : index + column_count] for index in range(0, len(cells), column_count)]
    )
    images.save(grid, output, overwrite=arguments.overwrite)
    return 0


def run_animate(arguments: Namespace) -> None:
    edit_options.require_direction(arguments)
    animation.check_format(arguments.output)
    _check_one_output(arguments, [arguments.photo] if arguments.seed is None else [])
    model, direction = edit_options.load_model_and_direction(arguments)
    subject = (
        model.analyse(arguments.photo).preview(arguments.size)
        if arguments.seed is None
        else model.scene(arguments.seed)
    )
    count = arguments.frames or round(arguments.seconds * FRAME_RATE)
    frames = animation.Frames(model, subject, direction, arguments.strength, count)
    animation.save(
        frames,
        arguments.output,
        seconds=arguments.seconds,
        back=arguments.back,
        overwrite=arguments.overwrite,
    )


def run_lut(arguments: Namespace) -> None:
    edit_options.require_direction(arguments)
    inputs = paths.find_inputs(arguments.photos)
    if inputs.errors:
        raise TrGANError(inputs.errors[0])
    _check_one_output(arguments, list(inputs.sources), ".cube", ".png")
    _print_skipped(inputs)
    model, direction = edit_options.load_model_and_direction(arguments)
    stills = list(inputs.sources) or [before for before, _ in arguments.pairs]
    photos = map(model.analyse, batch.track_progress(stills, len(stills), "photo"))
    scenes = () if inputs.sources else luts.scenes(model)
    with _print_warnings():
        table = luts.fit(model, direction, arguments.strength, chain(photos, scenes))
    output = Path(arguments.output)
    luts.save(table, output, title=output.stem, overwrite=arguments.overwrite)


def run_baseline(arguments: Namespace) -> None:
    style = arguments.style
    edit_options.check_paths(
        arguments, [Path(arguments.output)], filter(None, [arguments.photo, style])
    )
    paths.require_file(arguments.photo)
    _check_image_file(arguments)
    with importing():
        from trgan import baselines
        from trgan.hub import options

    method = baselines.load(arguments.model).to(options.resolve_device(arguments.device))
    if arguments.method:
        if not isinstance(method, baselines.Autoencoder):
            raise TrGANError(f"--method is for a trained decoder, and {method.name} is not one.")
        method.use(arguments.method)
    result = method.transform(arguments.photo, style, arguments.strength, arguments.size)
    images.save(result, arguments.output, overwrite=arguments.overwrite)


def run_info(arguments: Namespace) -> None:
    model = edit_options.load_model(arguments)
    layers = [f"{number} {name}" for number, name in enumerate(model.layer_names)]
    for label, values in [
        ("model", [f"{model.name} (learner {model.fingerprint})"]),
        ("directions", list(model.directions) or ["none"]),
        ("layers", layers),
        ("dims" if model.is_paper else "regions", model.regions),
    ]:
        print(f"{label:12}{printable(', '.join(values))}")


def run_app(arguments: Namespace) -> None:
    extras.require("gradio", "app", "The studio")
    with importing():
        from trgan.studio import launch

    launch(arguments.models, arguments.host, arguments.port)


def run_space(arguments: Namespace) -> None:
    from trgan.space import publish

    private = not arguments.public
    with _print_warnings():
        print(publish(arguments.repo, arguments.models, private, zero_gpu=arguments.zero_gpu))


@contextmanager
def _print_warnings() -> Iterator[None]:
    """Print each distinct warning of the block as one line on stderr, without a source location."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as records:
        yield
    for message in dict.fromkeys(str(record.message) for record in records):
        print_status(message)


def _check_one_output(arguments: Namespace, sources: list[str | Path], *suffixes: str) -> None:
    """Validate the paths of a command that reads `sources` and writes one file."""
    output = Path(arguments.output)
    edit_options.check_paths(arguments, [output], sources)
    for image_path in sources:
        paths.require_file(image_path)
    if suffixes and output.suffix.lower() not in suffixes:
        raise TrGANError(f"{output} must end in {' or '.join(suffixes)}.")
    _check_output_available(arguments)


def _check_image_file(arguments: Namespace) -> None:
    output = Path(arguments.output)
    if arguments.format:
        names = formats.BY_SUFFIX
        if names.get(output.suffix.lower()) != names[f".{arguments.format}"]:
            raise TrGANError(f"--format {arguments.format} disagrees with the name {output}.")
    images.check_format(Image.new("RGB", (1, 1)), output)
    _check_output_available(arguments)


def _check_clip_file(arguments: Namespace) -> None:
    if arguments.format:
        raise TrGANError(f"--format is for images, and {arguments.photos[0]} is a clip.")
    formats.check_clip_format(arguments.output)
    _check_output_available(arguments)


def _check_output_available(arguments: Namespace) -> None:
    output = Path(arguments.output)
    if output.is_dir():
        raise TrGANError(f"{output} is a directory: name a file to write.")
    if os.path.lexists(output) and not arguments.overwrite:
        raise TrGANError(f"{output} already exists: add --overwrite to replace it.")
    paths.require_writable(output.parent)


def _print_skipped(inputs: paths.InputFiles) -> None:
    for error in inputs.errors:
        print_status(f"trgan: {error}")
    if inputs.unsupported_files:
        summary = _summarize_suffixes(inputs.unsupported_files)
        print_status(f"Skipped as not images: {summary}.{inputs.install_hint}")
    if inputs.duplicate_files:
        summary = _summarize_suffixes(inputs.duplicate_files)
        print_status(f"Skipped for an image of the same name: {summary}.")


def _summarize_suffixes(files: list[Path]) -> str:
    suffixes = sorted({path.suffix.lower() or path.name for path in files})
    return f"{len(files)} ({', '.join(suffixes[:8] + ['…'] * (len(suffixes) > 8))})"
