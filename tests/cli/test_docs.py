"""Runs the `shardsage` commands in the docs and in `--help` on generated input files."""

import re
import shlex
import shutil

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from conftest import ROOT, run

NODE_COUNT = 200


def write_table(path, header, rows):
    path.write_text("".join(f"{','.join(map(str, row))}\n" for row in (header, *rows)))


def write_inputs(directory):
    rng = np.random.default_rng(0)
    for name in ("payments", "follows", "links", "friends", "pairs"):
        write_table(directory / f"{name}.csv", ("src", "dst"), rng.integers(NODE_COUNT, size=(1000, 2)))
    ages = rng.integers(18, 80, NODE_COUNT)
    for name, column, labels in [
        ("accounts", "is_fraud", (ages > 70).astype(int)),
        ("users", "interests", np.where(ages > 40, "golf;jazz", "jazz;games")),
        ("pages", "visits", ages**2),
        ("plans", "plan", np.where(ages > 40, "paid", "free")),
    ]:
        write_table(
            directory / f"{name}.csv",
            ("id", "age", column),
            zip(range(NODE_COUNT), ages, labels, strict=True),
        )
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(directory / "plans.csv"), directory / "users.parquet")
    write_table(directory / "groups.csv", ("id", "label"), enumerate(ages // 30))
    write_table(directory / "users.txt", ("id",), [(3,), (5,)])
    for name in ("my_graph", "DATA"):
        run("generate", directory / name, "--nodes", NODE_COUNT, "--edges", 1000)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/data.md", "docs/partitioning.md", "docs/tasks.md", "docs/training.md"]
)
def test_documented_commands_succeed(page, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    commands = [
        shlex.split(line, comments=True)
        for line in re.findall(r"^shardsage (.*)", "".join(blocks), re.MULTILINE)
    ]
    assert commands
    write_inputs(tmp_path)
    if not any(command[:2] == ["generate", "graph"] for command in commands):
        (tmp_path / "graph").symlink_to("my_graph")
    for command in commands:
        run(*command, cwd=tmp_path)


def test_each_command_has_help_examples():
    listing = run("--help").stdout.split("SUBCOMMANDS:")[1].split("Examples:")[0]
    commands = re.findall(r"^  (\w+) ", listing, re.MULTILINE)
    assert len(commands) >= 8
    for command in commands:
        assert re.search(rf"Examples?:\n.*shardsage {command}", run(command, "--help").stdout), command


def parse_help_examples(command):
    lines = run(command, "--help").stdout.split("Examples:")[1].strip().splitlines()
    return [shlex.split(line.split("shardsage", 1)[1]) for line in lines]


def test_generate_info_and_partition_help_examples_succeed(tmp_path):
    write_inputs(tmp_path)
    for command in ("generate", "info", "partition"):
        for example in parse_help_examples(command):
            run(*example, cwd=tmp_path)


def test_train_and_predict_help_examples_succeed(tmp_path):
    write_inputs(tmp_path)
    for name in ("graph", "grown-graph"):
        (tmp_path / name).symlink_to("my_graph")
    (tmp_path / "new-nodes.txt").symlink_to("users.txt")
    run("partition", "graph", "store", "--parts", 4, cwd=tmp_path)
    for example in parse_help_examples("train"):
        if "--resume" not in example:
            shutil.rmtree(tmp_path / "run", ignore_errors=True)
        run(*example, mpirun=4 * ("--resume" in example), cwd=tmp_path)
        if "link" in example:
            (tmp_path / "run").rename(tmp_path / "link-run")
    for example in parse_help_examples("predict"):
        run(*example, cwd=tmp_path)
