"""Compares each layer with DGL's: outputs, gradients and time.

bench/peers/run bench/layers.py check [--run RUN --data DATA]
bench/peers/run bench/layers.py time --small CORA --large PRODUCTS
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import scipy.sparse
import torch
from dgl import function as fn
from dgl.nn import EdgeGATConv, GATConv, GATv2Conv, GraphConv, HeteroGraphConv, RelGraphConv, SAGEConv
from dgl.nn.functional import edge_softmax
from safetensors.torch import load_file

BIN_DIRECTORY = Path(__file__).resolve().parent.parent / "build/bin"
LAYERS = ["mean", "gcn", "pool", "lstm", "graphconv"]
ATTENTION_LAYERS = ["gat", "gat-edges", "gatv2", "gatv2-edges"]
OTHER_LAYERS = ["rgcn", "rgcn-bases", "hetero", "typed-sage", "lightgcn", "apply-edges"]
RELATIONS = ["r0", "r1", "r2"]
EDGE_FEATURES = 6
TOLERANCE = 1e-4

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Case:
    name: str
    graph: Any
    in_features: int
    out_features: int
    weighted: bool = False
    input_gradients: bool = True
    passes: int = 1
    seconds: float = 0

    @property
    def kind(self) -> str:
        return "block" if self.graph.is_block else "graph" if self.graph.is_homogeneous else "bipartite"

    @property
    def heads(self) -> int:
        return next(count for count in (4, 5, 1) if self.out_features % count == 0)

    @property
    def etypes(self) -> torch.Tensor:
        edge_count = self.graph.num_edges()
        return torch.arange(edge_count) * len(RELATIONS) // edge_count

    def supports(self, layer: str) -> bool:
        """Returns whether DGL's form of `layer` accepts this graph and these inputs."""
        if self.weighted and layer not in [*LAYERS, "gat", "rgcn", "rgcn-bases"]:
            return False
        if layer in ("lightgcn", "apply-edges") and self.in_features != self.out_features:
            return False
        if layer in ("hetero", "lightgcn"):
            return self.kind == ("bipartite" if layer == "hetero" else "graph")
        return self.kind != "bipartite" or layer not in OTHER_LAYERS

    def __str__(self) -> str:
        return f"{self.kind}, {self.in_features} to {self.out_features}{', weighted' * self.weighted}"


def create_dgl_layer(layer: str, in_features: Any, out_features: int) -> Any:
    if layer == "graphconv":
        return GraphConv(in_features, out_features, allow_zero_in_degree=True)
    return SAGEConv(in_features, out_features, layer)


def split_relations(case: Case) -> Any:
    src, dst = case.graph.edges()
    edges = {
        ("a", name, "b"): (src[case.etypes == index], dst[case.etypes == index])
        for index, name in enumerate(RELATIONS)
    }
    return dgl.heterograph(edges, {"a": case.graph.num_src_nodes(), "b": case.graph.num_dst_nodes()})


def apply_built_in_functions(case: Case, x: torch.Tensor) -> torch.Tensor:
    graph = case.graph.local_var()
    graph.srcdata["u"], graph.dstdata["v"] = dgl.utils.expand_as_pair(x.unflatten(1, (case.heads, -1)), graph)
    graph.apply_edges(fn.u_dot_v("u", "v", "score"))
    graph.apply_edges(fn.u_add_v("u", "v", "sum"))
    graph.edata["m"] = edge_softmax(graph, graph.edata["score"]) * graph.edata["sum"]
    graph.update_all(fn.copy_e("m", "m"), fn.sum("m", "h"))
    return graph.dstdata["h"]


def apply_gatv2_with_edges(module: Any, graph: Any, x: Any, edge_features: torch.Tensor) -> torch.Tensor:
    """DGL has no such layer, so this adds the edge term to the operators of its GATv2Conv."""
    x_src, x_dst = dgl.utils.expand_as_pair(x, graph)
    shape = (-1, *module.attn.shape[1:])
    messages = dgl.ops.u_add_e(
        graph, module.fc_src(x_src).view(shape), module.fc_edge(edge_features).view(shape)
    )
    scores = (
        module.leaky_relu(dgl.ops.e_add_v(graph, messages, module.fc_dst(x_dst).view(shape))) * module.attn
    )
    return dgl.ops.copy_e_sum(graph, messages * edge_softmax(graph, scores.sum(2, keepdim=True)))


