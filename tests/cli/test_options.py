"""Every option takes effect or is rejected. The options come from `--help`, so each needs a test value."""

import itertools
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import run
from safetensors.numpy import load_file
from support.tables import (
    FAST_OPTIONS,
    NODE_COUNT,
    TABLE_OPTIONS,
    expect_error,
    read_json,
    write_arrays,
    write_tables,
)

COMMANDS = ["train", "predict", "partition", "generate", "info", "doctor"]

# For each option, a value other than its default. None denotes a flag without a value.
INPUT_TEST_VALUES = {
    "--edges": "other/edges.csv",
    "--nodes": "other/nodes.csv",
    "--features": "matrix.npy",
    "--id-column": "f1",
    "--label-column": "f2",
    "--no-label": "a",
    "--feature-columns": "f1",
    "--split-column": "f1",
    "--src-column": "dst",
    "--dst-column": "src",
    "--weight-column": "weight",
    "--directed": None,
    "--edges-header": "no",
    "--nodes-header": "no",
    "--feature-rows": "id",
    "--fill-missing": None,
    "--split": 1,
    "--split-seed": 1,
    "--exclude-columns": "f1",
    "--column-types": "f1=ignore",
    "--delimiter": ";",
    "--skip-rows": 1,
    "--src-type": "user",
    "--dst-type": "item",
    "--edge-type-column": "kind",
    "--edge-label-column": "rating",
    "--edge-feature-columns": "amount",
    "--time-column": "time",
    "--date-format": "%d/%m/%Y",
    "--valid-from": "2024-01-01",
    "--test-from": "2024-02-01",
}
TRAIN_TEST_VALUES = {
    "--task": "link",
    "--class-weights": "balanced",
    "--label-transform": "log",
    "--scorer": "mlp",
    "--negatives": 2,
    "--edge-type": "follows",
    "--loss": "bpr",
    "--negative-sampling": "batch",
    "--temperature": 0.5,
    "--metric": "mrr",
    "--metric-cutoff": 5,
    "--node-vectors": 4,
    "--embedding-types": "all",
    "--model": "gcn",
    "--heads": 2,
    "--attn-drop": 0.5,
    "--bases": 1,
    "--aggregator": "pool",
    "--fanout": "2,2",
    "--hidden": 4,
    "--dropout": 0.1,
    "--feat-drop": 0.1,
    "--norm": "l2",
    "--residual": None,
    "--sampler": "labor",
    "--edge-weights": "messages",
    "--normalize-features": "rows",
    "--float16": None,
    "--batch-size": 32,
    "--lr": 0.1,
    "--vector-lr": 0.1,
    "--lr-schedule": "linear",
    "--warmup-steps": 2,
    "--clip-norm": 0.001,
    "--weight-decay": 0.5,
    "--ema-decay": 0.9,
    "--seed": 1,
    "--epochs": 1,
    "--max-steps": 1,
    "--eval-every": 0,
    "--gpu-mib": 1,
    "--precision": "bf16",
    "--collectives": "mpi",
    "--device": "cuda",
}
PREDICT_TEST_VALUES = {
    "--only": "listed.txt",
    "--node-type": "user",
    "--at": "2024-01-01",
    "--candidates": "listed.txt",
    "--embeddings": None,
    "--pairs": "edges.csv",
    "--top": 2,
    "--all-edges": None,
}
PREDICT_TEST_VALUES |= {"--data": "other", "--gpu-mib": 1, "--collectives": "mpi", "--device": "cuda"}
# These must not change a model or a prediction; other tests cover their effects.
RESULT_NEUTRAL_OPTIONS = {
    "--help",
    "--out",
    "--overwrite",
    "--resume",
    "--config",
    "--quiet",
    "--dry-run",
    "--restarts",
}
RESULT_NEUTRAL_OPTIONS |= {"--ranks", "--hosts", "--hostfile", "--threads", "--timeout", "--undirected"}
RESULT_NEUTRAL_OPTIONS |= {"--checkpoint-every", "--cache-mib", "--prefetch"}
SEPARATELY_TESTED_OPTIONS = {"--patience"}


