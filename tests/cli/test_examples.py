import re

import numpy as np
import pytest
from conftest import run
from safetensors.numpy import load_file


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples") / "graph"
    run("generate", directory, "--nodes", 2000, "--edges", 12000, "--classes", 3)
    return directory


def test_three_gcn_implementations_match_with_same_weights(graph):
    differences = re.findall(
        r"\d\.\de[-+]\d+", run(graph, "compare", program="examples/gcn_three_ways").stdout
    )
    assert len(differences) == 2
    assert max(map(float, differences)) < 1e-5


@pytest.mark.parametrize("variant", ["graphconv", "user", "builtin"])
def test_gcn_example_reaches_reference_accuracy_on_cora(data_directory, variant):
    *epochs, last_line = run(
        data_directory / "cora", variant, program="examples/gcn_three_ways"
    ).stdout.splitlines()
    epoch_pattern = (
        r"Epoch \d{5} \| Time\(s\) [\d.]+ \| Loss [\d.]+ \| Accuracy [\d.]+ \| ETputs\(KTEPS\) [\d.]+"
    )
    assert len(epochs) == 20
    assert all(re.fullmatch(epoch_pattern, epoch) for epoch in epochs)
    assert float(last_line.removeprefix("Test accuracy ")) > 0.78


def test_bipartite_layer_outputs_one_row_per_item():
    stdout = run(program="examples/bipartite_sage").stdout
    values = np.array(re.findall(r"-?\d+\.\d+", stdout), float).reshape(-1, 2)
    # With all weights 1, an output row is item feature sum + mean(rating * user feature sum).
    user_sums, item_sums = np.arange(20).reshape(4, 5).sum(1) / 10, np.arange(30).reshape(3, 10).sum(1) / 10
    messages = np.array([1, 0.5, 1, 0.2, 0.8]) * user_sums[[0, 1, 1, 2, 3]]
    expected = item_sums + [messages[:2].mean(), messages[2:4].mean(), messages[4]]
    np.testing.assert_allclose(values, np.stack([expected, expected], 1), atol=1e-3)


def test_custom_layer_weights_are_rank_invariant(graph, tmp_path):
    run(graph, tmp_path / "one", program="examples/custom_layer")
    stdout = run(graph, tmp_path / "three", program="examples/custom_layer", mpirun=3).stdout
    assert float(stdout.removeprefix("test accuracy ")) > 0.7
    single_rank_weights, three_rank_weights = (
        load_file(tmp_path / name / "model.safetensors") for name in ("one", "three")
    )
    assert all(
        np.linalg.norm(three_rank_weights[name] - single_rank_weights[name])
        < 1e-3 * np.linalg.norm(single_rank_weights[name])
        for name in single_rank_weights
    )
    assert "custom model" in run("predict", tmp_path / "one", "--out", tmp_path / "p.npy", ok=False).stderr
