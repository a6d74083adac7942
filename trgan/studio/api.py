"""The HTTP endpoints: the public `/edit`, and the internal ones that the frontend calls."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import gradio as gr
from markupsafe import escape
from pydantic import JsonValue, ValidationError

from trgan import TrGANError, images
from trgan.studio import downloads, handlers, storage
from trgan.studio.cache import CachedModel
from trgan.studio.handlers import JsonObject
from trgan.studio.request import DirectionSource, EditRequest, get_stem
from trgan.studio.session import EditSession

T = TypeVar("T")
MAX_QUEUE_SIZE = 32  # running and pending jobs per executor


class QueueFullError(TrGANError):
    """An executor already holds `MAX_QUEUE_SIZE` jobs."""


class BoundedExecutor:
    """A thread pool with a bounded queue. Separate pools keep downloads from blocking previews.

    It replaces Gradio's queue, which needs a second request per call and an event stream that
    does not survive a network outage.
    """

    def __init__(self, worker_count: int) -> None:
        self._pool = ThreadPoolExecutor(worker_count)
        self._semaphore = asyncio.Semaphore(MAX_QUEUE_SIZE)

    async def run_job(self, job: Callable[[], T]) -> T:
        """Return the result of `job`, or raise `QueueFullError` if the queue is full."""
        if self._semaphore.locked():
            raise QueueFullError("The studio is busy; try again in a moment.")
        async with self._semaphore:
            return await asyncio.wrap_future(self._pool.submit(job))


def add_endpoints(models: dict[str, CachedModel]) -> None:
    """Register all endpoints on the enclosing `gr.Blocks` context."""
    preview_executor = BoundedExecutor(2)
    direction_executor = BoundedExecutor(1)
    thumbnail_executor = BoundedExecutor(1)
    download_executor = BoundedExecutor(1)
    _add_internal_endpoint(models, "preview", handlers.render_preview, preview_executor)
    _add_internal_endpoint(models, "describe", handlers.describe_direction, direction_executor)
    _add_internal_endpoint(models, "thumbnail", handlers.render_thumbnail, thumbnail_executor)
    _add_internal_endpoint(models, "regions", handlers.segment_regions, thumbnail_executor)
    for name, exporter in downloads.EXPORTERS.items():
        _add_internal_endpoint(models, name, partial(_handle_download, exporter), download_executor)
    _add_edit_endpoint(next(iter(models.values())), download_executor)


def _handle_download(exporter: downloads.Exporter, session: EditSession) -> JsonObject:
    path, notices = exporter(session)
    file = gr.FileData(path=str(path), orig_name=path.name)
    return {"file": file.model_dump(), "notice": " ".join(notices)}


def _add_internal_endpoint(
    models: dict[str, CachedModel],
    name: str,
    handler: Callable[[EditSession], JsonObject],
    executor: BoundedExecutor,
) -> None:
    """Register an endpoint that maps an `EditRequest` to `handler`'s response or to an `error`."""

    async def handle_request(payload: dict) -> dict:
        try:
            request = EditRequest.model_validate(payload)
            if request.model not in models:  # a client's string is never used as a path
                raise TrGANError("That model is not available on this server; reload the page.")
            return await executor.run_job(
                lambda: handler(EditSession(models[request.model], request))
            )
        except ValidationError:
            return {"error": "The page sent invalid settings; press Reset."}
        except TrGANError as error:
            return {
                "error": storage.format_error_message(error),
                "expired": error.file_ids if isinstance(error, storage.UploadExpiredError) else [],
                "busy": isinstance(error, QueueFullError),
            }

    gr.api(handle_request, api_name=name, queue=False, api_visibility="undocumented")


def _add_edit_endpoint(cached_model: CachedModel, executor: BoundedExecutor) -> None:
    def export_edit(photo_id: str, pair: DirectionSource, strength: float) -> downloads.Download:
        storage.require_files([photo_id, *pair.file_ids])
        direction = cached_model.get_direction(pair) * strength
        image, suffix = cached_model.edit_full_size(photo_id, direction)
        path = storage.create_output_path(f"{get_stem(photo_id)[:50]}-trgan{suffix}")
        images.save(image, path)
        return path, images.losses(image)

    async def edit_photo(
        photo: JsonValue, before: JsonValue, after: JsonValue, strength: float = 1.0
    ) -> str:
        """Apply the change from `before` to `after` to `photo`, and return it at full size.

        Each image is `handle_file(path)`, or the name of one of the studio's examples.
        """
        try:
            photo_id = _parse_image_argument("photo", photo)
            pair = DirectionSource(
                before=_parse_image_argument("before", before),
                after=_parse_image_argument("after", after),
            )
            path, notices = await executor.run_job(partial(export_edit, photo_id, pair, strength))
        except TrGANError as error:
            message = escape(storage.format_error_message(error))
            raise gr.Error(message, print_exception=False) from error
        for notice in notices:
            gr.Info(escape(notice), title="About this file")
        return str(path)

    examples = {"photo": "lake", "before": "meadow", "after": "sunset"}
    inputs = [_create_image_input(label, example) for label, example in examples.items()]
    gr.Button(visible=False).click(
        edit_photo,
        [*inputs, gr.Number(1.0, label="strength", visible=False)],
        gr.File(label="edited photo", visible=False),
        api_name="edit",
        preprocess=False,
        concurrency_limit=1,
    )


def _create_image_input(label: str, example_name: str) -> gr.Textbox:
    """Return an input that accepts an upload or an example name.

    It is not a `gr.File`, whose example in the generated API docs is an external PDF.
    """
    textbox = gr.Textbox(label=label, visible=False)
    textbox.example_payload = lambda: example_name  # type: ignore[method-assign]
    return textbox


def _parse_image_argument(parameter: str, value: JsonValue) -> str:
    """Return the file ID of `value`, an image argument of `/edit`."""
    if not value:
        raise TrGANError(f"The image argument `{parameter}` is missing.")
    if isinstance(value, str) and value in storage.EXAMPLES:
        return value
    if not isinstance(value, dict) or "://" in (path := str(value.get("path"))):
        raise TrGANError(
            f"The image argument `{parameter}` was not uploaded: pass handle_file(path) for a "
            f"local file, or one of the examples {', '.join(storage.EXAMPLES)}."
        )
    return "/".join(Path(path).parts[-2:])
