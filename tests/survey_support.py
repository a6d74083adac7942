"""Small configs and data for the baseline tests. Their backbone needs no download."""

from pathlib import Path
from typing import NamedTuple

from training_support import picture, write_config

from trgan import images
from trgan.training.data import procedural

BACKBONE = "test_resnet"
NETWORK_TOML = "size = 32\nwidth = 4\ndepth = 2"
BACKBONE_TOML = f'\nteacher = "{BACKBONE}"'
DISCRIMINATOR = {"critic_width": 4}
STYLE_PATH = "photos/trainA/0.png"


class MethodSpec(NamedTuple):
    model_toml: str
    stage: dict
    style: str | None = None  # the `style` argument at inference
    needs_styles: bool = False


METHODS = {
    "discogan": MethodSpec(
        f"[translator]\n{NETWORK_TOML}", {"recipe": "discovery", **DISCRIMINATOR}, "A"
    ),
    "dualgan": MethodSpec(f"[dualgan]\n{NETWORK_TOML}", {"recipe": "dual", **DISCRIMINATOR}, "A"),
    "dagan": MethodSpec(f"[dagan]\n{NETWORK_TOML}", {"recipe": "attending", **DISCRIMINATOR}),
    "unit": MethodSpec(f"[unit]\n{NETWORK_TOML}", {"recipe": "sharing", **DISCRIMINATOR}, "A"),
    "munit": MethodSpec(
        f"[munit]\n{NETWORK_TOML}", {"recipe": "disentangling", **DISCRIMINATOR}, "A:3"
    ),
    "augcgan": MethodSpec(
        f"[augcgan]\n{NETWORK_TOML}", {"recipe": "augmented", **DISCRIMINATOR}, "B:3"
    ),
    "stargan": MethodSpec(
        f'[stargan]\n{NETWORK_TOML}\nstyles = ["a", "b"]',
        {"recipe": "star", "domains": ["trainA/*", "trainB/*"], **DISCRIMINATOR},
        "b",
    ),
    "texturegan": MethodSpec(
        f"[texturegan]\n{NETWORK_TOML}",
        {"recipe": "texturing", "teacher": BACKBONE, **DISCRIMINATOR},
        STYLE_PATH,
    ),
    "vid2vid": MethodSpec(
        f"[vid2vid]\n{NETWORK_TOML}", {"recipe": "sequential", "teacher": BACKBONE, **DISCRIMINATOR}
    ),
    "stylebank": MethodSpec(
        "[stylebank]\nsize = 32\nwidth = 4",
        {"recipe": "banking", "teacher": BACKBONE, "depth": 2, "size": 32, "style_size": 32},
        "2",
        needs_styles=True,
    ),
    "ghiasi": MethodSpec(
        f"[ghiasi]\n{NETWORK_TOML}{BACKBONE_TOML}\nblocks = 1",
        {"recipe": "predicting", "size": 32},
        STYLE_PATH,
        needs_styles=True,
    ),
    "din": MethodSpec(
        f"[din]\n{NETWORK_TOML}{BACKBONE_TOML}",
        {"recipe": "dynamic", "size": 32},
        STYLE_PATH,
        needs_styles=True,
    ),
}


def parts(name):
    """Return the config header, the stages and the data flags of the method `name`."""
    spec = METHODS[name]
    data_flags = "--data", "photos", *("--styles", "photos/trainA") * spec.needs_styles
    return f'extends = "{name}"\npicture_size = 32\n{spec.model_toml}\n', [spec.stage], data_flags


def render_scene(seed, weather="day"):
    return images.to_image(procedural.draw(seed, procedural.NAMED[weather], 32))


def write_unpaired_dataset(directory=Path("photos")):
    for seed in range(4):
        domain, weather = [("A", "day"), ("B", "night")][seed % 2]
        picture(directory / f"train{domain}/{seed}.png", seed, weather)


def write_two_step_config(name):
    """Write a two-step config for the method `name`, and return the trainer's flags."""
    header, (stage,), data_flags = parts(name)
    stage = stage | {"images": 4, "batch_size": 2, "lr": 0.01}
    return "--config", write_config(Path("c.toml"), stage, networks=header), *data_flags
