"""Times GraphSAGE or GAT training on one machine with DGL's DataLoader or with GraphBolt."""

import argparse
from typing import Any

import dgl
import dgl.graphbolt as gb
import job
import torch
from dgl_model import Gat, Sage


def create_classic_loader(
    graph: Any, data: dict[str, torch.Tensor], args: argparse.Namespace
) -> tuple[Any, Any]:
    sampler = dgl.dataloading.NeighborSampler(args.fanout[::-1])
    loader = dgl.dataloading.DataLoader(
        graph, data["train"], sampler, batch_size=args.batch_size, shuffle=True, num_workers=args.workers
    )

    def unpack_batch(batch: Any) -> tuple[Any, torch.Tensor, torch.Tensor]:
        input_nodes, seeds, blocks = batch
        return blocks, data["features"].index_select(0, input_nodes), data["labels"][seeds]

    return loader, unpack_batch


def create_graphbolt_loader(
    graph: Any, data: dict[str, torch.Tensor], args: argparse.Namespace
) -> tuple[Any, Any]:
    indptr, indices, _ = graph.adj_tensors("csc")
    feature_store = gb.BasicFeatureStore({("node", None, "x"): gb.TorchBasedFeature(data["features"])})
    items = gb.ItemSet((data["train"].int(), data["labels"][data["train"]]), names=("seeds", "labels"))
    pipe = gb.ItemSampler(items, batch_size=args.batch_size, shuffle=True)
    pipe = pipe.sample_neighbor(gb.fused_csc_sampling_graph(indptr.int(), indices.int()), args.fanout[::-1])
    loader = gb.DataLoader(
        pipe.fetch_feature(feature_store, node_feature_keys=["x"]), num_workers=args.workers
    )
    return loader, lambda batch: (batch.blocks, batch.node_features["x"], batch.labels)


def main() -> None:
    loader_factories = {"classic": create_classic_loader, "graphbolt": create_graphbolt_loader}
    parser = job.create_parser(__doc__)
    parser.add_argument("--loader", choices=loader_factories, default="graphbolt")
    parser.add_argument("--workers", type=int, default=0)
    job.add_model_options(parser)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    data = job.load_arrays(args.directory)
    graph = dgl.graph(tuple(data.pop("edges")), num_nodes=len(data["labels"])).formats("csc")
    loader, unpack_batch = loader_factories[args.loader](graph, data, args)
    class_count = int(data["labels"].max()) + 1
    dimensions = job.compute_layer_dimensions(args, data["features"].shape[1], class_count)
    model = (
        Sage(dimensions, args.dropout)
        if args.model == "sage"
        else Gat(dimensions, args.hidden, args.heads, args.dropout)
    )

    def forward(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        blocks, features, labels = unpack_batch(batch)
        return model(blocks, features), labels

    job.print_result(f"dgl {dgl.__version__} {args.loader}", job.time_training(model, loader, forward, args))


if __name__ == "__main__":
    main()
