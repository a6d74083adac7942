"""A direction, told in one line."""

from collections.abc import Collection, Sequence

from trgan.direction.change import Change
from trgan.direction.effects import GRADE, KINDS


def listed(things: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(things[:-1]), *things[-1:]]))


def copied(changes: Collection[Change]) -> dict[str, str]:
    """The parts of a copied edit that they hold: each one's name, and its phrase."""
    names = {effect.name for change in changes for effect in change.effects}
    found = {name: kind.phrase for name, kind in KINDS.items() if name in names}
    is_graded = any(grade.weights.any() for change in changes for grade in change.grades)
    return {GRADE: "a grade"} | found if is_graded else found


def write(changes: Collection[Change]) -> str:
    """How its pictures are related, where that is known, and then what it holds."""
    pulls = [pull for change in changes for pull in change.forwards()]
    held = {
        "a look for each region": pulls
        or any((x.added + x.offset).abs().max() > 1e-4 for x in changes),
        "a new sky": any(pull.new_sky and pull.after.sky for pull in pulls),
    }
    parts = listed([*copied(changes).values(), *filter(held.get, held)]) or "no change"
    relations = {change.relation for change in changes}
    return "; ".join(filter(None, [relations.pop() if len(relations) == 1 else "", parts]))
