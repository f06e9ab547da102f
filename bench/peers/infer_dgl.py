"""Times exact GraphSAGE inference as one full-graph forward pass, which is DGL's fastest method."""

import time

import dgl
import job
import torch
from dgl_model import Sage


def main() -> None:
    args = job.create_parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    data = job.load_arrays(args.directory)
    graph = dgl.graph(tuple(data.pop("edges").int()), num_nodes=len(data["labels"])).formats("csc")
    model = Sage(
        job.compute_layer_dimensions(args, data["features"].shape[1], int(data["labels"].max()) + 1), 0.0
    ).eval()
    start = time.perf_counter()
    with torch.no_grad():
        model([graph] * len(args.fanout), data["features"])
    job.print_result(f"dgl {dgl.__version__} inference", {"seconds": time.perf_counter() - start})


if __name__ == "__main__":
    main()
