"""Times a peer from .npy files to a target validation accuracy, with exact inference after each epoch."""

import argparse
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import job
import torch

MAX_EPOCHS = 30


@dataclass(frozen=True)
class TrainingSetup:
    model: torch.nn.Module
    batches: Iterable[Any]
    # Maps a batch to (logits, labels).
    forward: Callable[[Any], tuple[torch.Tensor, torch.Tensor]]
    compute_all_logits: Callable[[], torch.Tensor]


def measure_time_to_accuracy(
    peer: str, create_setup: Callable[[dict[str, torch.Tensor], argparse.Namespace], TrainingSetup]
) -> None:
    parser = job.create_parser(__doc__)
    parser.add_argument("--target", type=float, required=True)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    start = time.perf_counter()
    data = job.load_arrays(args.directory)
    setup = create_setup(data, args)
    optimizer = torch.optim.Adam(setup.model.parameters(), lr=args.lr)
    for epoch in range(1, MAX_EPOCHS + 1):
        setup.model.train()
        for batch in setup.batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(*setup.forward(batch)).backward()
            optimizer.step()
        setup.model.eval()
        with torch.no_grad():
            is_correct = setup.compute_all_logits().argmax(1) == data["labels"]
        if is_correct[data["valid"]].float().mean() >= args.target:
            job.print_result(peer, {"seconds": time.perf_counter() - start, "epochs": epoch})
            return
    raise SystemExit(f"{peer} did not reach accuracy {args.target} in {MAX_EPOCHS} epochs")
