"""A small backbone, a fixed camera and annotations, for the tests of the state recipes."""

import csv
import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from trgan import images
from trgan.training.data import procedural

STATE_NETWORKS = """extends = "landscape"
picture_size = 64
[learner]
channels = [8, 8, 8, 8, 8]
[generator]
channels = [8, 8, 8, 8]
[state_encoder]
width = 64
depth = 2
"""
BACKBONE = "small-dinov2"
STATE_STAGES = {
    recipe: {"recipe": recipe, "backbone": BACKBONE, "images": 4, "batch_size": 4, "lr": 0.003}
    for recipe in ("state", "parser", "shading", "renderer")
}
STATE_DATA = "--sequences", "camera", "--annotations", "annotations"
SKY_ROWS = 24


def save_small_backbone():
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=64, num_hidden_layers=2, num_attention_heads=1, image_size=224, patch_size=14
    )
    model = Dinov2Model(config)
    for name, parameter in model.named_parameters():
        if "norm" in name or "lambda" in name or "bias" in name:
            parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(BACKBONE)


def render_frame(hour, location=0):
    return images.to_image(procedural.draw(location, procedural.Weather(hour)))


def write_camera(frame_count=8):
    """Write frames from noon to night, and return their rows for states.csv."""
    Path("camera").mkdir()
    rows = []
    for index, night in enumerate(np.linspace(0, 1, frame_count)):
        render_frame(2 * night).save(f"camera/{index}.png")
        rows.append({"image": f"camera/{index}.png", "night": night, "sun": 1 - night})
    return rows


def write_state_data():
    """Write the inputs of `STATE_STAGES` and `STATE_DATA`, and return the stages."""
    from safetensors.torch import save_file

    from trgan.networks.state.names import REGIONS

    save_small_backbone()
    save_file({name: torch.zeros(65) for name in (*REGIONS, "roofs")}, "probe.safetensors")
    for name in "photos", "masks":
        Path("annotations", name).mkdir(parents=True)
    rng = np.random.default_rng(0)
    for index in range(4):
        is_land = np.arange(64)[:, None].repeat(64, 1) >= SKY_ROWS + 4 * index
        pixels = np.where(is_land[..., None], 70, (120, 170, 240)) + rng.integers(
            9, size=(64, 64, 3)
        )
        Image.fromarray(pixels.astype(np.uint8)).save(f"annotations/photos/{index}.png")
        Image.fromarray(is_land.astype(np.uint8)).save(f"annotations/masks/{index}.png")
    Path("annotations/classes.json").write_text(json.dumps([["sky"], ["road"]]))
    with Path("annotations/states.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["image", "night", "sun"])
        writer.writeheader()
        writer.writerows(write_camera())
    probe = str(Path("probe.safetensors").resolve())
    return STATE_STAGES | {"parser": STATE_STAGES["parser"] | {"probe": probe, "roof_probe": probe}}