def list_options(command):
    """Returns the value type that `--help` shows for each option of `command`."""
    lines = run(command, "--help").stdout.split("Examples:")[0]
    return dict(re.findall(r"^ {2,10}(?:-h, +)?(--[a-z0-9-]+)(?: (\S+))?", lines, re.MULTILINE))


def make_arguments(options):
    return [argument for name, value in options.items() for argument in (name, value) if argument is not None]


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("options")
    write_arrays(directory / "arrays", **write_tables(directory))
    write_tables(directory / "other", seed=1)
    np.save(directory / "matrix.npy", np.random.default_rng(0).normal(size=(NODE_COUNT, 2)))
    (directory / "listed.txt").write_text("n3\n")
    run("partition", *TABLE_OPTIONS, "store", "--parts", 1, cwd=directory)
    run("train", *TABLE_OPTIONS, "--out", "model", *FAST_OPTIONS, cwd=directory)
    return directory


@pytest.fixture
def directory(input_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(input_directory, tmp_path / "copy"))
    return Path.cwd()


def run_in_parallel(function, items):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(function, items))


def check_option_effects(command, base_options, test_values, read_result):
    """Each of `test_values` must change the result or be rejected. `{}` in `command` is the output name."""

    def compute_result(name):
        options = base_options | ({name: test_values[name]} if name else {})
        result = run(
            *[str(argument).format(f"out{name}") for argument in command],
            "--threads",
            1,
            *make_arguments(options),
            ok=None,
        )
        assert result.returncode in (0, 1), result.stderr
        return read_result(Path(f"out{name}")) if result.returncode == 0 else None

    baseline, *results = run_in_parallel(compute_result, ["", *test_values])
    assert baseline is not None
    assert [name for name, result in zip(test_values, results, strict=True) if result == baseline] == []


def test_every_option_has_test_value():
    covered_options = set(INPUT_TEST_VALUES) | RESULT_NEUTRAL_OPTIONS | SEPARATELY_TESTED_OPTIONS
    assert set(list_options("train")) - covered_options == set(TRAIN_TEST_VALUES)
    assert set(list_options("predict")) - covered_options == set(PREDICT_TEST_VALUES)


@pytest.mark.parametrize("layout", ["tables", "arrays", "store"])
def test_every_input_option_takes_effect_or_is_rejected(directory, layout):
    def read_store(store):
        manifest = read_json(store / "manifest.json")
        return manifest["fingerprint"], manifest["encoding"]

    data_arguments = [] if layout == "tables" else [layout]
    base_options = {"--edges": "edges.csv", "--nodes": "nodes.csv"} if layout == "tables" else {}
    check_option_effects(
        ["partition", *data_arguments, "{}", "--parts", 1], base_options, INPUT_TEST_VALUES, read_store
    )


@pytest.mark.parametrize("fanout", ["3,3", "all"])
def test_every_training_option_takes_effect_or_is_rejected(directory, fanout):
    def read_model(run_directory):
        weights = {
            name: tensor.tobytes()
            for name, tensor in load_file(run_directory / "checkpoint.safetensors").items()
        }
        return weights, read_json(run_directory / "summary.json").get("test")

    check_option_effects(
        ["train", *TABLE_OPTIONS, "--out", "{}"],
        {"--fanout": fanout, "--epochs": 2},
        TRAIN_TEST_VALUES,
        read_model,
    )


@pytest.mark.parametrize(
    ("base_options", "names"),
    [
        ({"--model": "gat"}, ["--heads", "--attn-drop"]),
        ({"--task": "link", "--scorer": "cosine"}, ["--loss", "--negative-sampling", "--temperature"]),
    ],
)
def test_options_of_a_model_or_task_change_its_weights(
    directory: Path, base_options: dict[str, object], names: list[str]
) -> None:
    def train_weights(name: str) -> dict[str, bytes]:
        arguments = make_arguments(base_options | ({name: TRAIN_TEST_VALUES[name]} if name else {}))
        run("train", *TABLE_OPTIONS, "--out", f"out{name}", *FAST_OPTIONS, "--threads", 1, *arguments)
        return {
            key: tensor.tobytes() for key, tensor in load_file(f"out{name}/checkpoint.safetensors").items()
        }

    baseline, *results = run_in_parallel(train_weights, ["", *names])
    assert baseline not in results


