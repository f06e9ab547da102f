"""Times library calls on full graphs in DGL, and in shardsage through bench/run_call.cpp."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import dgl
import dgl.function as fn
import numpy as np
import torch
from graphs import GRAPH_SPECS, prepare_graph
from timing import format_cell, measure_seconds, print_header, print_row, run_program

OUT_FEATURES, QUERY_COUNT = 48, 1000
# On these graphs, the per-edge messages of these calls exceed the memory.
TOO_LARGE = {"user functions": {"large", "wide"}, "lstm": {"large", "hubs", "wide"}}


def create_dgl_calls(directory: Path) -> dict[str, Callable[[], object]]:
    edges = torch.from_numpy(np.load(directory / "edges.npy"))
    src, dst = torch.cat([edges, edges.flip(0)], 1)
    x = torch.from_numpy(np.load(directory / "features.npy")).requires_grad_()
    graph = dgl.graph((src, dst), num_nodes=len(x))
    graph.ndata["x"], graph.edata["w"] = x, torch.rand(len(src), 1).requires_grad_()
    featureless_graph = dgl.graph((src, dst), num_nodes=len(x))
    graph.create_formats_()
    featureless_graph.create_formats_()
    seeds = torch.arange(QUERY_COUNT)

    def backward(result: torch.Tensor) -> None:
        x.grad = graph.edata["w"].grad = None
        result.backward(result.detach())

    def wrap_update_all(message: Any, reduce: Any) -> Callable[[], None]:
        def call() -> None:
            graph.update_all(message, reduce)
            backward(graph.ndata.pop("h"))

        return call

    def wrap_layer(create_layer: Callable[[], Any]) -> Callable[[], None]:
        cached_layer: list[Any] = []

        def call() -> None:
            cached_layer[:] = cached_layer or [create_layer()]
            backward(cached_layer[0](graph, x))

        return call

    def wrap_sage_conv(aggregator: str) -> Callable[[], None]:
        return wrap_layer(lambda: dgl.nn.SAGEConv(x.shape[1], OUT_FEATURES, aggregator))

    return {
        "Graph": lambda: dgl.graph((src, dst), num_nodes=len(x)).create_formats_(),
        "add_self_loops": lambda: featureless_graph.add_self_loop().formats("csc"),
        "edge_ids": lambda: featureless_graph.edge_ids(src[:QUERY_COUNT], dst[:QUERY_COUNT]),
        "to_block": lambda: dgl.to_block(dgl.in_subgraph(featureless_graph, seeds), seeds),
        "copy_u, mean": wrap_update_all(fn.copy_u("x", "m"), fn.mean("m", "h")),
        "copy_u, max": wrap_update_all(fn.copy_u("x", "m"), fn.max("m", "h")),
        "u_mul_e, sum": wrap_update_all(fn.u_mul_e("x", "w", "m"), fn.sum("m", "h")),
        "user functions": wrap_update_all(
            lambda edges: {"m": edges.src["x"]}, lambda nodes: {"h": nodes.mailbox["m"].sum(1)}
        ),
        **{aggregator: wrap_sage_conv(aggregator) for aggregator in ("mean", "gcn", "pool", "lstm")},
        "GraphConv": wrap_layer(
            lambda: dgl.nn.GraphConv(x.shape[1], OUT_FEATURES, allow_zero_in_degree=True)
        ),
    }


def measure_calls(scratch_directory: Path) -> None:
    cells: dict[str, list[str]] = {}
    for name in GRAPH_SPECS:
        directory = prepare_graph(scratch_directory, name)
        for title, call in create_dgl_calls(directory).items():
            text = ""
            if name not in TOO_LARGE.get(title, ()):
                call()
                text = format_cell(
                    float(run_program(title, directory, program="bench/run_call")), measure_seconds(call)
                )
            cells.setdefault(title, []).append(text)
    print_header("Call", list(GRAPH_SPECS))
    for title, texts in cells.items():
        print_row(title, texts)
