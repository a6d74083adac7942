"""From the command line to a run. All that can be refused is refused before the first step."""

import inspect
import os
import shlex
from argparse import Namespace
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path, PurePosixPath

import torch
from accelerate.tracking import get_available_trackers
from pydantic import JsonValue

from trgan import TrGAN, TrGANError
from trgan.hub import HubModel, visibility
from trgan.hub import client as hub_client
from trgan.networks.regions.segmenter import Pyramid
from trgan.training.config import checks, schedule
from trgan.training.config import loading as configs
from trgan.training.config.schema import Config
from trgan.training.console import counted, say
from trgan.training.data import people
from trgan.training.data import pictures as datasets
from trgan.training.data.annotations import load_annotations
from trgan.training.data.pictures import Pictures
from trgan.training.engine import checkpoint, lineage
from trgan.training.engine.checkpoint import Progress, Setup
from trgan.training.engine.loop import seed
from trgan.training.engine.output import Output
from trgan.training.engine.processes import Processes
from trgan.training.engine.run import Interrupted, Options, Run
from trgan.training.engine.state import State
from trgan.training.publishing.card import CardWriter, tells_of_other_data
from trgan.training.publishing.publisher import Publisher
from trgan.training.recipes import Data

OWN_PHOTOS = (
    "It learnt from built-in drawings. To teach a model your own photos or a time-lapse video:",
    "  trgan train --init landscape --data PHOTOS --sequences VIDEO",
    "docs/training.md has the rest.",
)


def train(arguments: Namespace) -> Run:
    arguments.config = arguments.config or ("finetune" if arguments.init else "tiny")
    arguments.output = (arguments.output or Path("runs", Path(arguments.config).stem)).expanduser()
    config = _config(arguments)
    built_in = not (arguments.data or arguments.sequences)
    if built_in and not config.procedural:
        raise TrGANError(f"The config {arguments.config} needs --data, --sequences or both.")
    _check_tools(arguments)
    processes = Processes(arguments.report_to, arguments.output)
    if arguments.cuda_graph and (processes.device.type != "cuda" or processes.count > 1):
        raise TrGANError("--cuda-graph is for one process on a CUDA device.")
    styles = _styles(config, arguments, processes.device)
    model = _first_model(config, arguments, styles)
    lineage.name_codes(model, config.stages, bool(arguments.init))
    checks.check(config.stages, model, processes.count * arguments.accumulate)

    output = Output(arguments.output)
    try:
        saved = processes.on_main(output.claim)
        config, model = lineage.as_begun(saved, config, model)
        config = schedule.skip_unavailable_stages(
            config, model, bool(arguments.sequences), bool(arguments.annotations)
        )
        schedule.initialize_state_networks(config, model)
        if arguments.push_to_hub:
            processes.on_main(lambda: _check_push(arguments, config, model))
        data = _data(config, arguments, processes.device)._replace(styles=styles)
        if arguments.people:
            data = data._replace(people=people.load(arguments.people, Pyramid.side))
        if arguments.annotations:
            annotations = load_annotations(
                arguments.annotations, config.picture_size, processes.device
            )
            data = data._replace(annotations=annotations)
        seed(config.seed)
        for stage in config.stages:
            stage.extend(model, data.train)
        setup = Setup(
            architecture=_architecture(model),
            stages=[stage.model_dump() for stage in config.stages],
            seed=config.seed,
            init=model.name if arguments.init else None,
            data=" in the styles ".join(part.summary for part in (data.train, styles) if part),
            processes=processes.count,
            accumulate=arguments.accumulate,
            precision=str(processes.accelerator.mixed_precision),
        )
        changed = bool(saved and saved.step and saved.setup.data != setup.data)
        changed |= processes.on_main(lambda: tells_of_other_data(output.folder))
        progress = processes.on_main(
            lambda: _take_up(saved, setup, output, config, arguments.steps)
        )
        options = Options(**{f.name: getattr(arguments, f.name) for f in fields(Options)})
        cards = CardWriter(config, data, model.card, setup.init, changed)
        state = State(processes, model, progress, output, Publisher(config, data, model, cards))
        run = Run(config, data, state, options)
        _go(run, arguments.push_to_hub, private=not arguments.public)
    finally:
        output.release()
    if built_in:
        say(*OWN_PHOTOS)
    return run


def _config(arguments: Namespace) -> Config:
    whole = configs.load(arguments.config, arguments.set)
    config = whole.only(arguments.stages) if arguments.stages else whole
    base, first = whole.stages[0].recipe, config.stages[0].recipe
    if first != base and not arguments.init:
        raise TrGANError(
            f"The stage {first} builds on the stage {base}: add that to --stages, or name a model "
            "that has had it with --init."
        )
    if not arguments.sequences and all(stage.needs_cameras for stage in config.stages):
        raise TrGANError(f"The stage {first} needs --sequences.")
    return config


def _check_tools(arguments: Namespace) -> None:
    installed = [str(tracker) for tracker in get_available_trackers()]
    for name in set(arguments.report_to) - {"all", *installed}:
        raise TrGANError(
            f"The tracker {name!r} is unknown or not installed "
            f"(installed: {', '.join(installed) or 'none'})."
        )
    if arguments.compile and arguments.compile not in torch.compiler.list_backends(()):
        raise TrGANError(f"torch.compile has no backend {arguments.compile!r}.")


def _check_push(arguments: Namespace, config: Config, model: HubModel) -> None:
    """Create the repository, and raise now if the push at the end would be rejected."""
    private = not arguments.public
    hub_client.check_licence(config.card.get("license", ""), None)
    repo = hub_client.create(arguments.push_to_hub, "model", private, None)
    visibility.check_upload(repo.repo_id, "model", model.list_personal_content(), private, None)


