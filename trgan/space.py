"""Publishes the studio as a Hugging Face Space."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import huggingface_hub as hf

from trgan import hub
from trgan.errors import TrGANError
from trgan.hub import client, visibility
from trgan.model import TrGAN

PACKAGE = Path(__file__).parent
SOURCE_PATTERNS = ("**/*.py", "studio/static/*.*", "studio/examples/*.jpg", "studio/examples/*.md")

PYTHON_VERSION = "3.12.12"  # the only version on ZeroGPU that the dependencies support
GRADIO_VERSION = "6.34.0"
# Lower bounds only: a Space adds its own pins of torch and Gradio to the same pip call.
REQUIREMENTS = (
    "diffusers>=0.44",
    "filelock>=3.20",
    "gradio>=6.34,<7",
    "huggingface-hub>=1.33",
    "imagecodecs>=2026.3.6",
    "markdown-it-py>=3",
    "markupsafe>=2",
    "numpy>=2",
    "opencv-python-headless>=4.10",
    "pillow>=12",
    "pillow-heif>=1.9",  # phones upload HEIC
    "pydantic>=2.10",
    "rawpy>=0.28",
    "safetensors>=0.6",
    "tifffile>=2026.3.3",
    "torch>=2.8",
    "tqdm>=4.66",
)

APP_TEMPLATE = """\
from trgan.utils.startup import importing, initialize_zero_gpu

initialize_zero_gpu()

with importing():
    from trgan.studio import launch

launch({models!r})
"""

README_BODY = """\
# TrGAN

Show it a before and an after picture, and it applies that change to your photo or to a generated
scene: at any strength, added to other changes, layer by layer.

The code is under the MIT licence. The example pictures are credited in `trgan/studio/examples/`,
and each model's training data in its own card.
"""


def publish(
    repo_id: str,
    models: Sequence[str] = (),
    private: bool = True,
    token: str | None = None,
    *,
    zero_gpu: bool = False,
) -> str:
    """Upload the studio as a Space.

    Args:
        repo_id: The Space, as "org/name". It is created if missing.
        models: Models to offer beside the bundled ones. The Space downloads a Hub id when it
            starts, and a model directory is uploaded with it.
        private: False creates a public Space, and permits offering personal content in one. An
            existing Space keeps its visibility.
        token: The Hub token, or None for the stored one.
        zero_gpu: Whether a new Space runs on ZeroGPU.

    Returns:
        The Space's URL.

    Raises:
        TrGANError: If a model does not load, if the Hub rejects the upload, or if `private` is
            true, the Space is public and a model that is not yet public has personal content.
    """
    with TemporaryDirectory() as temporary:
        staging = Path(temporary)
        sources, personal_content = [], []
        for source in dict.fromkeys(models):
            model = TrGAN.from_pretrained(source, token=token)
            if source in hub.bundled():
                is_public = True
            elif hub.find_folder(source) is None:
                is_public = client.is_public(source, "model", token)
            else:
                is_public, source = False, _stage_model(staging, model)
            sources.append(source)
            if not is_public:
                content = model.list_personal_content()
                personal_content += [f"{description} in '{model.name}'" for description in content]
        _stage_package(staging / PACKAGE.name)
        _stage_app(staging, sources)
        hardware = hf.SpaceHardware.ZERO_A10G if zero_gpu else None
        repo = client.create(
            repo_id, "space", private, token, space_sdk="gradio", space_hardware=hardware
        )
        visibility.check_upload(repo.repo_id, "space", personal_content, private, token)
        client.upload_directory(staging, repo, ["trgan/*", "models/*"], "Publish the studio", token)
    return str(repo)


def _stage_model(staging: Path, model: TrGAN) -> str:
    """Save `model` under `staging`, and return its path within the Space."""
    relative_path = f"./models/{model.name}"
    if (staging / relative_path).exists():
        raise TrGANError(f"Two of the models are in directories named '{model.name}': rename one.")
    model.save_pretrained(staging / relative_path)
    return relative_path


def _stage_package(target: Path) -> None:
    pretrained = [f"pretrained/*/{name}" for name in TrGAN.files()]
    for pattern in (*SOURCE_PATTERNS, *pretrained):
        for path in PACKAGE.glob(pattern):
            relative_path = path.relative_to(PACKAGE)
            if not any(part.startswith(".") for part in relative_path.parts):  # hidden files
                (target / relative_path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target / relative_path)


def _stage_app(staging: Path, sources: list[str]) -> None:
    front_matter = hf.SpaceCardData(
        title="TrGAN",
        emoji="🌄",
        colorFrom="indigo",
        colorTo="yellow",
        sdk="gradio",
        sdk_version=GRADIO_VERSION,
        python_version=PYTHON_VERSION,
        app_file="app.py",
        short_description="Show a before and after, and apply that change to a photo",
        license="mit",
        models=list(filter(client.is_repo_id, sources)) or None,
    )
    files = {
        "README.md": f"---\n{front_matter.to_yaml()}\n---\n\n{README_BODY}",
        "app.py": APP_TEMPLATE.format(models=sources),
        "requirements.txt": "".join(f"{line}\n" for line in REQUIREMENTS),
    }
    for name, text in files.items():
        (staging / name).write_bytes(text.encode())
