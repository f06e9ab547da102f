"""Times typed GraphSAGE in DGL, as HeteroGraphConv over SAGEConv layers.

--layer custom computes the same function from DGL's operators with less work: it applies one self weight for
each node type, where HeteroGraphConv applies one for each relation.
"""

import argparse
from typing import Any

import dgl
import dgl.graphbolt as gb
import job
import torch
import typed_job
from dgl.nn import HeteroGraphConv, SAGEConv
from typed_job import Relation

Features = dict[str, torch.Tensor]


class TypedSageConv(torch.nn.Module):
    def __init__(self, relations: list[Relation], in_features: dict[str, int], out_features: int) -> None:
        super().__init__()
        self.fc_self = torch.nn.ModuleDict(
            {name: torch.nn.Linear(dimension, out_features) for name, dimension in in_features.items()}
        )
        self.fc_neigh = torch.nn.ModuleDict(
            {name: torch.nn.Linear(in_features[source], out_features, False) for source, name, _ in relations}
        )

    def forward(self, block: Any, h: Features) -> Features:
        counts = {name: block.num_dst_nodes(name) for name in block.dsttypes}
        out = {name: self.fc_self[name](h[name][:count]) for name, count in counts.items() if count > 0}
        for source, name, destination in block.canonical_etypes:
            if block.num_edges(name) > 0:
                mean = dgl.ops.copy_u_mean(block[name], h[source])
                out[destination] = out[destination].addmm_(mean, self.fc_neigh[name].weight.T)
        return out


def create_library_layer(relations: list[Relation], in_features: dict[str, int], out_features: int) -> Any:
    return HeteroGraphConv(
        {
            name: SAGEConv((in_features[source], in_features[destination]), out_features, "mean")
            for source, name, destination in relations
        }
    )


def create_classic_loader(
    graph: Any, features: Features, train: torch.Tensor, labels: torch.Tensor, args: argparse.Namespace
) -> tuple[Any, Any]:
    sampler = dgl.dataloading.NeighborSampler(args.fanout[::-1])
    loader = dgl.dataloading.DataLoader(
        graph, {"paper": train}, sampler, batch_size=args.batch_size, shuffle=True
    )

    def unpack_batch(batch: Any) -> tuple[Any, Features, torch.Tensor]:
        input_nodes, seeds, blocks = batch
        inputs = {name: features[name].index_select(0, ids) for name, ids in input_nodes.items()}
        return blocks, inputs, labels[seeds["paper"]]

    return loader, unpack_batch


def create_graphbolt_loader(
    graph: Any, features: Features, train: torch.Tensor, labels: torch.Tensor, args: argparse.Namespace
) -> tuple[Any, Any]:
    store = gb.BasicFeatureStore(
        {("node", name, "x"): gb.TorchBasedFeature(x) for name, x in features.items()}
    )
    items = gb.ItemSetDict({"paper": gb.ItemSet((train, labels[train]), names=("seeds", "labels"))})
    fanouts = [torch.full((len(graph.etypes),), fanout) for fanout in args.fanout[::-1]]
    pipe = gb.ItemSampler(items, batch_size=args.batch_size, shuffle=True)
    pipe = pipe.sample_neighbor(gb.from_dglgraph(graph), fanouts)
    loader = gb.DataLoader(pipe.fetch_feature(store, node_feature_keys=dict.fromkeys(features, ["x"])))

    def unpack_batch(batch: Any) -> tuple[Any, Features, torch.Tensor]:
        return batch.blocks, {name: x for (name, _), x in batch.node_features.items()}, batch.labels["paper"]

    return loader, unpack_batch


def main() -> None:
    loader_factories = {"classic": create_classic_loader, "graphbolt": create_graphbolt_loader}
    parser = job.create_parser(__doc__)
    parser.add_argument("--loader", choices=loader_factories, default="classic")
    layer_factories = {"library": create_library_layer, "custom": TypedSageConv}
    parser.add_argument("--layer", choices=layer_factories, default="library")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    features = typed_job.load_by_type(args.directory, "features")
    graph = dgl.heterograph(
        {relation: tuple(edges) for relation, edges in typed_job.load_relations(args.directory).items()},
        {name: len(x) for name, x in features.items()},
    )
    relations = graph.canonical_etypes
    if args.loader == "classic":
        graph = graph.formats("csc")
    train, labels = (typed_job.load_tensor(args.directory / f"{name}.npy") for name in ("train", "labels"))
    loader, unpack_batch = loader_factories[args.loader](graph, features, train, labels, args)
    del graph
    layers = torch.nn.ModuleList(
        layer_factories[args.layer](relations, *dimensions)
        for dimensions in typed_job.list_layer_dimensions(args, features, int(labels.max()) + 1)
    )

    def forward(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        blocks, h, batch_labels = unpack_batch(batch)
        for layer, block in zip(layers[:-1], blocks, strict=False):
            h = {
                name: torch.nn.functional.dropout(x.relu_(), args.dropout)
                for name, x in layer(block, h).items()
            }
        return layers[-1](blocks[-1], h)["paper"], batch_labels

    job.print_result(
        f"dgl {dgl.__version__} {args.loader}, {args.layer} layers",
        job.time_training(layers, loader, forward, args),
    )


if __name__ == "__main__":
    main()
