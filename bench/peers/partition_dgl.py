"""Times DGL's partition_graph, balancing training nodes and edges, including the write of its files."""

import argparse
import ctypes
import sys
import time
from pathlib import Path
from typing import Any

import dgl
import job
import numpy as np
import torch
from numpy.typing import NDArray

DGL_METIS_OPTIONS = {"NIPARTS": 6, "NITER": 7, "ONDISK": 11, "DROPEDGES": 20}  # all set to 1


def call_metis_32_bit(
    graph: Any, part_count: int, weights: Any, _mode: str, _minimize_cut: bool
) -> NDArray[np.int64]:
    """Calls METIS with DGL's options. DGL's own binding rejects conda-forge's 32-bit METIS build."""
    indptr, indices, _ = graph.adjacency_matrix_tensors(0, True, "csr")[2:]
    node_count = len(indptr) - 1
    weights = dgl.backend.zerocopy_from_dgl_ndarray(weights)
    options = np.full(40, -1, np.int32)
    options[list(DGL_METIS_OPTIONS.values())] = 1
    assignment = np.empty(node_count, np.int32)
    arguments = [
        [node_count],
        [len(weights) // node_count],
        indptr,
        indices,
        weights,
        None,
        None,
        [part_count],
        None,
        None,
        options,
        [0],
        assignment,
    ]
    arrays = [None if value is None else np.asarray(value, np.int32) for value in arguments]
    metis = ctypes.CDLL(f"{sys.prefix}/lib/libmetis.so")
    if metis.METIS_PartGraphKway(*(None if array is None else array.ctypes for array in arrays)) != 1:
        raise RuntimeError("METIS failed")
    return assignment.astype(np.int64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--parts", type=int, default=4)
    args = parser.parse_args()

    dgl.partition._CAPI_DGLMetisPartition_Hetero = call_metis_32_bit
    start = time.perf_counter()
    data = job.load_arrays(args.directory)
    graph = dgl.graph(tuple(data.pop("edges")), num_nodes=len(data["labels"]))
    train_mask = torch.zeros(graph.num_nodes(), dtype=torch.bool).index_fill_(0, data["train"], True)
    graph.ndata.update(x=data["features"], y=data["labels"], train_mask=train_mask)
    original_ids, _ = dgl.distributed.partition_graph(
        graph,
        "graph",
        args.parts,
        str(args.output_directory),
        balance_ntypes=train_mask,
        balance_edges=True,
        return_mapping=True,
    )
    seconds = time.perf_counter() - start

    partition_book = dgl.distributed.load_partition_book(str(args.output_directory / "graph.json"), 0)[0]
    assignment = torch.empty(graph.num_nodes(), dtype=torch.int16)
    assignment[original_ids] = partition_book.nid2partid(torch.arange(graph.num_nodes())).short()
    src, dst = graph.edges()
    job.print_result(
        f"dgl {dgl.__version__} partition_graph",
        {
            "seconds": seconds,
            "cut_percent": 100 * (assignment[src] != assignment[dst]).sum().item() / len(src),
            "disk_mib": sum(
                path.stat().st_size for path in args.output_directory.rglob("*") if path.is_file()
            )
            / 2**20,
        },
    )


if __name__ == "__main__":
    main()
