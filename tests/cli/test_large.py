"""A graph whose offsets overflow int32. Needs 15 GiB of memory, 20 GB of disk and about four minutes."""

import json
import os
import shutil

import numpy as np
import pytest
from conftest import run


@pytest.mark.skipif("SHARDSAGE_LARGE" not in os.environ, reason="SHARDSAGE_LARGE is not set")
def test_training_with_over_2_to_the_31_directed_edges_is_rank_invariant(tmp_path):
    graph, store = tmp_path / "graph", tmp_path / "store"
    run("generate", graph, "--nodes", 20_000_000, "--edges", 1_200_000_000, "--features", 4)
    run("partition", graph, store, "--parts", 4)
    shutil.rmtree(graph)
    assert np.memmap(store / "offsets.bin", np.int64, "r")[-1] > 2**31

    losses = []
    for rank_count in (1, 3):
        run_directory = tmp_path / f"run{rank_count}"
        run(
            "train",
            store,
            "--out",
            run_directory,
            "--ranks",
            rank_count,
            "--max-steps",
            20,
            "--eval-every",
            0,
        )
        losses.append(json.loads((run_directory / "metrics.jsonl").read_text())["train"]["loss"])
    shutil.rmtree(store)
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    assert losses[0] < np.log(8) / 2
