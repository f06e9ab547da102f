"""Peak memory, and its estimate by --dry-run."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import BIN, run
from support.tables import read_json, write_arrays

# Measures peak RSS from a separate process, so that pytest's other child processes do not count.
PEAK_RSS_SCRIPT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""

pytestmark = pytest.mark.skipif(
    BIN.parent.name in ("build-address", "build-thread"), reason="sanitizers increase memory usage"
)


def check_memory_estimate(store, *options):
    estimated_mib = int(run("train", store, "--dry-run", *options).stdout.split()[-2])
    run("train", store, "--out", store.with_name("run"), "--max-steps", 3, *options)
    peak_mib = read_json(store.with_name("run") / "summary.json")["peak_rss_mib"]
    assert estimated_mib == pytest.approx(peak_mib, rel=0.3)
    return peak_mib


def test_memory_does_not_grow_with_nodes_times_classes(tmp_path):
    node_count, class_count = 50_000, 10_000
    rng = np.random.default_rng(0)
    edges, features = (
        rng.integers(node_count, size=(2, 3 * node_count)),
        rng.normal(size=(node_count, 8)),
    )
    write_arrays(
        tmp_path / "graph", edges=edges, features=features, labels=np.arange(node_count) % class_count
    )
    run("partition", tmp_path / "graph", tmp_path / "store", "--parts", 1)
    # All logits would take 1,907 MiB.
    assert check_memory_estimate(tmp_path / "store", "--hidden", 32) < 600
    command = [BIN / "shardsage", "predict", tmp_path / "run", "--out", tmp_path / "p.csv"]
    assert int(subprocess.check_output([sys.executable, "-c", PEAK_RSS_SCRIPT, *command])) < 600 * 1024


@pytest.mark.parametrize("options", [["--fanout", "15,10,5", "--ranks", 2], ["--task", "link", "--ranks", 1]])
def test_memory_estimate_is_within_30_percent(tmp_path, options):
    run("generate", tmp_path / "graph", "--nodes", 100_000, "--degree", 6, "--features", 128, "--classes", 40)
    run("partition", tmp_path / "graph", tmp_path / "store", "--parts", 2)
    check_memory_estimate(tmp_path / "store", *options)