def test_every_prediction_option_takes_effect_or_is_rejected(directory):
    check_option_effects(
        ["predict", "model", "--out", "{}.csv"],
        {},
        INPUT_TEST_VALUES | PREDICT_TEST_VALUES,
        lambda output_path: output_path.with_suffix(".csv").read_text(),
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_every_numeric_option_is_parsed_strictly(directory, command):
    numeric_options = [
        name
        for name, value_type in list_options(command).items()
        if re.match(r"U?INT|FLOAT|N$|K$|SECONDS", value_type)
    ]
    assert numeric_options
    required_arguments = {"predict": ["model", "--out", "p.csv"], "generate": ["new"]}.get(command, [])
    cases = list(zip(numeric_options, itertools.cycle(["1,0", "nan", "0x1", "1_0", "", " 1"])))
    messages = run_in_parallel(lambda case: run(command, *required_arguments, *case, ok=False).stderr, cases)
    assert [case for case, message in zip(cases, messages, strict=True) if case[0] not in message] == []


@pytest.mark.parametrize(
    "config", [{"split-seed": -1}, {"split": 0.5}, {"ranks": -2}, {"seed": 1.5}, {"threads": "2"}]
)
def test_numeric_config_value_is_parsed_strictly(directory, config):
    Path("c.json").write_text(json.dumps(config))
    [name] = config
    assert name in expect_error(directory, "train", *TABLE_OPTIONS, "--config", "c.json", "--out", "run")


def test_conflicting_options_are_rejected(directory):
    Path("c.json").write_text('{"hidden": 4, "hidden": 8}')
    for options, name in [
        (["--config", "c.json"], "hidden"),
        (["--directed", "--undirected"], "--directed"),
        (["--node-vectors", 8, "--feature-columns", "f1"], "--feature-columns"),
    ]:
        assert name in expect_error(directory, "train", *TABLE_OPTIONS, "--out", "run", *options)


def test_integer_with_leading_zero_is_parsed_as_decimal(directory):
    run("train", *TABLE_OPTIONS, "--out", "run", "--hidden", "010", "--max-steps", 1)
    assert read_json(directory / "run/config.json")["hidden"] == 10


def test_data_argument_overrides_config_input_files(directory):
    run("train", "other", "--config", "model/config.json", "--out", "run")
    run("train", "other", "--out", "expected", *FAST_OPTIONS)
    assert Path("run/model.safetensors").read_bytes() == Path("expected/model.safetensors").read_bytes()
    assert "not those" in expect_error(
        directory, "train", "other", "--out", "model", "--resume", "--epochs", 3
    )


def test_early_stopping_with_epoch_limit_requires_explicit_patience(directory):
    run("train", *TABLE_OPTIONS, "--out", "given", "--hidden", 8, "--lr", 0, "--epochs", 130, "--patience", 1)
    run("train", *TABLE_OPTIONS, "--out", "default", "--hidden", 8, "--lr", 0, "--epochs", 130)
    assert [read_json(directory / name / "summary.json")["epochs"] for name in ("given", "default")] == [
        21,
        130,
    ]


def test_resume_restores_rank_count_and_reports_fallbacks(directory):
    def resume_run(epoch_count, **overrides):
        config = directory / "run/config.json"
        config.write_text(json.dumps(read_json(config) | overrides))
        stderr = run("train", "--out", "run", "--resume", "--epochs", epoch_count).stderr
        return read_json(config)["ranks"], stderr

    run("train", *TABLE_OPTIONS, "--out", "run", *FAST_OPTIONS, "--ranks", 3)
    rank_count, stderr = resume_run(3, device="cuda")
    assert rank_count == 3 and stderr.count("resuming on the CPU") == 1
    rank_count, stderr = resume_run(4, **{"host-count": 3})
    assert rank_count == 1 and "the run had 3 ranks on 3 hosts" in stderr
