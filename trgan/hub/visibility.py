"""Prevents a default upload from publishing personal content in a public repository."""

import warnings
from collections.abc import Sequence

from trgan.errors import TrGANError
from trgan.hub import client


class PublicUploadWarning(UserWarning):
    """An upload goes to a public repository by default, or publishes personal content."""


def check_upload(
    repo_id: str, repo_type: str, personal_content: Sequence[str], private: bool, token: str | None
) -> None:
    """Check an upload against the visibility of its repository, which must exist.

    Args:
        repo_id: The repository, as "org/name".
        repo_type: "model" or "space".
        personal_content: A phrase for each part of the upload that shows the user's images.
        private: False if the caller explicitly requested a public upload.
        token: The Hub token, or None for the stored one.

    Raises:
        TrGANError: If `private` is true, the repository is public and there is personal content.
    """
    if not client.is_public(repo_id, repo_type, token):
        return
    description = " and ".join(personal_content)
    if private and personal_content:
        raise TrGANError(
            f"'{repo_id}' is public, and the upload contains {description}: use a private "
            "repository, or pass private=False (--public) to publish that."
        )
    if private or personal_content:
        message = f"'{repo_id}' is public, so anyone can download {description or 'this upload'}."
        warnings.warn(message, PublicUploadWarning, stacklevel=3)
