"""End-to-end training, resumption and inference for each method of `survey_support.METHODS`."""

import pytest
import torch
from PIL import Image
from survey_support import METHODS, write_two_step_config, write_unpaired_dataset
from training_support import desk, offline_teacher, same, tensors, train  # noqa: F401

from trgan import baselines, images
from trgan.cli import main

pytestmark = pytest.mark.usefixtures("offline_teacher")


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_recipe_resumes_exactly_and_saves_loadable_model(name):
    write_unpaired_dataset()
    flags = write_two_step_config(name)
    train(*flags, "--output", "resumed", "--steps", 1)
    first_state = {key: tensor.clone() for key, tensor in tensors("resumed").items()}
    run = train(*flags, "--output", "resumed")
    train(*flags, "--output", "uninterrupted")
    final_state = tensors("uninterrupted")
    assert run.finished
    assert same(tensors("resumed"), final_state)
    weight_keys = [
        key for key in final_state if ".network." in key and not key.startswith("average.")
    ]
    unchanged_keys = [key for key in weight_keys if torch.equal(first_state[key], final_state[key])]
    assert weight_keys
    # A bias that is followed by a normalization layer can have a zero gradient.
    assert all(key.endswith(".bias") for key in unchanged_keys)

    style, loaded = METHODS[name].style, baselines.Baseline.from_pretrained("resumed")
    Image.open("photos/day.png").resize((77, 51)).save("photo.png")
    command = ["baseline", "resumed", "photo.png", "-o", "out.png", "--device", "cpu"]
    assert main(command + ["--style", style] * bool(style)) == 0
    expected = run.state.average.eval().transform("photo.png", style)
    for actual in images.load("out.png"), loaded.transform("photo.png", style):
        assert actual.size == (77, 51)
        assert (images.to_tensor(actual) - images.to_tensor(expected)).abs().max() < 0.01
    for size in (1, 1), (3, 400):
        assert loaded.transform(Image.new("RGB", size, "teal"), style).size == size
