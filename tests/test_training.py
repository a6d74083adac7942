"""Runs in this process: learning, resuming, fine-tuning and faults."""

import errno
import math
import os
import pickle
import signal
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from hub_stand_in import TOKEN, serving
from safetensors.torch import load_file, save_file
from training_support import (
    EDITS,
    NETWORKS,
    REGIONS,
    RUN,
    SCENES,
    C,
    desk,  # noqa: F401
    log,
    picture,
    same,
    tensors,
    train,
    write_config,
)

from trgan import TrGAN, TrGANError, images
from trgan.networks import codes
from trgan.training import recipes
from trgan.training.cli import main
from trgan.training.config import loading as configs
from trgan.training.data import procedural
from trgan.training.engine import checkpoint, schedule
from trgan.training.engine.output import Output
from trgan.training.engine.processes import Processes
from trgan.training.engine.run import Interrupted
from trgan.training.engine.step import Step
from trgan.training.metrics import sheets
from trgan.training.recipes.trgan.regions import Regions
from trgan.training.teachers import labels

CHECKPOINT = Path("run/checkpoint.safetensors")
NIGHT = '[directions]\nnight = [["day.png", "photos/night.png"]]\n'


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def alter_losses(monkeypatch, alter):
    """`alter(call, loss)` gives the loss of each call of the regions recipe, counted from 1."""
    losses, calls = Regions.losses, []

    def altered(recipe, batch):
        calls.append(len(batch["photos"]))
        loss = losses(recipe, batch)["segmenter"]["regions"]
        return {"segmenter": {"regions": alter(len(calls), loss)}}

    monkeypatch.setattr(Regions, "losses", altered)
    return calls


def reach(model, weather):
    """How an unseen pair changes the top and the bottom of scenes: light, red and yellow."""
    pair = [procedural.draw(9999, state) for state in (procedural.Weather(), weather)]
    change = model.direction(*map(images.to_image, pair), grade=False)
    plain, changed = (
        torch.stack([images.to_tensor(model.generate(seed, direction)) for seed in range(16)])
        for direction in (None, change)
    )
    moved = codes.to_opponent((changed - plain).mean((0, 3)).T + 0.5)
    return moved[:6].mean(0), moved[-6:].mean(0)


