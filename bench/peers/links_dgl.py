"""Times link prediction with DGL's edge-prediction sampler, as the baseline for `train --task link`."""

import time

import dgl
import job
import torch
from dgl_model import Sage

TRAIN_FRACTION = 0.85


def build_training_graph(edges: torch.Tensor, node_count: int) -> dgl.DGLGraph:
    """Returns a graph of 2n directed edges, in which edge i + n is the reverse of edge i."""
    pairs = edges[:, edges[0] < edges[1]].long()
    keys = (pairs[0] * node_count + pairs[1]).unique()
    keys = keys[torch.rand(len(keys)) < TRAIN_FRACTION]
    low, high = keys // node_count, keys % node_count
    return dgl.graph((torch.cat([low, high]), torch.cat([high, low])), num_nodes=node_count)


def main() -> None:
    args = job.create_parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    data = job.load_arrays(args.directory)
    features = data["features"]
    graph = build_training_graph(data["edges"], len(features))
    edge_count = graph.num_edges() // 2
    sampler = dgl.dataloading.as_edge_prediction_sampler(
        dgl.dataloading.NeighborSampler(args.fanout[::-1]),
        exclude="reverse_id",
        reverse_eids=torch.arange(2 * edge_count).roll(edge_count),
        negative_sampler=dgl.dataloading.negative_sampler.Uniform(1),
    )
    batches = iter(
        dgl.dataloading.DataLoader(
            graph, torch.arange(edge_count), sampler, batch_size=args.batch_size, shuffle=True
        )
    )
    model = Sage(job.compute_layer_dimensions(args, features.shape[1], args.hidden), args.dropout)
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)

    def run_step() -> float:
        input_nodes, positive_graph, negative_graph, blocks = next(batches)
        h = model(blocks, features.index_select(0, input_nodes))
        positive_scores, negative_scores = (
            dgl.ops.u_dot_v(pairs, h, h) for pairs in (positive_graph, negative_graph)
        )
        loss = torch.nn.functional.softplus(torch.cat([-positive_scores, negative_scores])).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return float(loss)

    for _ in range(job.WARM_UP_STEPS):
        run_step()
    start = time.perf_counter()
    losses = [run_step() for _ in range(args.steps)]
    throughput = args.steps * args.batch_size / (time.perf_counter() - start)
    job.print_result(f"dgl {dgl.__version__} links", {"edges_per_s": throughput, "loss": losses[-1]})


if __name__ == "__main__":
    main()
