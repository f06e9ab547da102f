"""The options, data loading and timing that the DGL and PyG scripts share."""

import argparse
import itertools
import json
import resource
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

WARM_UP_STEPS = 3


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "directory", type=Path, help="written by make_graph.py (for DistDGL, by partition_dgl.py)"
    )
    parser.add_argument(
        "--fanout",
        type=lambda text: [int(n) for n in text.split(",")],
        default=[15, 10, 5],
        help="neighbours per layer, starting at the seed nodes",
    )
    parser.add_argument("--hidden", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=1024)
    parser.add_argument("--dropout", type=float, default=0.5)
    parser.add_argument("--lr", type=float, default=0.003)
    parser.add_argument("--steps", type=int, default=20, help="timed steps")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    return parser


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", choices=["sage", "gat"], default="sage")
    parser.add_argument("--heads", type=int, default=4, help="for gat: they share the hidden columns")


def load_arrays(directory: Path) -> dict[str, torch.Tensor]:
    """Loads the .npy files of `directory` by name, and adds the reverse of each edge."""
    data = {path.stem: torch.from_numpy(np.load(path)) for path in directory.glob("*.npy")}
    data["edges"] = torch.cat([data["edges"], data["edges"].flip(0)], dim=1)
    return data


def compute_layer_dimensions(
    args: argparse.Namespace, in_features: int, out_features: int
) -> list[tuple[int, int]]:
    return list(itertools.pairwise([in_features, *[args.hidden] * (len(args.fanout) - 1), out_features]))


def time_training(
    model: torch.nn.Module,
    loader: Iterable[Any],
    forward: Callable[[Any], tuple[torch.Tensor, torch.Tensor]],
    args: argparse.Namespace,
) -> dict[str, float]:
    """Times `args.steps` Adam steps after the warm-up. `forward` maps a batch to (logits, labels)."""
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    seed_count, compute_seconds, start = 0, 0.0, 0.0
    for step in range(WARM_UP_STEPS + args.steps):
        if step == WARM_UP_STEPS:
            seed_count, compute_seconds, start = 0, 0.0, time.perf_counter()
        batch = next(batches)
        compute_start = time.perf_counter()
        logits, labels = forward(batch)
        loss = torch.nn.functional.cross_entropy(logits, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        last_loss = loss.item()
        seed_count += len(labels)
        compute_seconds += time.perf_counter() - compute_start
    elapsed = time.perf_counter() - start
    return {
        "seeds_per_s": seed_count / elapsed,
        "loader_fraction": 1 - compute_seconds / elapsed,
        "loss": last_loss,
    }


def print_result(peer: str, measurements: dict[str, float]) -> None:
    peak_rss_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    rounded = {name: round(value, 3) for name, value in measurements.items()}
    print(json.dumps({"peer": peer, **rounded, "peak_rss_mib": round(peak_rss_mib)}), flush=True)
