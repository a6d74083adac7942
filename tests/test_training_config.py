"""Mistakes in a config or on the command line are named before any training."""

import re
from pathlib import Path

import pytest
from training_support import (
    NETWORKS,
    RUN,
    SCENES,
    C,
    desk,  # noqa: F401
    train,
    write_config,
)

from trgan import TrGANError
from trgan.training.cli import main
from trgan.training.config import checks
from trgan.training.config import loading as configs


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("images", "imags", "imags of stage 1 is not a setting (did you mean 'images'?)"),
        ("lr =", "rate =", "rate of stage 1 is now called lr."),
        ("size = 16", "size = 16\nroughness = 1.0", "roughness of stage 1 is not a setting"),
        ("latent", "latnet", "generator.latnet is not a setting (did you mean 'latent'?)"),
        ("lr = 0.01", "lr = -1", "lr of stage 1 is -1, but input should be greater than 0"),
        ("lr = 0.01", "lr = nan", "lr of stage 1 is nan"),
        ("batch_size = 4", 'batch_size = "4"', "batch_size of stage 1 is '4'"),
        ('"scenes"', '"scene"', "recipe of stage 1 is 'scene', not one of"),
        ("size = 16", "size = 64", "the generator's channels reach only 32"),
        ("[prior]\ncomponents = 4", "", "lacks prior"),
        ("[prior]", "[card]\nlicence = 'mit'\n[prior]", "(did you mean 'license'?)"),
        ("[prior]", "[directions]\nnight = [['a']]\n[prior]", "directions.night.0 is ['a']"),
        ("picture_size", "extends = 'tin'\npicture_size", "it extends 'tin', which is not one of"),
        ("picture_size", "dims = 4\npicture_size", "dims belongs to another kind of model"),
        ("[prior]", "[prior", "Cannot read c.toml"),
    ],
)
def test_a_mistake_in_the_config_is_named(old, new, message):
    C.write_text(write_config(C, SCENES).read_text().replace(old, new))
    with pytest.raises(TrGANError, match=re.escape(message)):
        train(*RUN)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config tinny", "not a file or a built-in config"),
        ("--config landscape", "needs --data"),
        ("--stages edits", "builds on the stage regions"),
        ("--config paper --stages rerendering --data photos", "builds on the stage growing"),
        ("--stages details", "There is no stage 'details'"),
        ("--config johnson --data photos", "needs --styles"),
        ("--styles photos", "has no use for --styles"),
        ("--config paper-without-t --data photos", "add --stages growing"),
        ("--config paper --init landscape --data photos", "another architecture"),
        ("--accumulate 16", "at least 2 pictures in each part"),
        ("--accumulate 5", "must divide"),
        ("--report-to tensorbored", "unknown or not installed"),
        ("--compile nothing", "no backend"),
        ("--init landscape --stages renderer --data photos", "needs --sequences"),
        ("--init nowhere --data photos", "'nowhere' is not a folder"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(arguments, message, capsys):
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err and not Path("runs").exists()


@pytest.mark.parametrize("name", configs.built_in())
def test_the_built_in_configs_are_sound(name):
    config = configs.load(name)
    if not name.startswith("finetune"):
        start = configs.load("landscape").architecture() if config.missing() else {}
        model = config.kind(**start | config.architecture())
        checks.check(
            config.only(["growing"]).stages if config.dims == 0 else config.stages, model, 1
        )
    Path(name).touch()
    with pytest.raises(TrGANError, match=f"./{name}"):
        configs.load(name)


def test_a_config_extends_a_built_in_one():
    C.write_text('extends = "pix2pix"\n[translator]\nsize = 64\n')
    mine, theirs = configs.load("c.toml"), configs.load("pix2pix")
    assert mine.architecture() == theirs.architecture() | {"size": 64}
    assert mine.stages == theirs.stages != configs.load("unet").stages


def test_a_stage_for_another_kind_of_model_is_refused():
    write_config(C, {"recipe": "growing", "size": 4, "images": 4, "batch_size": 4, "lr": 0.1})
    with pytest.raises(TrGANError, match="kind 'paper', and this is of the kind 'regions'"):
        train(*RUN)


def test_no_built_in_card_credits_data_that_a_run_may_not_have_seen():
    assert not any({"data", "license"} & configs.load(n).card.keys() for n in configs.built_in())


@pytest.mark.parametrize("size", [32, 128])
def test_details_need_scenes_of_64_px(size):
    networks = NETWORKS.replace("[32, 32, 16, 16]", "[8, 8, 8, 8, 8, 8]")
    details = SCENES | {"recipe": "details", "size": 128}
    write_config(C, SCENES | {"size": size}, details, networks=networks)
    with pytest.raises(TrGANError, match=rf"Stage 2 \(details\).*64 px.*size {size}"):
        train(*RUN)


@pytest.mark.parametrize("depth", [100, 3000])
@pytest.mark.parametrize(("before", "after"), [("[", "]"), ("{a=", "}"), ("", "")])
def test_deep_nesting_is_refused_in_a_short_line(depth, before, after):
    C.write_text(
        f"seed = {before * depth}1{after * depth}" if before else f"seed{'.a' * depth} = 1"
    )
    with pytest.raises(TrGANError, match=r"c\.toml.{,300}$"):
        configs.load(str(C))


def test_set_reaches_every_stage_some_stages_and_the_tables():
    changes = "lr=0.5", "edits.lr=1e-3", "3.batch_size=8", "size=16", "learner.width=8", "seed=4"
    config = configs.load("tiny", [*changes, "scenes.teacher=resnet18", "card.title=1984"])
    assert [stage.lr for stage in config.stages] == [0.5, 0.001, 0.5]
    assert [stage.batch_size for stage in config.stages] == [16, 64, 8]
    assert (config.stages[2].size, config.stages[2].teacher) == (16, "resnet18")
    assert (config.learner.width, config.learner.channels, config.seed) == (8, [8, 16, 16], 4)
    assert config.card["title"] == "1984" and "recipe" not in config.card
    assert configs.load("tiny", ["regions.lr=0.5"]).stages[0].lr == 0.5  # the stage, not the names
    assert configs.load("tiny", ['regions=["a", "b"]']).regions == ["a", "b"]
    assert "recipe" in configs.load("tiny", ["card.license=mit"]).card


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("lr", "takes KEY=VALUE"),
        ("rate=0.1", "rate is now called lr"),
        ("batchsize=4", "did you mean 'batch_size'"),
        ("edits.size=16", "edits.size is not a setting"),
        ("4.lr=0.1", "'4' is no table and no stage: the config has 1 regions"),
        ("lr=fast", "With --set, lr of stage 1 is 'fast'"),
        ("seed.x=1 ", "seed is"),
        ("picture_size.x=1", "picture_size is not a table"),
        ("learner.widht=8", "did you mean 'width'"),
        ("stages=1", "stages is not a setting"),
    ],
)
def test_a_mistake_in_set_is_named(change, message):
    with pytest.raises(TrGANError, match=re.escape(message)):
        configs.load("tiny", [change])
