"""The Gradio app.

The server is stateless apart from bounded caches: the browser holds the edit settings and sends
them with each request, as an `EditRequest`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from trgan import TrGAN, TrGANError, hub
from trgan.studio import page, storage
from trgan.studio.cache import CachedModel

__all__ = ["launch", "serve"]

THEME = gr.themes.Default(
    primary_hue="orange",
    neutral_hue="stone",
    radius_size="lg",
    # Weight 700, because Gradio's bundled weight-600 fonts lack most glyphs.
    font=[gr.themes.LocalFont("IBM Plex Sans", (400, 700)), "system-ui", "sans-serif"],
).set(body_text_color_subdued="*neutral_600", body_text_color_subdued_dark="*neutral_400")


def launch(models: Sequence[str] = (), host: str | None = None, port: int | None = None) -> None:
    """Load `models` and the bundled models, and serve them until interrupted.

    Args:
        models: Model directories or Hub repository IDs. The first is the default model.
        host: The address to bind. Defaults to `GRADIO_SERVER_NAME`, or else loopback.
        port: The port to bind. Defaults to `GRADIO_SERVER_PORT`, or else the first free from 7860.

    Raises:
        TrGANError: If a model cannot be loaded, or `host` and `port` cannot be bound.
    """
    models_by_name = {}
    for source in dict.fromkeys(models):
        model = TrGAN.from_pretrained(source)
        # Clients see `name`, so it must not expose an absolute server path.
        name = f"./{model.name}" if Path(source).is_absolute() else source
        while name in models_by_name:
            name += "+"
        models_by_name[name] = model
    for name in hub.bundled():  # by path, so that the working directory cannot shadow them
        models_by_name[name] = TrGAN.from_pretrained(hub.PRETRAINED / name)
    try:
        serve(models_by_name, server_name=host, server_port=port)
    except OSError as error:
        if error.errno is not None:  # Gradio reports a failed bind without an errno
            raise
        raise TrGANError(
            "The studio cannot listen: the port is in use, or the host is not an address of this "
            "machine. Pass another --port or --host."
        ) from error


def serve(models: dict[str, TrGAN], **options: Any) -> gr.Blocks:
    """Serve models that are already loaded.

    Args:
        models: The models by display name. The first is the default model.
        **options: Keyword arguments for `gradio.Blocks.launch`.

    Returns:
        The app, when the server stops, or immediately with `prevent_thread_lock=True`.
    """
    storage.create_process_directory()
    app = page.build_app({name: CachedModel(name, model) for name, model in models.items()})
    app_kwargs = options.pop("app_kwargs", None) or {}
    routes = [page.STATIC_ROUTE, *app_kwargs.get("routes", [])]
    app.launch(
        theme=THEME,
        css_paths=page.STATIC_DIRECTORY / "studio.css",
        app_kwargs=app_kwargs | {"routes": routes},
        footer_links=["api", "settings"],
        max_file_size=storage.MAX_UPLOAD_BYTES,
        state_session_capacity=32,  # bounds Gradio's per-session state, which is never read
        enable_monitoring=False,
        run_history=False,
        ssr_mode=False,
        **options,
    )
    return app