def test_tiny_learns_where_a_change_belongs(model, monkeypatch, capsys):
    tiny = configs.load("tiny")
    shorter = [
        stage.model_copy(update={"images": stage.images // part})
        for stage, part in zip(tiny.stages, (4, 8, 2), strict=True)
    ]
    monkeypatch.setattr(configs, "load", lambda *_: tiny.model_copy(update={"stages": shorter}))
    assert main([]) == 0
    assert "--data PHOTOS" in capsys.readouterr().out
    trained = TrGAN.from_pretrained("runs/tiny")
    assert list(trained.directions) == list(tiny.directions)

    # An untrained model can shade a scene from top to bottom, but it reddens all of it alike.
    for candidate, has_learnt in (trained, True), (model, False):
        (_, sky, _), (_, ground, _) = reach(candidate, procedural.Weather(season=1))
        assert ground > 1 and bool(abs(sky) < ground / 4) == has_learnt, (sky, ground)
    (sky, _, _), (ground, _, _) = reach(trained, procedural.Weather(clouds=1))
    assert sky > 0.4 and abs(ground) < sky / 4


def test_stopping_anywhere_changes_nothing(capsys):
    write_config(C, REGIONS, EDITS, SCENES, more=NIGHT)
    train(*RUN[:-1], "whole")
    assert "too little to hold any out" in capsys.readouterr().out
    for steps in 3, 6, 10:  # inside a stage, at its end, and with a critic
        train(*RUN, "--steps", steps)
    run = train(*RUN)
    assert same(tensors("whole"), tensors("run"))
    assert any("critic.optimizer" in name for name in tensors("run"))
    assert [line["step"] for line in log("run")] == [3, 6, 8, 10, 12]
    assert all(line["images a second"] > 0 and line["seconds"] > 0 for line in log("run"))
    assert len(list(Path("run/samples").iterdir())) == 5

    model = TrGAN.from_pretrained("run")
    assert same(model.state_dict(), run.state.average.state_dict())
    assert not same(model.state_dict(), run.state.model.state_dict())
    night = model.direction("photos/day.png", "photos/night.png", grade=False)
    assert torch.allclose(model.directions["night"].codes, night.codes, atol=0.05)
    assert {"regions missed", "edit error", "carry"} <= model.card.scores.keys()
    assert "training data" in model.card.scores_note and model.sheet is not None

    before = CHECKPOINT.read_bytes()
    train(*RUN)
    assert "already finished" in capsys.readouterr().out and CHECKPOINT.read_bytes() == before


def test_more_steps_go_on_at_the_floor_rate(monkeypatch):
    write_config(C, REGIONS | {"images": 8})
    factors = []
    monkeypatch.setattr(schedule, "WARMUP", 1)
    monkeypatch.setattr(Step, "schedule", lambda self, each, _: factors.extend(each.values()))
    train(*RUN)
    assert train(*RUN, "--steps", 4).progress.steps == [4]
    assert factors == [1, 1, schedule.FLOOR, schedule.FLOOR]


def test_a_stage_begins_from_the_average_of_the_last(monkeypatch):
    monkeypatch.setattr(schedule, "ema_decay", lambda *_: 0.5)
    write_config(C, REGIONS, EDITS)
    first = train(*RUN[:-1], "first", "--steps", 6).state
    last, average = (x.learner.segmenter.state_dict() for x in (first.model, first.average))
    assert not same(last, average)
    assert same(train(*RUN).state.model.learner.segmenter.state_dict(), average)


def test_minutes_stop_the_run(capsys):
    assert train(*RUN, "--minutes", 1e-6).progress.step == 1
    assert "The same command goes on" in capsys.readouterr().out


def test_best_is_the_lowest_first_score_of_the_latest_stage(monkeypatch):
    each_step = REGIONS | {"images": 12, "eval_every": 4}
    write_config(C, each_step, each_step)
    marks, weights = iter([0.1, 0.2, 0.3, math.nan, 0.5, 0.6]), []

    def score(recipe, model):
        weights.append({name: tensor.clone() for name, tensor in model.state_dict().items()})
        return {"first": next(marks), "domain_b": -len(weights)}

    monkeypatch.setattr(Regions, "score", score)
    train(*RUN, "--steps", 5)
    for path in Path("run/best").iterdir():  # the checkpoint alone can bring it back
        path.unlink()
    train(*RUN)
    best = TrGAN.from_pretrained("run/best")
    assert same(best.state_dict(), weights[4]) and best.card.scores["first"] == 0.5
    assert [line["first"] for line in log("run")] == [0.1, 0.2, 0.3, None, 0.5, 0.6]


def test_what_may_change_is_named_and_the_rest_is_refused(capsys):
    short = REGIONS | {"images": 4}
    write_config(C, short, REGIONS)
    train(*RUN, "--steps", 2)
    before = contents("run")
    wider = NETWORKS.replace("latent = 16", "latent = 24")
    for stages, networks, message in [
        ([short, REGIONS], wider, "generator_latent was 16 and is now 24"),
        ([REGIONS, REGIONS], NETWORKS, "stage 1 is finished, and images was 4"),
        ([short, REGIONS | {"batch_size": 8}], NETWORKS, "stage 2 has begun, and batch_size was 4"),
        ([short, EDITS], NETWORKS, "recipe was 'regions' and is now 'edits'"),
        ([short], NETWORKS, "reached stage 2"),
    ]:
        write_config(C, *stages, networks=networks)
        with pytest.raises(TrGANError, match=message):
            train(*RUN)
        assert contents("run") == before

    write_config(C, short, REGIONS | {"images": 8, "lr": 0.02}, short)
    picture(Path("photos/day.png"), place=7)
    capsys.readouterr()
    assert train(*RUN).progress.steps == [1, 2, 1]
    said = capsys.readouterr().out
    assert "lr was 0.01 and is now 0.02" in said and "The data has changed" in said


def test_a_folder_that_is_not_a_run_is_left_alone(model):
    model.save_pretrained("model")
    for folder in "photos", "model":
        before = contents(folder)
        with pytest.raises(TrGANError, match="no checkpoint"):
            train(*RUN[:-1], folder)
        assert contents(folder) == before
    with pytest.raises(TrGANError, match="Cannot train in c.toml"):  # noqa: RUF043
        train(*RUN[:-1], C)


def test_two_runs_cannot_share_a_folder():
    other = Output(Path("run"))
    other.claim()
    with pytest.raises(TrGANError, match="Another run"):
        train(*RUN)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_a_bad_checkpoint_is_refused_and_runs_nothing():
    train(*RUN, "--steps", 1)
    whole, state = CHECKPOINT.read_bytes(), load_file(CHECKPOINT)
    progress = checkpoint.read_progress(CHECKPOINT)
    header = {"format": checkpoint.FORMAT, "format_version": "4"}
    for spoil, message in [
        (lambda: save_file(state, "other", header), "version '4'"),
        (lambda: save_file(state, "other"), "not a checkpoint"),
        (lambda: checkpoint.save(Path("other"), progress, {}), "does not hold the tensor"),
        (lambda: Path("other").write_bytes(whole[:-10]), "damaged"),
        (lambda: Path("other").write_bytes(pickle.dumps(Trap())), "damaged"),
    ]:
        spoil()
        Path("other").replace(CHECKPOINT)
        before = CHECKPOINT.read_bytes()
        with pytest.raises(TrGANError, match=message):
            train(*RUN)
        assert CHECKPOINT.read_bytes() == before
    assert not Path("sprung").exists()


def test_a_full_disk_leaves_the_last_checkpoint(monkeypatch):
    train(*RUN, "--steps", 3)
    before = contents("run")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(TrGANError, match="No space left"):
        patch.setattr(os, "fsync", full)
        train(*RUN)
    assert contents("run") == before
    assert train(*RUN).finished


def test_a_batch_that_is_not_finite_leaves_no_trace(monkeypatch):
    losses, step, states = Regions.losses, Step.__call__, []

    def poisoned_once(recipe, batch):
        poison = torch.nan if len(states) == 2 else 0  # it also reaches BatchNorm's averages
        return losses(recipe, batch | {"photos": batch["photos"] + poison})

    def noting(self, batch):
        state = self.state() | dict(enumerate(mean for mean, _ in self.averaged))
        states.append({name: tensor.clone() for name, tensor in state.items()})
        return step(self, batch)

    monkeypatch.setattr(Regions, "losses", poisoned_once)
    monkeypatch.setattr(Step, "__call__", noting)
    train(*RUN, "--steps", 3)
    assert [same(*both) for both in pairwise(states)] == [False, True, False]
    assert log("run")[0]["skipped"] == 1


def test_a_loss_that_stays_infinite_stops_the_run(monkeypatch):
    alter_losses(monkeypatch, lambda call, loss: loss * (math.inf if call > 2 else 1))
    with pytest.raises(TrGANError, match="'regions' was not finite"):
        train(*RUN, "--save-minutes", 1e-9)
    progress = checkpoint.read_progress(CHECKPOINT)
    assert progress.step == 2 and TrGAN.from_pretrained("run")
    with pytest.raises(TrGANError, match="'weight' is not finite"):
        checkpoint.save(CHECKPOINT, progress, {"weight": torch.tensor(math.nan)})


def test_a_signal_while_scoring_loses_neither_the_step_nor_the_score(monkeypatch):
    write_config(C, REGIONS, REGIONS)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Regions, "score", lambda *_: exit())  # the launcher's patience has run out
        train(*RUN)
    alter_losses(monkeypatch, lambda call, loss: call == 2 and signal.raise_signal(2) or loss)  # noqa: RUF021
    with pytest.raises(Interrupted):
        train(*RUN)
    assert checkpoint.read_progress(CHECKPOINT).steps == [6, 2]
    assert [line["step"] for line in log("run")] == [6]


def test_accumulation_averages_the_parts(monkeypatch):
    calls = []

    def losses(recipe, batch):
        calls.append(len(batch["photos"]))
        return {"segmenter": {"bias": len(calls) * recipe.segmenter.logits.bias.sum()}}

    monkeypatch.setattr(Regions, "losses", losses)
    model = train(*RUN, "--steps", 1, "--accumulate", 2).state.model
    assert calls == [2, 2] and model.learner.segmenter.logits.bias.grad.tolist() == [1.5] * 4


def test_every_recipe_trains_in_bf16(monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    once = {"images": 2, "batch_size": 2}
    networks = NETWORKS.replace("[32, 32, 16, 16]", "[8, 8, 8, 8, 8, 8]")
    scenes, details = SCENES | {"size": 64}, SCENES | {"recipe": "details", "size": 128}
    write_config(C, *(s | once for s in (REGIONS, EDITS, scenes, details)), networks=networks)
    kinds, convolve = set(), torch.nn.Conv2d.forward

    def noting(layer, maps):
        result = convolve(layer, maps)
        if layer.weight.requires_grad and torch.is_grad_enabled():
            kinds.add(result.dtype)
        return result

    monkeypatch.setattr(torch.nn.Conv2d, "forward", noting)
    for recipe in recipes.available().values():  # scoring is in fp32, and slow
        monkeypatch.setattr(recipe, "score", lambda *_: {"score": 0.0})
    monkeypatch.setattr(sheets, "scenes", lambda model, **_: model.generate(0))
    assert train(*RUN).finished and kinds == {torch.bfloat16}
    assert not any(line["skipped"] for line in log("run"))
    assert {tensor.dtype for tensor in tensors("run").values()} <= {torch.float32, torch.int64}


def test_fp16_lowers_its_loss_scale_until_gradients_fit(monkeypatch):
    begin = Processes.__init__

    def with_a_scaler(processes, *options):  # which Accelerate gives only to a GPU
        begin(processes, *options)
        processes.scaler = torch.amp.GradScaler("cpu", init_scale=4096)

    monkeypatch.setattr(Processes, "__init__", with_a_scaler)
    alter_losses(monkeypatch, lambda _, loss: (loss / 64).half().float() * 64)
    train(*RUN, "--steps", 2)
    assert tensors("run")["loss_scale"] == 512  # 64 × 1024 is past the largest fp16
    train(*RUN, "--steps", 3)
    assert [line["skipped"] for line in log("run")] == [3, 0]


def test_fine_tuning_keeps_what_it_can(model, capsys):
    model.directions["dusk"] = model.direction("photos/day.png", "photos/night.png")
    model.save_pretrained("base")
    stages = REGIONS | {"images": 4}, EDITS, SCENES | {"images": 4}
    write_config(C, *stages, networks="", more=NIGHT.replace("day", "dawn"))

    def tuned(stage):
        train(*RUN[:-1], stage, "--init", "base", "--stages", stage)
        return TrGAN.from_pretrained(stage)

    scenes = tuned("scenes")
    assert capsys.readouterr().out.count("Passing over 1 pair") == 1
    assert scenes.fingerprint == model.fingerprint and scenes.directions == model.directions
    assert not same(scenes.generator.state_dict(), model.generator.state_dict())

    edits = tuned("2")
    assert edits.fingerprint == model.fingerprint
    assert not same(edits.learner.state_dict(), model.learner.state_dict())
    assert torch.equal(edits.directions["dusk"].codes, model.directions["dusk"].codes)
    assert tuned("regions").directions == {}


def test_the_model_is_pushed_and_the_scores_are_reported(tmp_path, monkeypatch):
    pytest.importorskip("tensorboardX")
    with serving(tmp_path) as hub:
        with pytest.raises(TrGANError, match="hf auth login"):
            train(*RUN, "--push-to-hub", "org/mine")
        assert not CHECKPOINT.exists()
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        run = train(*RUN, "--push-to-hub", "org/mine", "--report-to", "tensorboard")
        assert same(TrGAN.from_pretrained("org/mine").state_dict(), run.state.average.state_dict())
        assert hub.repos["org/mine"].private and CHECKPOINT.name not in hub.repos["org/mine"].files
    (events,) = Path("run/trgan").glob("events*")
    assert b"regions_missed" in events.read_bytes().replace(b" ", b"_")


def test_church_is_pushed_and_opens_by_its_name(tmp_path, monkeypatch):
    """Its teacher is replaced by the colours of the patches, so that nothing is downloaded."""
    monkeypatch.setattr(labels, "by_teacher", lambda name: labels.by_colour)
    monkeypatch.setattr(sheets, "scenes", partial(sheets.scenes, across=1, down=1))
    monkeypatch.setattr(Regions, "score", lambda recipe, model: {"regions missed": 0.5})
    with serving(tmp_path):
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        church = "--config", "church", "--data", "photos", "--steps", 1
        train(*church, "--push-to-hub", "org/trgan-church")
        model = TrGAN.from_pretrained("org/trgan-church")
    assert model.generate(0).size == (256, 256) and "churches" in model.card.summary


def test_fine_tuning_on_one_camera_leaves_room_for_the_changes_that_it_lacks():
    for place in range(3):
        picture(Path(f"camera/{place}.png"), place)
    write_config(C, EDITS, networks="")
    tuned = train(*RUN, "--init", "landscape", "--sequences", "camera").state.average.rerenderer
    base = TrGAN.from_pretrained("landscape").rerenderer
    assert (tuned.low <= base.low).all() and (tuned.high >= base.high).all()
    assert tuned.low.min() > -20 and tuned.high.max() < 20


def test_a_finished_run_is_not_relabelled_by_another_command():
    train(*RUN)
    before = contents("run")
    with pytest.raises(TrGANError, match="its --init was not given"):
        train(*RUN, "--init", "run/best")
    picture(Path("photos/more.png"), place=7)
    for limit in (), ("--steps", 6):
        with pytest.raises(TrGANError, match=r"no steps left.*another --output"):
            train(*RUN, *limit)
    assert contents("run") == before
    assert train(*RUN, "--steps", 7).progress.step == 7


def test_a_small_part_of_a_batch_keeps_every_loss_and_a_waiting_student_stays_as_it_is():
    write_config(C, SCENES | {"images": 8, "carry_weight": 1.0, "critic_warmup": 4})
    command = *RUN, "--sequences", "photos", "--accumulate", 2, "--steps"
    waited, learnt = (
        train(*command, steps).state.model.generator.blocks[0].draw for steps in (1, 2)
    )
    assert not waited.weight.any() and learnt.weight.any()
    assert all("follow" in line for line in log("run"))