def apply_typed_sage(linear: Any, convs: Any, graph: Any, x: torch.Tensor) -> torch.Tensor:
    """Runs HeteroGraphConv with slices of TypedSAGEConv's weight. Each relation gets an equal self term."""
    self_weight, *neighbor_weights = linear.weight.chunk(1 + len(RELATIONS), 1)
    parameters = {}
    for name, weight in zip(RELATIONS, neighbor_weights, strict=True):
        parameters[f"mods.{name}.fc_neigh.weight"] = weight
        parameters[f"mods.{name}.fc_self.weight"] = self_weight / len(RELATIONS)
        parameters[f"mods.{name}.fc_self.bias"] = linear.bias / len(RELATIONS)
    return torch.func.functional_call(convs, parameters, (graph, {"a": x, "b": x[: graph.num_nodes("b")]}))[
        "b"
    ]


def create_dgl_case(case: Case, layer: str, inputs: Tensors) -> tuple[Any, Callable[[], torch.Tensor]]:
    """Returns a module with the parameter names of shardsage's layer, and its forward pass."""
    graph, edge_weight = case.graph, inputs.get("edge_weight")
    x: Any = (inputs["x"], inputs["x_dst"]) if "x_dst" in inputs else inputs["x"]
    is_pair = isinstance(x, tuple) and layer != "graphconv"
    dimensions = tuple(side.shape[1] for side in x) if is_pair else case.in_features
    head_shape = (case.out_features // case.heads, case.heads)
    module: Any = torch.nn.Module()
    if layer == "gat-edges":
        module = EdgeGATConv(
            dimensions, EDGE_FEATURES, *head_shape, residual=False, allow_zero_in_degree=True
        )
        return module, lambda: module(graph, x, inputs["edge_features"])
    if layer == "gatv2-edges":
        module = GATv2Conv(dimensions, *head_shape)
        module.fc_edge = torch.nn.Linear(EDGE_FEATURES, case.out_features, bias=False)
        return module, lambda: apply_gatv2_with_edges(module, graph, x, inputs["edge_features"])
    if layer == "gatv2":
        module = GATv2Conv(dimensions, *head_shape, residual=True, allow_zero_in_degree=True)
        return module, lambda: module(graph, x)
    if layer.startswith("rgcn"):
        options = (
            {"regularizer": "basis", "num_bases": 2, "layer_norm": True} if layer == "rgcn-bases" else {}
        )
        module = RelGraphConv(case.in_features, case.out_features, len(RELATIONS), **options)
        return module, lambda: module(
            graph, x, case.etypes, None if edge_weight is None else edge_weight[:, None]
        )
    if layer in ("hetero", "typed-sage"):
        relations = split_relations(case)
        convs = HeteroGraphConv({name: SAGEConv(dimensions, case.out_features, "mean") for name in RELATIONS})
        if layer == "hetero":
            return convs, lambda: convs(relations, dict(zip("ab", x, strict=True)))["b"]
        linear = torch.nn.Linear((1 + len(RELATIONS)) * case.in_features, case.out_features)
        module.types = torch.nn.ModuleList([linear])
        return module, lambda: apply_typed_sage(linear, convs, relations, x)
    if layer == "lightgcn":
        conv = GraphConv(dimensions, dimensions, weight=False, bias=False, allow_zero_in_degree=True)
        return module, lambda: (x + conv(graph, x + conv(graph, x))) / 3
    if layer == "apply-edges":
        return module, lambda: apply_built_in_functions(case, x)
    if layer == "gat":
        module = GATConv(dimensions, *head_shape, residual=True, allow_zero_in_degree=True)
    else:
        module = create_dgl_layer(layer, dimensions, case.out_features)
    return module, lambda: module(graph, x, edge_weight=edge_weight)


def compute_relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return float((actual.double() - expected).norm() / expected.double().norm())


def run_shardsage_layer(
    case: Case, layer: str, arrays: dict[str, torch.Tensor]
) -> tuple[dict[str, torch.Tensor], float]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        src, dst = case.graph.edges()
        for key, array in (
            arrays | {"src": src.long(), "dst": dst.long(), "etypes": case.etypes.int()}
        ).items():
            array.numpy().tofile(directory / key)
        spec = {
            key: getattr(case, key)
            for key in ("kind", "heads", "weighted", "input_gradients", "passes", "seconds")
        }
        spec |= {"directory": name, "layer": layer}
        spec |= {"num_src": case.graph.num_src_nodes(), "num_dst": case.graph.num_dst_nodes()}
        (directory / "case.json").write_text(json.dumps(spec))
        seconds = float(subprocess.check_output([BIN_DIRECTORY / "bench/run_layer", directory / "case.json"]))
        return load_file(directory / "shardsage.safetensors"), seconds


def compare_layer(case: Case, layer: str) -> tuple[float, float, float]:
    """Returns the largest relative error of the output and gradients, and both libraries' seconds."""
    graph = case.graph
    inputs = {"x": torch.randn(graph.num_src_nodes(), case.in_features)}
    if case.kind == "bipartite":
        inputs["x_dst"] = torch.randn(
            graph.num_dst_nodes(), case.in_features + (0 if layer in ("gcn", "graphconv") else 3)
        )
    if case.weighted:
        inputs["edge_weight"] = torch.rand(graph.num_edges()) + 0.5
    if layer.endswith("-edges") and layer in ATTENTION_LAYERS:
        inputs["edge_features"] = torch.randn(graph.num_edges(), EDGE_FEATURES)
    grad_output = torch.randn(graph.num_dst_nodes(), case.out_features)
    actual, shardsage_seconds = run_shardsage_layer(case, layer, inputs | {"upstream": grad_output})

    for tensor in inputs.values():
        tensor.requires_grad_(case.input_gradients)
    module, forward = create_dgl_case(case, layer, inputs)
    module.load_state_dict(
        {key.removeprefix("weight/"): actual[key] for key in actual if key.startswith("weight/")}
    )
    leaves = inputs | dict(module.named_parameters())
    durations: list[float] = []
    while len(durations) < case.passes or sum(durations) < case.seconds:
        for leaf in leaves.values():
            leaf.grad = None
        start = time.perf_counter()
        result = forward().flatten(1)
        result.backward(grad_output)
        durations.append(time.perf_counter() - start)
    expected = {"result": result.detach()} | {
        f"gradient/{key}": leaf.grad for key, leaf in leaves.items() if leaf.grad is not None
    }
    error = max(compute_relative_error(actual[key], value) for key, value in expected.items())
    return error, shardsage_seconds, statistics.median_low(durations)


def create_random_cases() -> list[Case]:
    def sample_endpoints(num_src: int, num_dst: int) -> tuple[torch.Tensor, torch.Tensor]:
        # The last destinations get no edge.
        pairs = torch.randperm(num_src * (num_dst - 5))[:2000]
        return pairs % num_src, pairs // num_src

    graphs = [
        dgl.graph(sample_endpoints(300, 300), num_nodes=300),
        dgl.create_block(sample_endpoints(400, 120), num_src_nodes=400, num_dst_nodes=120),
        dgl.heterograph({("a", "to", "b"): sample_endpoints(150, 220)}, {"a": 150, "b": 220}),
    ]
    return [
        Case("random", graph, in_features, out_features, weighted)
        for graph in graphs
        for in_features, out_features, weighted in [(19, 70, False), (70, 19, True), (20, 20, False)]
    ]


def load_graph(directory: Path) -> Any:
    edges = torch.from_numpy(np.load(directory / "edges.npy"))
    return dgl.graph(
        tuple(torch.cat([edges, edges.flip(0)], 1)), num_nodes=len(np.load(directory / "labels.npy"))
    )


def check_run(run: Path, data: Path) -> float:
    """Returns the relative error of `shardsage predict` against DGL's layers with the run's weights."""
    config = json.loads((run / "config.json").read_text())
    dense_path = data / "features.npy"
    h = torch.from_numpy(
        np.load(dense_path) if dense_path.exists() else scipy.sparse.load_npz(data / "features.npz").toarray()
    )
    if config["normalize-features"] == "rows":
        h = torch.nn.functional.normalize(h, p=1)
    graph = dgl.to_simple(load_graph(data))
    # The LSTM aggregator depends on the neighbor order, so sort by id.
    src, dst = graph.edges(order="srcdst")
    graph = dgl.graph((src, dst), num_nodes=len(h))
    kind = config["aggregator"]
    if config["model"] == "gcn":
        kind, graph = "graphconv", graph.remove_self_loop().add_self_loop()
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(
            [BIN_DIRECTORY / "shardsage", "predict", run, "--out", f"{directory}/p.npy", "--ranks", "2"],
            check=True,
        )
        actual = torch.from_numpy(np.load(f"{directory}/p.npy"))
    dimensions = [h.shape[1], *[config["hidden"]] * config["fanout"].count(","), actual.shape[1]]
    model = torch.nn.Module()
    model.layers = torch.nn.ModuleList(
        create_dgl_layer(kind, in_size, out_size)
        for in_size, out_size in zip(dimensions, dimensions[1:], strict=False)
    )
    model.load_state_dict(load_file(run / "model.safetensors"))
    with torch.no_grad():
        for index, layer in enumerate(model.layers):
            h = layer(graph, h.relu() if index else h)
    return compute_relative_error(actual, h)


def check_layers(args: argparse.Namespace) -> None:
    if args.run:
        errors = {f"predict {args.run}": check_run(args.run, args.data)}
    else:
        errors = {
            f"{layer} on a {case}": compare_layer(case, layer)[0]
            for layer in args.layers
            for case in create_random_cases()
            if case.supports(layer)
        }
    for name, error in errors.items():
        print(f"{error:.1e}  {name}")
    if not all(error < TOLERANCE for error in errors.values()):
        sys.exit(f"relative error {max(errors.values()):.1e} exceeds the tolerance {TOLERANCE}")


def time_layers(args: argparse.Namespace) -> None:
    small = dgl.to_simple(load_graph(args.small))
    seeds = torch.from_numpy(np.load(args.large / "train.npy"))
    sampler = dgl.dataloading.NeighborSampler([5, 10, 15])
    graph = load_graph(args.large).formats("csc")
    _, _, blocks = sampler.sample(graph, seeds[torch.randperm(len(seeds))[:1024]])
    # Rebuilt without the sampler's data, so that DGL may cache every sparse format that it needs.
    first, second = (dgl.create_block(b.edges(), b.num_src_nodes(), b.num_dst_nodes()) for b in blocks[:2])
    cases = [
        Case("small graph, 64 to 64", small, 64, 64, passes=5, seconds=0.5),
        Case("first block, 100 to 256", first, 100, 256, input_gradients=False, passes=4, seconds=0.5),
        Case("second block, 256 to 256", second, 256, 256, passes=4, seconds=0.5),
    ]
    for case in cases:
        graph = case.graph
        nodes = f"{graph.num_src_nodes()} to {graph.num_dst_nodes()} nodes"
        print(f"{case.name}: {nodes}, {graph.num_edges()} edges")
    print("| Layer | Input | shardsage, ms | DGL, ms | Speed-up |\n| --- | --- | --- | --- | --- |")
    for layer in args.layers:
        for case in cases:
            _, shardsage_seconds, dgl_seconds = compare_layer(case, layer)
            cells = f"{1e3 * shardsage_seconds:.2f} | {1e3 * dgl_seconds:.2f}"
            print(f"| {layer} | {case.name} | {cells} | {dgl_seconds / shardsage_seconds:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    check_parser = commands.add_parser(
        "check", help="compare the values of single layers, or of a trained run"
    )
    check_parser.add_argument("--layers", nargs="+", default=LAYERS + ATTENTION_LAYERS + OTHER_LAYERS)
    check_parser.add_argument("--run", type=Path)
    check_parser.add_argument("--data", type=Path, help="the run's graph, in the native layout")
    check_parser.set_defaults(action=check_layers)
    time_parser = commands.add_parser("time", help="time forward plus backward")
    time_parser.add_argument("--small", type=Path, required=True)
    time_parser.add_argument("--large", type=Path, required=True)
    time_parser.add_argument("--layers", nargs="+", default=LAYERS)
    time_parser.set_defaults(action=time_layers)
    args = parser.parse_args()
    torch.manual_seed(0)
    args.action(args)


if __name__ == "__main__":
    main()
