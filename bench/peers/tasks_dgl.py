"""Measures the test score of DGL's GraphSAGE on one public data set per task.

Two mean layers, hidden size 128, full-graph training, dropout 0.5, Adam 0.01, 200 epochs. Nodes are
split 60/20/20 at random (edges 85/5/10), and the test score is that of the best validation epoch.
"""

import argparse
import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dgl
import job
import numpy as np
import scipy.sparse
import torch
from dgl_model import Sage
from numpy.typing import NDArray
from sklearn import metrics, preprocessing
from torch.nn import functional

HIDDEN_SIZE = 128


@dataclass(frozen=True)
class Task:
    edges: NDArray[Any]  # shape (E, 2)
    features: NDArray[Any] | None  # None selects learnable node embeddings
    targets: NDArray[Any]
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    score: Callable[[NDArray[Any], NDArray[Any]], float]
    out_features: int


def read_column(path: Path, name: str) -> list[str]:
    with path.open(newline="") as file:
        return [row[name] for row in sorted(csv.DictReader(file), key=lambda row: int(row["id"]))]


def load_musae(data_directory: Path, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    feature_indices = json.loads((data_directory / name / f"{name}.json").read_text())
    features = preprocessing.MultiLabelBinarizer().fit_transform(
        feature_indices[str(n)] for n in range(len(feature_indices))
    )
    return np.loadtxt(data_directory / name / f"{name}_edges.csv", int, delimiter=",", skiprows=1), features


def load_tolokers(data_directory: Path) -> Task:
    file = np.load(data_directory / "tolokers/tolokers.npz")
    return Task(
        file["edges"],
        file["node_features"],
        file["node_labels"],
        functional.cross_entropy,
        lambda y, out: metrics.roc_auc_score(y, out[:, 1] - out[:, 0]),
        2,
    )


def load_facebook(data_directory: Path) -> Task:
    labels = np.unique(
        read_column(data_directory / "facebook/facebook_target.csv", "page_type"), return_inverse=True
    )[1]
    return Task(
        *load_musae(data_directory, "facebook"),
        labels,
        functional.cross_entropy,
        lambda y, out: metrics.accuracy_score(y, out.argmax(1)),
        4,
    )


def load_chameleon(data_directory: Path) -> Task:
    traffic = np.log(
        np.array(read_column(data_directory / "chameleon/chameleon_target.csv", "target"), np.float32)
    )
    return Task(
        *load_musae(data_directory, "chameleon"),
        preprocessing.scale(traffic)[:, None],
        functional.mse_loss,
        metrics.r2_score,
        1,
    )


def load_blogcatalog(data_directory: Path) -> Task:
    edges = np.loadtxt(data_directory / "blogcatalog/edges.csv.gz", int, delimiter=",", skiprows=1)
    groups = (cell.split(";") for cell in read_column(data_directory / "blogcatalog/nodes.csv", "label"))
    labels = preprocessing.MultiLabelBinarizer().fit_transform(groups).astype(np.float32)
    return Task(
        edges - edges.min(),
        None,
        labels,
        functional.binary_cross_entropy_with_logits,
        metrics.roc_auc_score,
        labels.shape[1],
    )


def build_undirected_graph(edges: NDArray[Any], node_count: int) -> dgl.DGLGraph:
    return dgl.to_bidirected(dgl.graph(tuple(torch.from_numpy(edges).T), num_nodes=node_count))


def train_model(
    model: torch.nn.Module,
    embeddings: list[torch.Tensor],
    compute_loss: Callable[[], torch.Tensor],
    evaluate: Callable[[], tuple[float, float]],
) -> float:
    """Returns the test score of the epoch with the best validation score."""
    optimizer = torch.optim.Adam([*model.parameters(), *embeddings], lr=0.01)
    history = []
    for epoch in range(200):
        model.train()
        optimizer.zero_grad()
        compute_loss().backward()
        optimizer.step()
        if epoch % 5 == 4:
            model.eval()
            with torch.no_grad():
                history.append(evaluate())
    return max(history)[1]


def score_node_task(task: Task, rng: np.random.Generator) -> float:
    node_count = len(task.targets)
    graph, y = build_undirected_graph(task.edges, node_count), torch.from_numpy(task.targets)
    embeddings = (
        [torch.nn.Parameter(0.1 * torch.randn(node_count, HIDDEN_SIZE))] if task.features is None else []
    )
    x = embeddings[0] if embeddings else torch.tensor(task.features, dtype=torch.float32)
    train, valid, test = np.split(rng.permutation(node_count), [int(0.6 * node_count), int(0.8 * node_count)])
    model = Sage([(x.shape[1], HIDDEN_SIZE), (HIDDEN_SIZE, task.out_features)], 0.5)

    def evaluate() -> tuple[float, float]:
        out = model([graph] * 2, x).numpy()
        return task.score(task.targets[valid], out[valid]), task.score(task.targets[test], out[test])

    return train_model(model, embeddings, lambda: task.loss(model([graph] * 2, x)[train], y[train]), evaluate)


def score_cora_links(data_directory: Path, rng: np.random.Generator) -> float:
    """Returns the ROC-AUC of a dot-product scorer, with one uniform negative sample per held-out edge."""
    x = torch.from_numpy(scipy.sparse.load_npz(data_directory / "cora/features.npz").toarray())
    edges = np.unique(np.sort(np.load(data_directory / "cora/edges.npy").T), axis=0)
    train, valid, test = np.split(rng.permutation(edges), [int(0.85 * len(edges)), int(0.9 * len(edges))])
    graph, model = (
        build_undirected_graph(train, len(x)),
        Sage([(x.shape[1], HIDDEN_SIZE), (HIDDEN_SIZE, HIDDEN_SIZE)], 0.5),
    )

    def score_with_negatives(
        positive: NDArray[Any], negative_rng: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        h = model([graph] * 2, x)
        pairs = np.concatenate([positive, negative_rng.integers(len(x), size=positive.shape)])
        return (h[pairs[:, 0]] * h[pairs[:, 1]]).sum(1), (torch.arange(len(pairs)) < len(positive)).float()

    def compute_auc(positive: NDArray[Any]) -> float:
        logits, labels = score_with_negatives(positive, np.random.default_rng(0))
        return float(metrics.roc_auc_score(labels, logits))

    return train_model(
        model,
        [],
        lambda: functional.binary_cross_entropy_with_logits(*score_with_negatives(train, rng)),
        lambda: (compute_auc(valid), compute_auc(test)),
    )


def main() -> None:
    node_tasks = {
        "tolokers": load_tolokers,
        "facebook": load_facebook,
        "chameleon": load_chameleon,
        "blogcatalog": load_blogcatalog,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="has one subdirectory per data set")
    parser.add_argument("name", choices=[*node_tasks, "cora-links"])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    scores = []
    for seed in range(args.seeds):
        torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        if args.name in node_tasks:
            scores.append(score_node_task(node_tasks[args.name](args.data_directory), rng))
        else:
            scores.append(score_cora_links(args.data_directory, rng))
    job.print_result(
        f"dgl {dgl.__version__} {args.name}",
        {"score": float(np.mean(scores)), "standard_deviation": float(np.std(scores))},
    )


if __name__ == "__main__":
    main()
