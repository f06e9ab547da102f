"""Times DistDGL with one server and one trainer per partition, connected by TCP over loopback.

Each simulated machine mounts a private /dev/shm, which requires root. --batch-size is the
global batch, and --threads is per trainer.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import dgl
import job
import torch
import torch.distributed as dist
from dgl_model import Sage

FIRST_PORT = 30050


def launch_machines(config: Path) -> None:
    part_count = json.loads(config.read_text())["num_parts"]
    with tempfile.NamedTemporaryFile("w") as ip_config:
        ip_config.writelines(f"127.0.0.1 {FIRST_PORT + 10 * part}\n" for part in range(part_count))
        ip_config.flush()
        environment = os.environ | dict(
            DGL_DIST_MODE="distributed",
            DGL_CONF_PATH=str(config),
            DGL_IP_CONFIG=ip_config.name,
            DGL_NUM_SERVER="1",
            DGL_NUM_CLIENT=str(part_count),
            DGL_NUM_SAMPLER="0",
            DGL_GRAPH_FORMAT="csc",
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT=str(FIRST_PORT - 1),
            WORLD_SIZE=str(part_count),
            GLOO_SOCKET_IFNAME="lo",
        )
        own_command = shlex.join([sys.executable, *sys.argv])
        script = (
            f"mount -t tmpfs tmpfs /dev/shm; DGL_ROLE=server OMP_NUM_THREADS=1 {own_command} & "
            f"DGL_ROLE=client {own_command}"
        )
        command = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script]
        machines = [
            subprocess.Popen(command, env=environment | dict(DGL_SERVER_ID=str(part), RANK=str(part)))
            for part in range(part_count)
        ]
        sys.exit(max(machine.wait() for machine in machines))


def train(args: argparse.Namespace) -> None:
    # Every machine has the same address here, so DGL cannot derive the machine id from it.
    dgl.distributed.rpc_client.get_local_machine_id = lambda _: int(os.environ["RANK"])
    dgl.distributed.initialize(os.environ["DGL_IP_CONFIG"])  # does not return in a server process
    torch.set_num_threads(args.threads)
    dist.init_process_group("gloo")
    graph = dgl.distributed.DistGraph("graph", part_config=os.environ["DGL_CONF_PATH"])
    seeds = dgl.distributed.node_split(graph.ndata["train_mask"], graph.get_partition_book())
    loader = dgl.dataloading.DistNodeDataLoader(
        graph,
        seeds,
        dgl.dataloading.NeighborSampler(args.fanout[::-1]),
        batch_size=args.batch_size // dist.get_world_size(),
        shuffle=True,
    )
    class_count = int(graph.ndata["y"][torch.arange(graph.num_nodes())].max()) + 1
    model = torch.nn.parallel.DistributedDataParallel(
        Sage(job.compute_layer_dimensions(args, graph.ndata["x"].shape[1], class_count), args.dropout)
    )

    def forward(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        input_nodes, output_nodes, blocks = batch
        return model(blocks, graph.ndata["x"][input_nodes]), graph.ndata["y"][output_nodes]

    measurements = job.time_training(model, loader, forward, args)
    total_throughput = torch.tensor(measurements["seeds_per_s"])
    dist.all_reduce(total_throughput)
    if dist.get_rank() == 0:
        job.print_result(
            f"distdgl {dgl.__version__} x{dist.get_world_size()}",
            measurements | {"seeds_per_s": total_throughput.item()},
        )


def main() -> None:
    parser = job.create_parser(__doc__)
    parser.set_defaults(threads=1)
    args = parser.parse_args()
    if "DGL_ROLE" in os.environ:
        train(args)
    else:
        launch_machines(args.directory / "graph.json")


if __name__ == "__main__":
    main()
