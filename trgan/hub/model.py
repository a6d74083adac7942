"""Strict saving and loading, shared by every model class."""

import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.models.modeling_utils import no_init_weights
from PIL import Image
from torch import nn

from trgan.cards import Card
from trgan.errors import TrGANError
from trgan.hub import card_files, client, model_files, options, transaction, visibility
from trgan.hub.model_files import CONFIG, Weights, weights_file
from trgan.hub.options import Device
from trgan.hub.readme_merge import ReadmeEdits
from trgan.utils.files import read_json

PRETRAINED = Path(__file__).parents[1] / "pretrained"


def bundled() -> list[str]:
    """Return the names of the models that ship inside the package."""
    return sorted(config.parent.name for config in PRETRAINED.glob(f"*/{CONFIG}"))


class HubModel(ModelMixin, ConfigMixin):
    """A model whose constructor arguments are its saved config.

    Loading, saving and pushing replace those of diffusers 0.44, which leave a missing tensor unset
    with only a warning, open pickles, record the local path and upload every file in the directory.
    """

    extra_files: ClassVar[tuple[str, ...]] = ()  # the file names that `_write_extras` writes
    implied: ClassVar[dict[str, Any]] = {}  # values of the arguments that a config may omit
    renamed: ClassVar[dict[str, str]] = {}  # stored argument name to current name
    snippet: ClassVar[str] = card_files.SNIPPET  # the usage example in the model card

    if not TYPE_CHECKING:  # diffusers' overrides import the compiler (4 s) and warn on every cast
        to, cuda = nn.Module.to, nn.Module.cuda

    def __init__(self) -> None:
        super().__init__()
        self.name = type(self).__name__  # appears in messages, so it is never a local path
        self.card = Card()
        self.sheet: Image.Image | None = None  # generated scenes, shown on the card
        self.before_after: Image.Image | None = None  # a photo and its edits, shown above those
        self.readme_edits: ReadmeEdits | None = None  # manual edits of the loaded README.md
        self._weights_metadata: dict[str, str] = {}  # stored in the safetensors header

    def _write_extras(self, folder: Path) -> None:
        """Write `extra_files` into the model directory."""

    def _read_extras(self, folder: Path) -> None:
        """Read `extra_files` from the model directory, after the weights are loaded."""

    def list_personal_content(self) -> list[str]:
        """Return a phrase for each part of the saved model that shows the user's own images."""
        return []

    @classmethod
    def files(cls, variant: str | None = None) -> list[str]:
        """Return the file names of a model. No other file is written, downloaded or uploaded."""
        return [weights_file(variant), *cls.extra_files, *card_files.FILES, CONFIG]

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls,
        source: str | os.PathLike[str],
        *,
        dtype: torch.dtype | str | None = None,
        torch_dtype: torch.dtype | str | None = None,
        device_map: Device | Mapping[str, Device] | None = None,
        subfolder: str | os.PathLike[str] | None = None,
        variant: str | None = None,
        use_safetensors: bool | None = None,
        revision: str | None = None,
        token: str | bool | None = None,
        cache_dir: str | Path | None = None,
        local_files_only: bool = False,
        force_download: bool = False,
    ) -> Self:
        """Load a model for inference.

        Args:
            source: The name of a bundled model, a model directory, or "org/name" on the Hub.
            dtype: The precision, its name, or "auto" for that of the file. The default is float32.
            torch_dtype: The same as `dtype`.
            device_map: One device, or "auto" for a GPU if there is one. The default is the CPU.
            subfolder: The model's directory within `source`.
            variant: The suffix of the weights file, such as "fp16".
            use_safetensors: Must not be False: pickles are never loaded.
            revision: A branch, tag or commit on the Hub.
            token: The Hub token, or None for the stored one.
            cache_dir: The download cache, or None for the Hugging Face cache.
            local_files_only: Whether to use only the cache.
            force_download: Whether to download files that are already cached.

        Returns:
            The model, in evaluation mode.

        Raises:
            TrGANError: If `source` is missing or invalid, or an option cannot be satisfied.
        """
        dtype = options.resolve_dtype(dtype, torch_dtype)
        device = options.resolve_device(device_map)
        context, subdirectory = f"Cannot load '{source}'", PurePath(subfolder or "")
        with _prefix_errors(context):
            files = [(subdirectory / name).as_posix() for name in cls.files(variant)]
            if use_safetensors is False:
                raise TrGANError("use_safetensors=False asks for a pickle, which is never opened")
            if subdirectory.is_absolute() or ".." in subdirectory.parts:
                raise TrGANError(f"the subfolder '{subfolder}' is not inside it")
        if directory := find_folder(source):
            if revision is not None:
                raise TrGANError(f"'{source}' is not on the Hub, so it has no '{revision}'.")
            name = (directory / subdirectory).resolve().name
        else:
            name = (PurePath(source) / subdirectory).as_posix()
            directory = client.download_snapshot(
                str(source), files, revision, token, cache_dir, local_files_only, force_download
            )
        with _prefix_errors(context):
            directory /= subdirectory
            if subfolder and not directory.is_dir():
                raise TrGANError(f"it has no model in the subfolder '{subfolder}'")
            with transaction.open_snapshot(directory, cls.files(variant)) as snapshot:
                model = cls._find_saved_class(snapshot)._read(snapshot, variant, dtype)
        model.name = name
        return model.to(device)

    def save_pretrained(  # type: ignore[override]
        self, save_directory: str | os.PathLike[str], *, variant: str | None = None
    ) -> None:
        """Write the model into `save_directory`, replacing only the model that is there.

        The directory loads as the previous or the new model even if the process is killed.

        Args:
            save_directory: The model directory, which is created if missing.
            variant: A suffix for the weights file, such as "fp16".

        Raises:
            TrGANError: If the model would not load again, or the directory cannot be written.
        """
        directory = _expand_user(save_directory)
        with (
            _prefix_errors(f"Cannot save to '{save_directory}'"),
            transaction.replace_files(directory, self.files(variant)) as staging,
        ):
            self._write(staging, variant, directory)

    def push_to_hub(  # type: ignore[override]
        self,
        repo_id: str,
        *,
        private: bool = True,
        token: str | None = None,
        commit_message: str = "Upload the model",
        variant: str | None = None,
    ) -> str:
        """Upload the model to the Hub.

        Args:
            repo_id: The repository, as "org/name". It is created if missing.
            private: False creates a public repository, and permits uploading personal content to
                one. An existing repository keeps its visibility.
            token: The Hub token, or None for the stored one.
            commit_message: The message of the commit on the Hub.
            variant: A suffix for the weights file, such as "fp16".

        Returns:
            The repository's URL.

        Raises:
            TrGANError: If the Hub rejects the upload, or if `private` is true, the repository is
                public and `list_personal_content` is not empty.
        """
        with TemporaryDirectory() as staging, TemporaryDirectory() as remote:
            with _prefix_errors(f"Cannot push '{repo_id}'"):
                self._write(Path(staging), variant)
            client.check_licence(self.card.license, token)
            repo = client.create(repo_id, "model", private, token)
            # The id now includes the namespace, which the README's snippet needs.
            repo_id = repo.repo_id
            visibility.check_upload(repo_id, "model", self.list_personal_content(), private, token)
            card_names = [card_files.README, card_files.CARD]
            client.download_existing(repo_id, card_names, Path(remote), token)
            with _prefix_errors(f"Cannot push '{repo_id}'"):
                self._write_card(Path(staging), repo_id, Path(remote))
            client.upload_directory(Path(staging), repo, self.files(variant), commit_message, token)
        return str(repo)

    @classmethod
    def _find_saved_class(cls, directory: Path) -> type[Self]:
        """Return the subclass that config.json names, or else this class."""
        config = read_json(directory / CONFIG) if (directory / CONFIG).exists() else {}
        classes = [cls]
        for model_class in classes:
            if model_class.__name__ == config.get("_class_name"):
                return model_class
            classes += model_class.__subclasses__()
        return cls

    @classmethod
    def _arguments(cls) -> list[str]:
        return list(inspect.signature(cls.__init__).parameters)[1:]

    @classmethod
    def _build(cls, config: dict[str, Any], device: str) -> Self:
        model_files.check_config_types(config, inspect.get_annotations(cls.__init__))
        try:
            with torch.random.fork_rng(devices=[]), torch.device(device), no_init_weights():
                return cls(**config)
        except TrGANError:
            raise
        except (TypeError, ValueError, LookupError, ArithmeticError, RuntimeError) as error:
            raise TrGANError(f"the values in {CONFIG} do not describe a {cls.__name__}") from error

    @classmethod
    def _read(cls, folder: Path, variant: str | None, dtype: torch.dtype | None) -> Self:
        config = model_files.read_config(
            folder, cls.__name__, cls._arguments(), cls.implied, cls.renamed
        )
        # Validate shapes on the meta device first, so that a huge size allocates no memory.
        expected = cls._build(config, "meta").state_dict()
        weights = model_files.read_weights(folder / weights_file(variant), expected)
        model = cls._build(config, "cpu")
        model.load_state_dict(weights.tensors)
        model._weights_metadata = weights.metadata
        model.card, model.sheet, model.before_after = card_files.read(folder)
        model.readme_edits = card_files.read_readme_edits(folder, cls.snippet)
        model._read_extras(folder)
        return model.to(dtype or weights.dtype).eval()

    def _write_card(
        self, directory: Path, repo_id: str | None, previous_directory: Path | None
    ) -> None:
        card_files.write(
            directory,
            self.card,
            self.sheet,
            self.before_after,
            self.snippet,
            repo_id,
            self.readme_edits,
            previous_directory,
        )

    def _write(
        self, directory: Path, variant: str | None, previous_directory: Path | None = None
    ) -> None:
        config = {key: self.config[key] for key in self._arguments()}
        model_files.write_config(directory, type(self).__name__, config)
        weights = Weights(self.state_dict(), self._weights_metadata)
        model_files.write_weights(directory / weights_file(variant), weights)
        self._write_card(directory, None, previous_directory)
        self._write_extras(directory)
        try:
            self._read(directory, variant, torch.float32)
        except TrGANError as error:
            reason = str(error).replace(f"{directory}{os.sep}", "")
            raise TrGANError(f"it would not open again, as {reason}") from error


