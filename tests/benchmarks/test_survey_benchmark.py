"""The equal-time benchmark of the baselines."""

import json
from pathlib import Path

from survey_support import write_unpaired_dataset
from training_support import desk  # noqa: F401

from benchmarks import survey


def test_run_benchmark_returns_cached_row_after_time_budget(monkeypatch):
    for split in "train", "test":
        write_unpaired_dataset(Path("timelapse", split))
    overrides = "picture_size=32", "unit.size=32", "unit.width=4", "critic_width=4"
    monkeypatch.setitem(
        survey.METHODS, "unit", survey.BenchmarkSpec("timelapse", overrides=overrides)
    )
    row = survey.run_benchmark("unit", Path(), Path("runs"), minutes=0.01, tuning=False)
    record = json.loads(Path("runs/unit/survey.json").read_text())
    assert record["trained"].keys() == {"distance", "code gap"}
    assert record["untrained"].keys() == {"distance", "code gap"}
    monkeypatch.delattr(survey, "train")
    assert survey.run_benchmark("unit", Path(), Path("runs"), minutes=0.01, tuning=False) == row
