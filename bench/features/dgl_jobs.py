"""DGL implementations of `shardsage train` and `shardsage predict`."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import torch
from graphs import CLASS_COUNT
from torch.nn import functional

HIDDEN_SIZE, FANOUT, BATCH_SIZE = 96, 12, 768


@dataclass(frozen=True)
class Job:
    layer: str = "mean"  # one of SAGEConv's aggregators, or graphconv
    sampler: str = "uniform"  # or labor, weighted, all
    task: str = "classes"  # or multilabel, regression, link
    learnable_embeddings: bool = False

    def to_arguments(self) -> list[object]:
        """Returns the equivalent arguments of `shardsage train`."""
        fanout = "all,all" if self.sampler == "all" else f"{FANOUT},{FANOUT}"
        arguments: list[object] = ["--hidden", HIDDEN_SIZE, "--fanout", fanout, "--batch-size", BATCH_SIZE]
        arguments += ["--model", "gcn"] if self.layer == "graphconv" else ["--aggregator", self.layer]
        arguments += ["--sampler", "labor"] * (self.sampler == "labor")
        arguments += ["--edge-weights", "sampling"] * (self.sampler == "weighted")
        arguments += ["--task", "link"] * (self.task == "link")
        return arguments + ["--node-vectors", HIDDEN_SIZE] * self.learnable_embeddings


def build_bidirected_graph(edges: torch.Tensor, node_count: int) -> Any:
    """Returns a graph of 2n directed edges, in which edge i + n is the reverse of edge i."""
    return dgl.graph(tuple(torch.cat([edges, edges.flip(0)], 1)), num_nodes=node_count).formats("csc")


class DglTrainer:
    def __init__(self, directory: Path, job: Job) -> None:
        self.job = job
        self.data = {path.stem: torch.from_numpy(np.load(path)) for path in directory.glob("*.npy")}
        node_count, in_features = self.data["features"].shape
        self.graph = build_bidirected_graph(self.data["edges"], node_count)
        if job.layer in ("graphconv", "lstm"):  # these need COO and CSR on the full graph
            self.graph = self.graph.formats(["coo", "csr", "csc"])
            self.graph.create_formats_()
        self.graph.edata["weight"] = self.data["weights"].repeat(2)
        out_features = {"regression": 1, "link": HIDDEN_SIZE}.get(job.task, CLASS_COUNT)
        self.layers = torch.nn.ModuleList(
            dgl.nn.GraphConv(in_size, out_size, allow_zero_in_degree=True)
            if job.layer == "graphconv"
            else dgl.nn.SAGEConv(in_size, out_size, job.layer)
            for in_size, out_size in [
                (HIDDEN_SIZE if job.learnable_embeddings else in_features, HIDDEN_SIZE),
                (HIDDEN_SIZE, out_features),
            ]
        )
        self.embeddings = torch.nn.Embedding(
            node_count if job.learnable_embeddings else 0, HIDDEN_SIZE, sparse=True
        )
        self.optimizers = [torch.optim.Adam(self.layers.parameters())]
        self.optimizers += [torch.optim.Adagrad(self.embeddings.parameters())] * job.learnable_embeddings
        self.batches = self.iterate_batches()

    def iterate_batches(self) -> Iterator[Any]:
        dataloading = dgl.dataloading
        fanout = [-1 if self.job.sampler == "all" else FANOUT] * 2
        sampler_class = (
            dataloading.LaborSampler if self.job.sampler == "labor" else dataloading.NeighborSampler
        )
        sampler = sampler_class(fanout, prob="weight" if self.job.sampler == "weighted" else None)
        graph, examples = self.graph, self.data["train"]
        if self.job.task == "link":
            graph, examples = graph.formats(["coo", "csc"]), torch.arange(graph.num_edges() // 2)
            reverse_edge_ids = torch.arange(graph.num_edges()).roll(len(examples))
            negative_sampler = dataloading.negative_sampler.Uniform(1)
            sampler = dataloading.as_edge_prediction_sampler(
                sampler, "reverse_id", reverse_edge_ids, None, negative_sampler
            )
        loader = dataloading.DataLoader(graph, examples, sampler, batch_size=BATCH_SIZE, shuffle=True)
        yield from itertools.chain.from_iterable(itertools.repeat(loader))

    def forward(self, blocks: list[Any], h: torch.Tensor) -> torch.Tensor:
        h = functional.dropout(self.layers[0](blocks[0], h).relu_(), 0.5, torch.is_grad_enabled())
        return self.layers[1](blocks[1], h)

    def compute_loss(self, outputs: torch.Tensor, examples: list[Any]) -> torch.Tensor:
        if self.job.task == "link":
            positive_scores, negative_scores = (
                dgl.ops.u_dot_v(pairs, outputs, outputs) for pairs in examples
            )
            return functional.softplus(torch.cat([-positive_scores, negative_scores])).mean()
        labels = self.data["labels"][examples[0]]
        if self.job.task == "multilabel":
            return functional.binary_cross_entropy_with_logits(outputs, labels)
        if self.job.task == "regression":
            return functional.mse_loss(outputs.squeeze(1), labels)
        return functional.cross_entropy(outputs, labels)

    def run_step(self) -> None:
        input_nodes, *examples, blocks = next(self.batches)
        h = (
            self.embeddings(input_nodes)
            if self.job.learnable_embeddings
            else self.data["features"].index_select(0, input_nodes)
        )
        self.compute_loss(self.forward(blocks, h), examples).backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def compute_logits(self) -> torch.Tensor:
        """Runs one full-graph forward pass, which is DGL's fastest method."""
        with torch.no_grad():
            return self.forward([self.graph] * 2, self.data["features"])

    def save_checkpoint(self, path: Path) -> None:
        """Syncs and then renames the file, to match the durability of shardsage's checkpoints."""
        with path.with_suffix(".new").open("wb") as file:
            torch.save([part.state_dict() for part in (self.layers, self.embeddings, *self.optimizers)], file)
            file.flush()
            os.fsync(file.fileno())
        path.with_suffix(".new").replace(path)
