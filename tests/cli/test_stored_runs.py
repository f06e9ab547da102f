"""Backward compatibility: models and checkpoints of each format version load and give the same results."""

import json
import shutil

import numpy as np
import pytest
from conftest import ROOT, run

STORE = ROOT / "tests/fixtures/store-v1"
LOSS_IN_EPOCH_6 = {"run-v1": 0.70317, "vectors-v1": 0.71733}


@pytest.fixture(params=LOSS_IN_EPOCH_6)
def v1_run(request, tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures" / request.param, tmp_path / request.param)


def test_version_1_model_reproduces_logits(v1_run):
    run("predict", v1_run, "--data", STORE, "--out", v1_run / "now.npy")
    np.testing.assert_allclose(np.load(v1_run / "now.npy"), np.load(v1_run / "logits.npy"), atol=1e-5)


def test_version_1_checkpoint_resumes_to_expected_loss(v1_run):
    run("train", STORE, "--out", v1_run, "--resume", "--epochs", 6)
    epochs = [json.loads(line) for line in (v1_run / "metrics.jsonl").read_text().splitlines()]
    assert [epoch["epoch"] for epoch in epochs] == [1, 2, 3, 4, 5, 6]
    assert epochs[-1]["train"]["loss"] == pytest.approx(LOSS_IN_EPOCH_6[v1_run.name], abs=1e-4)
