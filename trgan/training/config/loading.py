"""From a TOML file to a `Config`. A mistake is named before any training."""

import reprlib
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from trgan import TrGANError
from trgan.training import CONFIGS, recipes
from trgan.training.config import overrides
from trgan.training.config.architecture import SECTIONS
from trgan.training.config.overrides import Table
from trgan.training.config.renamed import RENAMED
from trgan.training.config.schema import Config, Destination
from trgan.training.recipes.stage import Section, suggestion

LARGEST = 500_000  # bytes; half of what a model's card may hold, since it goes into that

S = TypeVar("S", bound=Section)


def load(name: str, changes: Sequence[str] = ()) -> Config:
    """A config of `hub_configs/` by its name, or any other by its path, with `--set`'s changes."""
    path = _find(name)
    where = f"In {path}"
    try:
        config = Config.model_validate(content := _read(path))
        if changes:
            where = "With --set"
            config = Config.model_validate(overrides.apply(changes, content, config.stages))
    except ValidationError as error:
        # An unknown key is usually why another is missing.
        unknown = [fault for fault in error.errors() if fault["type"] == "extra_forbidden"]
        faults = (unknown or error.errors())[:6]
        raise TrGANError(f"{where}, {'; '.join(map(_explain, faults))}.") from None
    except RecursionError:
        raise TrGANError(
            f"Cannot read {path}: its tables or lists are nested too deeply."
        ) from None
    except UnicodeDecodeError:
        raise TrGANError(f"Cannot read {path}: it is not UTF-8 text, as TOML must be.") from None
    except tomllib.TOMLDecodeError as error:
        location = str(error).rpartition(" (")[2].rstrip(")")  # such as "at line 1, column 1"
        raise TrGANError(f"Cannot read {path}: it has a TOML syntax error {location}.") from None
    except OSError as error:
        raise TrGANError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise TrGANError(f"Cannot read {path}: {error}.") from None
    folder = path.parent.resolve()
    schedule = [_beside(stage, "probe", folder) for stage in config.stages]
    looks = {name: _beside(look, "sky", folder) for name, look in config.looks.items()}
    return config.model_copy(update={"stages": schedule, "looks": looks})


def _read(path: Path) -> Table:
    """`extends` names a built-in config to start from. Tables are merged, and stages replaced."""
    if path.stat().st_size > LARGEST:
        raise ValueError(f"it is larger than {LARGEST // 1000} kB")
    content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    if (parent := content.pop("extends", None)) is None:
        return content
    if parent not in built_in():
        raise ValueError(f"it extends {parent!r}, which is not one of {', '.join(built_in())}")
    merged = _read(CONFIGS / f"{parent}.toml")
    # A card must be true of this config: the parent's recipe is its own, and so are its results.
    card = merged.pop("card", None)
    if isinstance(card, dict) and "stages" not in content:
        merged["card"] = {key: text for key, text in card.items() if key != "recipe"}
    for key, value in content.items():
        theirs = merged.get(key)
        merged[key] = (
            theirs | value if isinstance(theirs, dict) and isinstance(value, dict) else value
        )
    return merged


def built_in() -> list[str]:
    return sorted(path.stem for path in CONFIGS.glob("*.toml"))


def _find(name: str) -> Path:
    path = Path(name).expanduser()
    if name in built_in():
        if path.is_file():
            raise TrGANError(
                f"'{name}' is both a built-in config and a file: write './{name}' for the file."
            )
        return CONFIGS / f"{name}.toml"
    if not path.is_file():
        raise TrGANError(f"'{name}' is not a file or a built-in config ({', '.join(built_in())}).")
    return path


def _beside(section: S, key: str, folder: Path) -> S:
    """A file is looked for beside its config, and then among the built-in ones."""
    name = getattr(section, key, None)
    if name and folder != CONFIGS.resolve() and (folder / name).is_file():
        return section.model_copy(update={key: str(folder / name)})
    return section


def _explain(fault: ErrorDetails) -> str:
    place, where = list(fault["loc"]), ""
    sections: list[type[Section]] = [Config, Destination, *SECTIONS]
    match place:
        case ["stages", int(index), *inside]:
            place, where = inside[1:] or ["recipe"], f" of stage {index + 1}"
            sections = [recipes.available()[str(name)].settings for name in inside[:1]]
    key = ".".join(map(str, place)) + where
    match fault["type"]:
        case "extra_forbidden":
            word = str(place[-1])
            known = {name for section in sections for name in section.model_fields} - {word}
            if RENAMED.get(word) in known:
                return f"{key} is now called {RENAMED[word]}"
            return f"{key} is not a setting{suggestion(word, known)}"
        case "missing" | "union_tag_not_found":
            return f"{key} is missing"
        case "union_tag_invalid":
            return f"{key} is {fault['ctx']['tag']!r}, not one of {fault['ctx']['expected_tags']}"
        case "value_error":
            return f"{key} {fault['ctx']['error']}".strip()
    return (
        f"{key} is {reprlib.repr(fault['input'])}, but {fault['msg'][0].lower()}{fault['msg'][1:]}"
    )
