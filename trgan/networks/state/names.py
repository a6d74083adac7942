"""The axes of the state code and the classes of the scene parser, in tensor order."""

from collections.abc import Sequence

STATE_AXES = "night", "dusk", "sunset", "sun", "clouds", "fog", "snow", "autumn", "foliage"
NIGHT, DUSK, SUNSET, SUN, CLOUDS, FOG, SNOW, AUTUMN, FOLIAGE = range(len(STATE_AXES))

PARSER_CLASSES = (
    "sky",
    "water",
    "mountain",
    "trees",
    "grass",
    "ground",
    "rock",
    "buildings",
    "road",
    "vehicles",
    "people",
    "roofs",
    "windows",
)
BUILDING_CLASSES = "buildings", "roofs", "windows"  # together they are the region "buildings"

# The code dimensions of a model that has a state encoder.
REGIONS = "sky", "horizon", "water", "mountain", "trees", "grass", "ground", "rock", "buildings"
EXTRA_REGIONS = "road", "vehicles"  # they have masks, but no codes of their own
_CLASS_REGIONS = {
    "road": "ground",
    "vehicles": "buildings",
    "roofs": "buildings",
    "windows": "buildings",
}


def get_class_indices(*names: str) -> list[int]:
    return [PARSER_CLASSES.index(name) for name in names]


def get_region_name(class_name: str) -> str:
    """Return the region of `REGIONS` whose color statistics include a parser class."""
    return _CLASS_REGIONS.get(class_name, class_name)


def supports_state_networks(is_learner_pretrained: bool, regions: Sequence[str]) -> bool:
    """Whether a model with this learner and these regions can have a state encoder and renderer."""
    return is_learner_pretrained and tuple(regions) == REGIONS
