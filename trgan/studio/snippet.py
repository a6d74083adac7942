"""Generates a Python script that reproduces the full-size download from the user's local files."""

from pathlib import PurePosixPath

from trgan.studio import storage
from trgan.studio.request import DirectionSource
from trgan.studio.session import EditSession


def generate_snippet(session: EditSession) -> str:
    request, model = session.request, session.model
    paths = _PathExpressions(request.file_ids)
    statements: list[str] = []

    def add_term(expression: str) -> None:
        is_assigned = any(statement.startswith("change") for statement in statements)
        statements.append(f"change {'+=' if is_assigned else '='} {expression}")

    for change in request.changes:
        factor = "" if change.strength == 1 else f"{change.strength!r} * "
        add_term(factor + _format_direction(change.source, paths))
    if has_codes := session.manual_offsets or not statements:
        statements.append(f"codes = torch.zeros{session.direction.shape}")
        for (layer, dim), offset in session.manual_offsets.items():
            comment = f"{model.layer_names[layer]}: {model.code_names[layer][dim]!r}"
            statements.append(f"codes[{layer}, {dim}] = {offset!r}  # {comment}")
        add_term("model.direction_from_codes(codes)")
    exclusions = {
        "layers": session.excluded_layers,
        "regions": session.excluded_regions,
        "parts": session.excluded_components,
    }
    if arguments := [f"{key}={names!r}" for key, names in exclusions.items() if names]:
        statements.append(f"change = change.without({', '.join(arguments)})")
    if request.keep_sky:
        statements.append("change = change.without_sky()")

    if isinstance(request.picture, int):
        call = f"generate({request.picture}, change)"
    else:
        method = "edit_deep" if session.output_format.is_16_bit else "edit"
        call = f"{method}({paths[request.picture]}, change)"
    filename = session.output_stem + session.output_format.suffix
    has_examples = bool(paths.keys() & storage.EXAMPLES.keys())
    has_direction_file = any(x.source.saved and not x.source.is_lut for x in request.changes)
    lines = [
        has_examples and "from importlib.resources import files\n",
        has_codes and "import torch",
        f"from trgan import {'Direction, ' if has_direction_file else ''}TrGAN, images\n",
        *paths.rename_comments,
        has_examples and "examples = files('trgan') / 'studio/examples'",
        f"model = TrGAN.from_pretrained({session.cached_model.name!r})",
        *statements,
        f"image = model.{call}",
        f"images.save(image, {filename!r}, overwrite=True)",
    ]
    return "".join(f"{line}\n" for line in lines if line)


class _PathExpressions(dict[str, str]):
    """Maps file IDs to Python expressions. Duplicate filenames get a numeric suffix."""

    def __init__(self, file_ids: list[str]) -> None:
        self.rename_comments: list[str] = []
        for file_id in dict.fromkeys(file_ids):
            if file_id in storage.EXAMPLES:
                self[file_id] = f"examples / {storage.EXAMPLES[file_id].name!r}"
                continue
            path, count = PurePosixPath(file_id), 1
            literal = repr(path.name)
            while literal in self.values():
                count += 1
                literal = repr(f"{path.stem} ({count}){path.suffix}")
            if count > 1:
                self.rename_comments.append(
                    f"# Another input is also named {path.name!r}: rename it to {literal}."
                )
            self[file_id] = literal


def _format_direction(source: DirectionSource, paths: _PathExpressions) -> str:
    if source.name is not None:
        return f"model.directions[{source.name!r}]"
    arguments = ", ".join(paths[file_id] for file_id in source.file_ids)
    if source.is_lut:
        return f"model.direction_from_lut({arguments})"
    if source.saved:
        return f"model.adopt(Direction.load({arguments}))"
    return f"model.{'look' if source.reference else 'direction'}({arguments})"
