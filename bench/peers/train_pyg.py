"""Times GraphSAGE or GAT training in PyG, with pyg-lib's sampler, sparse matmuls and per-layer trimming."""

from typing import Any

import job
import torch
import torch_geometric
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GATConv, SAGEConv


def build_adjacency(batch: Any, hop_count: int) -> torch.Tensor:
    """Returns the edges of the first `hop_count` hops as a (destinations, sources) CSR matrix."""
    src, dst = batch.edge_index[:, : sum(batch.num_sampled_edges[:hop_count])]
    size = sum(batch.num_sampled_nodes[:hop_count]), sum(batch.num_sampled_nodes[: hop_count + 1])
    indptr = torch_geometric.index.index2ptr(dst, size[0])
    return torch.sparse_csr_tensor(indptr, src, torch.ones(len(src), device=src.device), size)


def main() -> None:
    parser = job.create_parser(__doc__)
    parser.add_argument("--workers", type=int, default=0)
    job.add_model_options(parser)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    data = job.load_arrays(args.directory)
    graph = Data(x=data["features"], y=data["labels"], edge_index=data.pop("edges"))
    loader = NeighborLoader(
        graph,
        args.fanout,
        input_nodes=data["train"],
        batch_size=args.batch_size,
        shuffle=True,
        num_workers=args.workers,
    )
    dimensions = job.compute_layer_dimensions(args, graph.num_features, int(graph.y.max()) + 1)
    is_gat = args.model == "gat"
    layers = [
        GATConv(in_features, args.hidden // args.heads, args.heads, add_self_loops=False, residual=True)
        if is_gat
        else SAGEConv(in_features, out_features)
        for in_features, out_features in dimensions
    ]
    head = torch.nn.Linear(args.hidden, dimensions[-1][1]) if is_gat else torch.nn.Identity()
    model = torch.nn.ModuleList([*layers, head]).to(args.device)

    def forward(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        batch = batch.to(args.device)
        h = batch.x
        for hop_count, layer in zip(range(len(layers), 0, -1), layers, strict=True):
            if is_gat:
                edges = batch.edge_index[:, : sum(batch.num_sampled_edges[:hop_count])]
            else:
                edges = build_adjacency(batch, hop_count)
            h = layer((h, h[: sum(batch.num_sampled_nodes[:hop_count])]), edges)
            if hop_count > 1 or is_gat:
                h = torch.nn.functional.dropout(h.relu_(), args.dropout)
        return head(h), batch.y[: batch.batch_size]

    job.print_result(f"pyg {torch_geometric.__version__}", job.time_training(model, loader, forward, args))


if __name__ == "__main__":
    main()
