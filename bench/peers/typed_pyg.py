"""Times typed GraphSAGE in PyG, with pyg-lib's sampler, sparse matmuls and per-layer trimming.

With --targets, it samples in time and has shardsage's temporal model: a linear encoder per node type, the
messages relu(source + an embedding of the edge's age), and a linear classifier. Its means are unweighted,
which costs less than shardsage's weights by age and degree.
"""

import argparse
from typing import Any

import job
import torch
import torch_geometric
import typed_job
from torch_geometric.data import HeteroData
from torch_geometric.loader import NeighborLoader
from typed_job import Relation

Features = dict[str, torch.Tensor]
AGE_BUCKET_COUNT = 128


def compute_age_buckets(batch: Any, relation: Relation) -> torch.Tensor:
    """Quantizes the logarithm of each edge's age. An edge has the time of its source, if that has one."""
    sources = batch[relation[0]]
    src = batch[relation].edge_index[0]
    if "time" not in sources:
        return torch.zeros_like(src)
    ages = batch["customer"].seed_time[sources.batch[src]] - sources.time[src]
    return ages.log1p().mul_(4).long()


class TypedSageConv(torch.nn.Module):
    """For each node type, one self weight plus a weighted mean for each relation."""

    def __init__(
        self, relations: list[Relation], has_times: bool, in_features: dict[str, int], out_features: int
    ) -> None:
        super().__init__()
        self.fc_self = torch.nn.ModuleDict(
            {name: torch.nn.Linear(dimension, out_features) for name, dimension in in_features.items()}
        )
        self.fc_neigh = torch.nn.ModuleDict(
            {name: torch.nn.Linear(in_features[source], out_features, False) for source, name, _ in relations}
        )
        self.age_tables = torch.nn.ParameterDict(
            {
                name: torch.zeros(AGE_BUCKET_COUNT, in_features[source])
                for source, name, _ in relations
                if has_times
            }
        )

    def forward(
        self, batch: Any, hop_count: int, h: Features, ages: dict[Relation, torch.Tensor]
    ) -> Features:
        """Computes the nodes that precede hop `hop_count`, from the edges of that many hops."""
        counts = {name: sum(batch[name].num_sampled_nodes[:hop_count]) for name in h}
        out = {name: self.fc_self[name](h[name][:count]) for name, count in counts.items() if count > 0}
        for relation in batch.edge_types:
            source, name, destination = relation
            src, dst = batch[relation].edge_index[:, : sum(batch[relation].num_sampled_edges[:hop_count])]
            if len(src) == 0:
                continue
            if ages:
                age_terms = self.age_tables[name].index_select(0, ages[relation][: len(src)])
                messages = h[source].index_select(0, src).add_(age_terms).relu_()
                mean = torch_geometric.utils.scatter(messages, dst, 0, counts[destination], "mean")
            else:
                indptr = torch_geometric.index.index2ptr(dst, counts[destination])
                shape = counts[destination], len(h[source])
                adjacency = torch.sparse_csr_tensor(indptr, src, torch.ones(len(src)), shape)
                mean = torch.sparse.mm(adjacency, h[source], "mean")
            out[destination].addmm_(mean, self.fc_neigh[name].weight.T)
        return out


def create_loader(graph: Any, args: argparse.Namespace) -> tuple[Any, str, torch.Tensor]:
    """Returns the loader, the seeds' node type, and the label of each example."""
    options = {"batch_size": args.batch_size, "shuffle": True, "num_workers": args.workers}
    if not args.targets:
        train, labels = (
            typed_job.load_tensor(args.directory / f"{name}.npy") for name in ("train", "labels")
        )
        return NeighborLoader(graph, args.fanout, ("paper", train), **options), "paper", labels[train]
    for name, times in typed_job.load_by_type(args.directory, "times").items():
        graph[name].time = times
    nodes, times, labels = typed_job.load_tensor(args.directory / f"targets-{args.targets}.npy")
    # PyG's bound on the time is inclusive.
    loader = NeighborLoader(graph, args.fanout, ("customer", nodes), times - 1, time_attr="time", **options)
    return loader, "customer", labels


def main() -> None:
    parser = job.create_parser(__doc__)
    parser.add_argument("--targets", choices=["few", "distinct"])
    parser.add_argument("--workers", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    graph = HeteroData()
    features = typed_job.load_by_type(args.directory, "features")
    graph.set_value_dict("x", features)
    graph.set_value_dict("edge_index", typed_job.load_relations(args.directory))
    loader, seed_type, labels = create_loader(graph, args)
    has_times, class_count = args.targets is not None, int(labels.max()) + 1
    dimensions = typed_job.list_layer_dimensions(args, features, class_count)
    encoders = torch.nn.ModuleDict()
    head: torch.nn.Module = torch.nn.Identity()
    if has_times:
        dimensions = [(dict.fromkeys(features, args.hidden), args.hidden)] * len(args.fanout)
        encoders.update({name: torch.nn.Linear(x.shape[1], args.hidden) for name, x in features.items()})
        head = torch.nn.Linear(args.hidden, class_count)
    layers = [TypedSageConv(graph.edge_types, has_times, *pair) for pair in dimensions]

    def forward(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        h, ages = batch.x_dict, {}
        if has_times:
            h = {name: encoders[name](x) for name, x in h.items()}
            ages = {relation: compute_age_buckets(batch, relation) for relation in batch.edge_types}
        for hop_count, layer in zip(range(len(layers), 0, -1), layers, strict=True):
            h = layer(batch, hop_count, h, ages)
            if hop_count > 1 or has_times:
                h = {name: torch.nn.functional.dropout(x.relu_(), args.dropout) for name, x in h.items()}
        return head(h[seed_type]), labels[batch[seed_type].input_id]

    model = torch.nn.ModuleList([encoders, *layers, head])
    job.print_result(f"pyg {torch_geometric.__version__}", job.time_training(model, loader, forward, args))


if __name__ == "__main__":
    main()