def _architecture(model: HubModel) -> dict[str, JsonValue]:
    settings = {key: value for key, value in model.config.items() if not key.startswith("_")}
    settings.pop("code_space", None)  # which follows from the schedule
    return {key: list(v) if isinstance(v, tuple) else v for key, v in settings.items()}


def _styles(config: Config, arguments: Namespace, device: torch.device) -> Pictures | None:
    needed = any(stage.needs_styles for stage in config.stages)
    if needed != bool(arguments.styles):
        verb = "needs" if needed else "has no use for"
        raise TrGANError(f"The config {arguments.config} {verb} --styles.")
    if not needed:
        return None
    return replace(datasets.load(arguments.styles, [], config.picture_size), device=device)


def _first_model(config: Config, arguments: Namespace, styles: Pictures | None) -> HubModel:
    architecture = config.architecture()
    if styles and "styles" in inspect.signature(config.kind).parameters:
        names = [PurePosixPath(name).stem for name in styles.names]
        architecture["styles"] = [*names]
        for name in [name for name, count in Counter(names).items() if count > 1]:
            raise TrGANError(f"Styles are named after their files, and two are called {name!r}.")
    seed(config.seed)
    if not arguments.init:
        if missing := config.missing():
            raise TrGANError(
                f"The config {arguments.config} lacks {', '.join(missing)}: describe the whole "
                "model there, or name one to start from with --init."
            )
        return config.kind(**architecture)
    model = config.kind.from_pretrained(arguments.init)
    model.readme_edits = None  # they describe the base model
    changes = checkpoint.differences(_architecture(model), architecture)
    if (
        changes
        and isinstance(model, TrGAN)
        and lineage.only_draws_otherwise(changes, config.stages)
    ):
        say(f"A new run starts the generator afresh, since {'; '.join(changes.values())}.")
        return lineage.with_generator(model, architecture)
    if changes:
        raise TrGANError(
            f"The config {arguments.config} describes another architecture than that of "
            f"{arguments.init}: {'; '.join(changes.values())}."
        )
    return model


def _data(config: Config, arguments: Namespace, device: torch.device) -> Data:
    across = max(stage.across for stage in config.stages)
    pictures = datasets.load(arguments.data, arguments.sequences, config.picture_size, across)
    pictures = replace(pictures, device=device)

    def sets(part: Pictures) -> list[Pictures]:
        return [each for stage in config.stages for each in stage.sets(part)]

    def is_enough(part: Pictures) -> bool:
        return all(each.stills or each.cameras for each in [part, *sets(part)])

    train, held_out = pictures.split(
        by_frames=config.needs_cameras and bool(arguments.init) and not arguments.annotations
    )
    if not is_enough(train):
        train = pictures
    elif is_enough(held_out):
        say(f"Training on {train}, and scoring on {held_out} held out.")
        return Data(train, held_out)
    what = "some of each set" if sets(pictures) else "any"
    say(f"Training on {train}. That is too little to hold {what} out, so scores are of the same.")
    return Data(train, train)


def _take_up(
    saved: Progress | None, setup: Setup, output: Output, config: Config, limit: int | None
) -> Progress:
    """The progress to go on from. An empty checkpoint marks a new folder as a run's."""
    if saved is None or not saved.step:
        progress = Progress(setup=setup)
        checkpoint.save(output.checkpoint, progress, {})
        return progress
    stopped = saved.step >= limit if limit else config.is_finished(saved.steps)
    try:
        if stopped and saved.setup.data != setup.data:
            raise TrGANError(f"it has no steps left, and its data was {saved.setup.data}")
        notes = saved.adopt(setup)
    except TrGANError as error:
        raise TrGANError(
            f"Cannot resume {output.folder}: {error}. Undo the change, or choose another --output."
        ) from None
    output.rewind_log(saved.scored_at)
    say(f"Resuming {output.folder} at step {saved.step:,}.", *notes)
    return saved


def _go(run: Run, repo_id: str | None, private: bool) -> None:
    processes, model, first = run.processes, run.state.average, run.progress.step
    folder = shlex.quote(str(run.state.output.folder))
    say(_hardware(processes))
    processes.accelerator.init_trackers("trgan")
    try:
        run.train()
    except Interrupted:
        say(f"Interrupted, and saved at step {run.progress.step:,}. The same command resumes.")
        processes.accelerator.end_training()
        raise
    step = run.progress.step
    if run.finished and step == first:
        say(f"This run is already finished, at step {step:,}. A larger --steps goes further.")
    elif run.finished:
        say(f"Finished at step {step:,}.")
    elif run.options.steps and step >= run.options.steps:
        say(f"Stopped at step {step:,}. Without --steps, or with more, the command goes on.")
    else:
        say(f"Stopped at step {step:,}. The same command goes on.")
    if not isinstance(model, TrGAN):
        say(f"Run the model with: trgan baseline {folder} PHOTO -o OUT")
    elif model.config["regions"]:
        say(f"Open the model with: trgan app --model {folder}")
    else:
        say(f"Draw with the model: trgan generate --model {folder} -o scene.png")
    if repo_id:
        url = processes.on_main(lambda: model.push_to_hub(repo_id, private=private))
        say(f"Uploaded to {url}")
    processes.accelerator.end_training()


def _hardware(processes: Processes) -> str:
    precision = str(processes.accelerator.mixed_precision).replace("no", "fp32")
    told = f"{counted(processes.count, 'process')} on {processes.device.type}, in {precision}"
    if processes.device.type != "cpu":
        return f"{told}."
    threads = torch.get_num_threads()
    idle = processes.count == threads == 1 and (os.cpu_count() or 1) > 1
    advice = " (`accelerate launch --cpu` uses every core)" if idle else ""
    return f"{told}, with {counted(threads, 'thread')}{advice}."
