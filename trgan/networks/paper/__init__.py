"""The networks as published. `docs/paper.md` maps the paper's equations to them."""

from trgan.networks.paper.generator import Generator, Prior
from trgan.networks.paper.rerenderer import Rerenderer
from trgan.networks.paper.transformation_encoder import Learner

__all__ = ["Generator", "Learner", "Prior", "Rerenderer"]
