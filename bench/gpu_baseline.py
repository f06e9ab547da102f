"""The `products` job in tuned PyTorch on one GPU: static shapes, torch.compile and a CUDA graph of the step.

    python bench/gpu_baseline.py GRAPH PRECISION...

It needs only NumPy and PyTorch, and prints one JSON line for each precision. Neighbours are sampled on the
GPU without replacement. Hops are not deduplicated, which keeps every shape static.
"""

import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path

import numpy as np
import torch
from gpu import BATCH_SIZE, EPOCH_COUNT, FANOUTS, HIDDEN_SIZE


class Sage(torch.nn.Module):
    def __init__(self, directory: Path, device: str) -> None:
        super().__init__()

        def load_array(name: str) -> torch.Tensor:
            return torch.from_numpy(np.load(directory / f"{name}.npy")).to(device)

        self.features, self.labels = load_array("features"), load_array("labels").long()
        self.train_ids = load_array("train").long()
        node_count = len(self.features)
        edges = load_array("edges").long()
        src, dst = edges if len(edges) == 2 else edges.T
        keys = torch.cat([dst * node_count + src, src * node_count + dst]).unique()
        self.indices = (keys % node_count).int()
        self.indptr = torch.searchsorted(keys, torch.arange(node_count + 1, device=device) * node_count)
        sizes = [self.features.shape[1], *[HIDDEN_SIZE] * (len(FANOUTS) - 1), int(self.labels.max()) + 1]
        self.layers = torch.nn.ModuleList(map(torch.nn.Linear, [2 * size for size in sizes], sizes[1:]))
        self.to(device)

    def sample_neighbors(self, nodes: torch.Tensor, fanout: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Floyd's algorithm. Returns rows of [node, neighbours...] and each neighbour's weight in a mean."""
        begin = self.indptr[nodes]
        degree = self.indptr[nodes + 1] - begin
        uniform = torch.rand(fanout, len(nodes), device=nodes.device)
        columns: list[torch.Tensor] = []
        for column in range(fanout):
            upper = degree.clamp_min(fanout) - fanout + column
            offset = (uniform[column] * (upper + 1)).long().minimum(upper)
            if columns:
                offset = torch.where((torch.stack(columns, 1) == offset[:, None]).any(1), upper, offset)
            columns.append(offset)
        offsets = torch.stack(columns, 1)
        mask = offsets < degree[:, None]
        neighbors = torch.where(mask, self.indices[(begin[:, None] + offsets) * mask], nodes[:, None])
        return torch.cat([nodes[:, None], neighbors], 1), mask / degree.clamp(1, fanout)[:, None]

    def sample_blocks(self, seeds: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        nodes, weights = seeds, []
        for fanout in FANOUTS:
            rows, weight = self.sample_neighbors(nodes, fanout)
            nodes = rows.flatten()
            weights.append(weight)
        return nodes, weights

    def forward(self, seeds: torch.Tensor, nodes: torch.Tensor, weights: list[torch.Tensor]) -> torch.Tensor:
        h = self.features[nodes]
        for layer, weight in zip(self.layers, weights[::-1], strict=True):
            h = h.view(len(weight), -1, h.shape[-1])
            h = layer(torch.cat([h[:, 0], (h[:, 1:] * weight[..., None]).sum(1).to(h.dtype)], 1))
            if layer is not self.layers[-1]:
                h = torch.nn.functional.dropout(h.relu(), 0.5)
        return torch.nn.functional.cross_entropy(h, self.labels[seeds])


def make_step(model: Sage, seeds: torch.Tensor, precision: str) -> Callable[[], torch.Tensor]:
    """A training step on the current contents of `seeds`, which returns the loss."""
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003, fused=True, capturable=seeds.is_cuda)
    sample_blocks = torch.compile(model.sample_blocks, dynamic=False, fullgraph=True)
    compute_loss = torch.compile(model, dynamic=False, fullgraph=True)

    def run_step() -> torch.Tensor:
        nodes, weights = sample_blocks(seeds)
        with torch.autocast(seeds.device.type, torch.bfloat16, precision == "bf16", cache_enabled=False):
            loss = compute_loss(seeds, nodes, weights)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return run_step


def measure_precision(directory: Path, precision: str, compiled: Barrier, timing: Lock) -> None:
    model = Sage(directory, "cuda")
    seeds = model.train_ids[:BATCH_SIZE].clone()
    run_step = make_step(model, seeds, precision)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            run_step()
    with torch.cuda.graph(graph, stream=stream):
        loss = run_step()
    torch.cuda.synchronize()

    compiled.wait()
    with timing:
        durations = []
        for _ in range(EPOCH_COUNT):
            start = time.perf_counter()
            order = torch.randperm(len(model.train_ids), device="cuda")
            for batch in model.train_ids[order].view(-1, BATCH_SIZE):
                seeds.copy_(batch)
                graph.replay()
            torch.cuda.synchronize()
            durations.append(time.perf_counter() - start)
        result = {"precision": precision, "seconds": statistics.median(durations[1:]), "loss": loss.item()}
        print(json.dumps(result), flush=True)


def main(directory: Path, precisions: list[str]) -> None:
    """The precisions compile in parallel, and are then timed one at a time."""
    context = multiprocessing.get_context("spawn")
    compiled, timing = context.Barrier(len(precisions)), context.Lock()
    processes = [
        context.Process(target=measure_precision, args=(directory, precision, compiled, timing), daemon=True)
        for precision in precisions
    ]
    for process in processes:
        process.start()
    while any(process.is_alive() for process in processes):
        if any(process.exitcode for process in processes):
            break
        time.sleep(0.1)
    sys.exit(any(process.exitcode != 0 for process in processes))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