def find_folder(source: str | os.PathLike[str]) -> Path | None:
    """Return the local model directory of `source`, or None if it is a Hub repository id."""
    path = _expand_user(source)
    if source in bundled():
        if path.exists():
            raise TrGANError(
                f"'{source}' is both a bundled model and a path here: write './{source}' for the "
                "path, or change the working directory for the bundled model."
            )
        return PRETRAINED / source
    if source and os.path.exists(path):  # noqa: PTH110 (pathlib's raises on a very long name)
        if not path.is_dir():
            raise TrGANError(f"'{source}' is a file, but a model is a directory with a {CONFIG}.")
        return path
    if isinstance(source, str) and client.is_repo_id(source):
        return None
    raise TrGANError(
        f"'{source}' is not a folder, a bundled model ({', '.join(bundled()) or 'there are none'}) "
        "or an 'org/name' on the Hub."
    )


def _expand_user(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on "~typo")


@contextmanager
def _prefix_errors(context: str) -> Iterator[None]:
    """Re-raise a `TrGANError` or an `OSError` as one sentence that starts with `context`."""
    try:
        yield
    except TrGANError as error:
        raise TrGANError(f"{context}: {str(error).rstrip('.')}.") from error
    except OSError as error:
        file = f" ({Path(error.filename).name})" if error.filename else ""
        raise TrGANError(f"{context}: {(error.strerror or str(error)).lower()}{file}.") from error
