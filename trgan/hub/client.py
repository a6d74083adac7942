"""Requests to the Hugging Face Hub, with each failure converted to a one-sentence `TrGANError`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hf
from huggingface_hub import errors

from trgan.errors import TrGANError


def is_repo_id(text: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text, re.ASCII) is not None


def download_snapshot(
    repo_id: str,
    files: list[str],
    revision: str | None,
    token: str | bool | None,
    cache_dir: str | Path | None,
    local_files_only: bool,
    force_download: bool,
) -> Path:
    """Download `files` from one commit, and return their directory in the cache."""
    with explained(f"'{repo_id}' is not a folder, and cannot be loaded from the Hub", revision):
        directory = hf.snapshot_download(
            repo_id,
            allow_patterns=files,
            revision=revision,
            token=token,
            cache_dir=cache_dir,
            local_files_only=local_files_only,
            force_download=force_download,
            library_name="trgan",
        )
    return Path(directory)


def create(
    repo_id: str, repo_type: str, private: bool, token: str | None, **options: Any
) -> "hf.RepoUrl":
    """Create a repository if it is missing, and verify write access. Visibility never changes."""
    api = hf.HfApi(token=token)
    with explained(f"Cannot create '{repo_id}' on the Hub"):
        repo = api.create_repo(
            repo_id, repo_type=repo_type, private=private, exist_ok=True, **options
        )
    # `create_repo` accepts a read-only token. A preupload request tests access without writing.
    with explained(f"Cannot upload to '{repo.repo_id}' on the Hub"):
        probe = hf.CommitOperationAdd("config.json", b"{}")
        api.preupload_lfs_files(repo.repo_id, [probe], repo_type=repo_type)
    return repo


def is_public(repo_id: str, repo_type: str, token: str | None) -> bool:
    """Return whether anyone can read a repository, or run the app of a protected Space."""
    api = hf.HfApi(token=token)
    with explained(f"Cannot read the visibility of '{repo_id}' on the Hub"):
        if repo_type == "model":
            return not api.model_info(repo_id).private
        return api.space_info(repo_id, expand=["visibility"]).visibility != "private"


def download_existing(
    repo_id: str, file_names: Sequence[str], directory: Path, token: str | None
) -> None:
    """Download those of `file_names` that a model repository contains into `directory`."""
    with explained(f"Cannot read '{repo_id}' on the Hub"):
        for name in file_names:
            with suppress(errors.RemoteEntryNotFoundError):
                hf.hf_hub_download(repo_id, name, token=token, local_dir=directory)


def check_licence(license_id: str, token: str | None) -> None:
    """Raise if the Hub does not know the license id, since it would then reject the upload."""
    if not license_id:
        return
    card = f"---\n{hf.ModelCardData(license=license_id).to_yaml()}\n---\n"
    with explained("Cannot check the license on the Hub"):
        response = hf.get_session().post(
            f"{hf.HfApi().endpoint}/api/validate-yaml",
            json={"content": card, "repoType": "model"},
            headers=hf.utils.build_hf_headers(token=token),
        )
        if response.status_code != 400:
            hf.utils.hf_raise_for_status(response)
            return
    raise TrGANError(
        f"The Hub does not know the licence {license_id!r}: give the card one of its ids, such as "
        "'mit', 'cc-by-4.0' or 'other'."
    )


def upload_directory(
    directory: Path, repo: "hf.RepoUrl", delete_patterns: list[str], message: str, token: str | None
) -> None:
    """Commit `directory`, and delete other remote files that match `delete_patterns`."""
    with explained(f"Cannot upload to '{repo.repo_id}' on the Hub"):
        hf.HfApi(token=token).upload_folder(
            repo_id=repo.repo_id,
            repo_type=repo.repo_type,
            folder_path=directory,
            delete_patterns=delete_patterns,
            commit_message=message,
        )


@contextmanager
def explained(context: str, revision: str | None = None) -> Iterator[None]:
    try:
        yield
    except (errors.HTTPError, errors.XetDownloadError, OSError, RuntimeError, ValueError) as error:
        raise TrGANError(f"{context}: {_describe_error(error, revision)}.") from error


def _describe_error(error: Exception, revision: str | None) -> str:
    login_hint = "pass a token or run 'hf auth login'"
    match error:
        case errors.HFValidationError():
            return (
                "a repository id is 'org/name', with at most 96 alphanumeric characters, "
                "'-', '_' or '.' in the name"
            )
        case errors.GatedRepoError():
            return f"it is gated, so ask for access on its page, then {login_hint}"
        case errors.RevisionNotFoundError():
            return f"it has no revision '{revision}'"
        case errors.RepositoryNotFoundError():
            return f"it does not exist, or it is private ({login_hint})"
        case errors.LocalEntryNotFoundError():
            return "the Hub is offline or out of reach, and the cache has no whole copy"
        case errors.HfHubHTTPError() if error.response.status_code == 401:
            return f"the Hub requires authentication ({login_hint})"
        case errors.HfHubHTTPError() if error.response.status_code == 403:
            server_message = error.server_message or error.response.reason_phrase
            return f"the Hub answered 403, {server_message!r} (is the token read-only?)"
        case errors.HfHubHTTPError():
            server_message = error.server_message or error.response.reason_phrase
            return f"the Hub answered {error.response.status_code}, {server_message!r}"
        case errors.HTTPError() | ConnectionError():
            return "the Hub is offline or out of reach"
        case errors.XetDownloadError() | RuntimeError():  # raised by Xet and LFS transfers
            return "the transfer of a large file broke off, so check the network and try again"
    return " ".join(str(error).split()).rstrip(".")
