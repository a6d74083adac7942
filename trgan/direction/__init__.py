"""A change between pictures: what it holds, its arithmetic and its file."""

from trgan.direction.change import Change, Pull
from trgan.direction.direction import Direction, load_named, save_named
from trgan.direction.look import Look, Sky

__all__ = ["Change", "Direction", "Look", "Pull", "Sky", "load_named", "save_named"]
