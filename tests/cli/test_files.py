"""No command deletes user files, replaces a file without --overwrite, or mixes the files of two runs."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import BIN, run
from support.jobs import Job
from support.tables import FAST_OPTIONS, TABLE_OPTIONS, expect_error, read_json, write_tables

EMBEDDING_OPTIONS = ["--node-vectors", 8]


@pytest.fixture
def directory(tmp_path, monkeypatch):
    write_tables(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_train(*options, output_path="run", **kwargs):
    return run("train", *TABLE_OPTIONS, "--out", output_path, *FAST_OPTIONS, *options, **kwargs)


@pytest.mark.parametrize("mode", ["--resume", "--overwrite"])
@pytest.mark.parametrize("name", ["store/notes.txt", "store/raw/nodes.csv"])
def test_store_containing_user_file_is_not_replaced(directory, mode, name):
    run_train()
    (directory / "run" / name).parent.mkdir(exist_ok=True)
    (directory / "run" / name).write_text("mine")
    assert name.split("/")[1] in expect_error(
        directory, "train", *TABLE_OPTIONS, "--out", "run", *FAST_OPTIONS, mode
    )


@pytest.mark.parametrize("mode", ["--resume", "--overwrite"])
def test_user_files_in_run_directory_are_preserved(directory, mode):
    run_train()
    names = [
        "vectors.npy",
        "checkpoint-vectors-5.npy.bak",
        "store.next",
        "model.safetensors.partial",
        "p.csv",
    ]
    for name in names:
        (directory / "run" / name).write_text("mine")
    run_train(mode)
    assert all((directory / "run" / name).read_text() == "mine" for name in names)
    command = ("train", *TABLE_OPTIONS, "--out", "run", *FAST_OPTIONS, *EMBEDDING_OPTIONS, "--overwrite")
    assert "vectors.npy" in expect_error(directory, *command)


def test_train_never_overwrites_its_input(directory):
    run_train(*EMBEDDING_OPTIONS)
    overwrite_options = ("--out", "run", "--overwrite", *FAST_OPTIONS)
    message = expect_error(
        directory, "train", *TABLE_OPTIONS, "--features", "run/vectors.npy", *overwrite_options
    )
    assert "would replace the input" in message
    shutil.rmtree("run/store")
    write_tables(directory / "run/store")
    assert "would replace the input" in expect_error(directory, "train", "run/store", *overwrite_options)


def test_symlinked_store_is_not_replaced(directory):
    run_train()
    Path("run/store").rename("shared")
    Path("run/store").symlink_to("../shared")
    assert "symbolic link" in expect_error(
        directory, "train", *TABLE_OPTIONS, "--out", "run", "--overwrite", *FAST_OPTIONS
    )


def test_in_place_float16_conversion_is_rejected(directory):
    run("partition", *TABLE_OPTIONS, "store", "--parts", 1)
    message = expect_error(directory, "partition", "store", "store", "--parts", 2, "--overwrite", "--float16")
    assert "would replace the input" in message


@pytest.mark.parametrize("output_path", ["p.csv", "p.npy", "p.parquet"])
def test_predict_replaces_output_only_with_overwrite(directory, output_path):
    run_train()
    run("predict", "run", "--out", output_path)
    assert "--overwrite" in expect_error(directory, "predict", "run", "--out", output_path)
    before = Path(output_path).read_bytes()
    run("predict", "run", "--out", output_path, "--overwrite", "--embeddings")
    assert Path(output_path).read_bytes() != before


def test_predict_never_overwrites_input_or_run_file(directory):
    run_train(*EMBEDDING_OPTIONS)
    run_train(*EMBEDDING_OPTIONS, output_path="other")
    Path("listed.csv").write_text("id\nn3\n")
    for output_path in (
        "nodes.csv",
        "listed.csv",
        "run/vectors.npy",
        "run/checkpoint-vectors-2.npy",
        "other/vectors.npy",
    ):
        command = ("predict", "run", "--out", output_path, "--only", "listed.csv", "--overwrite")
        assert "would replace" in expect_error(directory, *command)


@pytest.mark.parametrize("source", ["corrupt", "another step", "another run"])
def test_node_embeddings_must_match_model_checksum(directory, source):
    run_train(*EMBEDDING_OPTIONS, "--eval-every", 0)
    run_train(
        *EMBEDDING_OPTIONS,
        "--eval-every",
        0,
        *(["--seed", 1] if source == "another run" else ["--max-steps", 1]),
        output_path="other",
    )
    for pattern in ("vectors.npy", "checkpoint-vectors-*.npy"):
        [path], [other_path] = Path("run").glob(pattern), Path("other").glob(pattern)
        content = path.read_bytes()
        path.write_bytes(
            content[:1024] + bytes(4) + content[1028:] if source == "corrupt" else other_path.read_bytes()
        )
    assert "checksum" in expect_error(directory, "predict", "run", "--out", "p.csv")
    assert "checksum" in expect_error(directory, "train", "--out", "run", "--resume", "--epochs", 3)


def test_checkpoint_and_model_of_another_run_are_rejected(directory):
    run_train()
    run_train("--seed", 1, output_path="other")
    shutil.copy("other/checkpoint.safetensors", "run")
    assert "belongs to run" in expect_error(directory, "train", "--out", "run", "--resume", "--seed", 1)
    shutil.copy("other/model.safetensors", "run")
    assert "belongs to run" in expect_error(directory, "predict", "run", "--out", "p.csv")


def test_predict_rejects_input_and_reserved_output_paths(directory):
    run("train", ".", "--out", "run", *FAST_OPTIONS)
    assert "part of the input" in expect_error(directory, "predict", "run", "--out", "labels.csv")
    assert "reserved" in expect_error(directory, "predict", "run", "--out", "run/checkpoint-vectors-1.npy")
    run("predict", "run", "--out", "predictions.csv")


def test_overwrite_resumes_only_with_same_launch_id(directory):
    def train_with_launch_id(launch_name, *options):
        slurm_env = {
            "SLURM_CLUSTER_NAME": "c",
            "SLURM_JOB_ID": "1",
            "SHARDSAGE_LAUNCH_ID": f"slurm:c:1:{launch_name}",
        }
        command = ("train", *TABLE_OPTIONS, "--out", "run", "--epochs", 2, "--overwrite", *options)
        return run(*command, env=os.environ | slurm_env).stderr

    train_with_launch_id("first", "--hidden", 4)
    assert "resuming" not in train_with_launch_id("second", "--hidden", 8)
    assert "resuming after step 2" in train_with_launch_id("second", "--hidden", 8)
    assert read_json(directory / "run/config.json")["hidden"] == 8


def test_truncated_log_is_repaired_and_reported(directory):
    run_train("--checkpoint-every", 1)
    log_path = Path("run/metrics.jsonl")
    log_path.write_bytes(log_path.read_bytes()[:-20])
    assert "metrics.jsonl was truncated" in run("train", "--out", "run", "--resume", "--epochs", 3).stderr
    run("train", "--out", "run", "--resume", "--epochs", 4)
    assert [line.split('"epoch":')[1][0] for line in log_path.read_text().splitlines()] == ["1", "3", "4"]


def test_resume_appends_to_open_tensorboard_event_file(directory):
    run_train()
    [event_path] = Path("run").glob("events.*")
    with event_path.open("rb") as reader:
        assert reader.read().count(b"train/loss") == 2
        run("train", "--out", "run", "--resume", "--epochs", 3)
        assert reader.read().count(b"train/loss") == 1


@pytest.fixture(scope="module")
def large_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("large")
    run("generate", directory / "graph", "--nodes", 60_000, "--degree", 8, "--features", 8)
    run("train", directory / "graph", "--out", directory / "run", "--max-steps", 1, "--eval-every", 0)
    return directory


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_interrupted_prediction_leaves_no_files(large_run, tmp_path, signal_number):
    command = (
        "predict",
        large_run / "run",
        "--data",
        large_run / "graph",
        "--embeddings",
        "--out",
        tmp_path / "p.csv",
    )
    with Job("env", "--default-signal", BIN / "shardsage", *command) as job:
        job.wait_for(lambda: any(tmp_path.glob("p.csv.*.partial")))
        job.process.send_signal(signal_number)
        assert job.wait_for_exit() == -signal_number
    assert not any(tmp_path.iterdir())


def test_prediction_under_nohup_ignores_sighup(large_run, tmp_path):
    with Job(
        "nohup", BIN / "shardsage", "predict", large_run / "run", "--embeddings", "--out", tmp_path / "p.csv"
    ) as job:
        job.wait_for(lambda: any(tmp_path.glob("p.csv.*.partial")))
        job.process.send_signal(signal.SIGHUP)
        assert job.wait_for_exit() == 0
    assert [path.name for path in tmp_path.iterdir()] == ["p.csv"]


def test_sigterm_inside_metis_terminates_process_by_signal(large_run, tmp_path):
    def is_inside_metis():
        """Only METIS installs a SIGABRT handler, so the caught-signal mask shows when it is running."""
        status = Path(f"/proc/{job.process.pid}/status").read_text()
        return int(status.split("SigCgt:")[1].split()[0], 16) >> (signal.SIGABRT - 1) & 1

    with Job(BIN / "shardsage", "partition", large_run / "graph", tmp_path / "store", "--parts", 256) as job:
        job.wait_for(is_inside_metis)
        job.process.terminate()
        assert job.wait_for_exit() == -signal.SIGTERM
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command", [["info", *TABLE_OPTIONS, "--json"], ["train", *TABLE_OPTIONS, "--out", "run", *FAST_OPTIONS]]
)
def test_stdout_write_error_fails_command(directory, command):
    with open("/dev/full", "w") as full_device:
        result = subprocess.run(
            [BIN / "shardsage", *map(str, command)], stdout=full_device, stderr=subprocess.PIPE
        )
    assert result.returncode != 0 and b"No space left" in result.stderr


@pytest.mark.parametrize("eval_every", [0, 1])
def test_divergence_in_last_step_fails_run(directory, eval_every):
    assert (
        "not finite" in run_train("--max-steps", 1, "--lr", 1e30, "--eval-every", eval_every, ok=False).stderr
    )
    assert not Path("run/summary.json").exists() and not Path("run/model.safetensors").exists()


def test_non_finite_predictions_are_not_written(directory):
    run("generate", "graph", "--nodes", 100, "--features", 64)
    run("train", "graph", "--out", "run", *FAST_OPTIONS)
    np.save(
        shutil.copytree("graph", directory / "new") / "features.npy", np.full((100, 64), 3e38, np.float32)
    )
    assert "not finite" in expect_error(directory, "predict", "run", "--data", "new", "--out", "p.csv")


def test_non_utf8_path_is_rejected(directory):
    name = os.fsdecode(b"caf\xe9")
    write_tables(directory / name)
    assert "not UTF-8" in expect_error(directory, "train", name, "--out", "run")
