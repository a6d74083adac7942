"""A small untrained model with the paper's architecture, and test images for it."""

import torch

from trgan import TrGAN, images
from trgan.training.config import loading as configs
from trgan.training.data import procedural


def build_paper_model(level_count=5, **overrides):
    torch.manual_seed(0)
    widths = {"learner_channels": [8] * 7, "generator_channels": [8] * 7, "rerenderer_width": 4}
    model = TrGAN(**configs.load("paper").architecture() | widths | overrides)
    for network in model.generator, model.learner.trunk:
        network.levels.fill_(level_count)
    return model


def render_landscape(weather, seed=0):
    return images.to_image(procedural.draw(seed, procedural.NAMED[weather]))
