"""Builds the readers with libFuzzer, ASan and UBSan, and fuzzes each of them.

./dev run python tests/fuzz/run.py [--seconds 60] [TARGET...]
"""

import argparse
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIRECTORY = ROOT / "build" / "fuzz"
PREFIX = Path(sys.prefix)
COMPILER_COMMAND = [
    "clang++-22",
    "-std=c++20",
    "--target=x86_64-conda-linux-gnu",
    f"--sysroot={PREFIX}/x86_64-conda-linux-gnu/sysroot",
    f"--gcc-toolchain={PREFIX}",
    "-fsanitize=fuzzer,address,undefined",
    "-fno-sanitize-recover=all",
    "-gline-tables-only",
]
LIBRARIES = ["arrow", "parquet", "zip", "yaml-cpp", "utf8proc", "fmt", "gomp", "xxhash", "crc32c"]


def encode_npy(values, dtype=None, order="C"):
    buffer = io.BytesIO()
    np.save(buffer, np.array(values, dtype, order=order))
    return buffer.getvalue()


def encode_npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def encode_parquet():
    index = '{"index_columns": [{"kind": "range", "name": "id", "start": 1, "stop": 3, "step": 1}]}'
    columns = {
        "x": [[1.0], None],
        "tags": [["a"], []],
        "opened": pa.array([1, 2], pa.date32()),
        "label": ["a", "b"],
    }
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns, metadata={"pandas": index}), buffer, compression="none")
    return buffer.getvalue()


def make_csr_files(prefix):
    arrays = {"data": [1.0, 2.0], "indices": [1, 2], "indptr": [0, 1, 2, 2], "shape": [3, 3]}
    return {f"{prefix}_{name}.npy": encode_npy(values) for name, values in arrays.items()}


EDGES_CSV = "src,dst\na,b\nb,c\n"
NODES_CSV = (
    'id,age,city,feat,label,split\na,1.5,Köln,"[1,2]",x;y,train\nb,2,Köln,"[3,4]",y,test\nc,3,Oslo,"5,6",,\n'
)
# Each target's files, with their seed corpus contents.
TARGETS = {
    "edge_table": {"edges.csv": 'A title\n# note\nsrc;dst;weight;split\r\n"a";b;0,5;train\r\nb;c;2;test\r\n'},
    "edge_list": {"edges.txt": '# From To\n1  2\n"2"\t3\n'},
    "utf16": {"edges.csv": EDGES_CSV.encode("utf-16")},
    "node_table": {"nodes.csv": NODES_CSV, "edges.csv": EDGES_CSV},
    "number_labels": {
        "labels.csv": "id,label,test_mask\na,1.0,True\nb,-1,0\nc,2,1\n",
        "edges.csv": EDGES_CSV,
    },
    "json": {"features.json": '{"a": [0, 2], "b": [], "c": [1]}', "edges.csv": EDGES_CSV},
    "linqs": {"g.content": "1\t0\t1\tx\n2\t1\t0\ty\n", "g.cites": "1\t2\n"},
    "matrix_market": {"g.mtx": "%%MatrixMarket matrix coordinate real symmetric\n%\n3 3 2\n2 1 0.5\n3 2 1\n"},
    "metis": {"g.graph": "% note\n4 2 11 1\n5 2 1\n5 1 1 3 2\n5 2 2\n5\n"},
    "npy": {
        "edges.npy": encode_npy([[0, 1, 2], [1, 2, 0]], ">i4", "F"),
        "features.npy": encode_npy([[1, 2], [3, 4], [5, 6]], "f2"),
        "labels.npy": encode_npy(["a", "é", "a"]),
        "train.npy": encode_npy([True, False, True]),
        "test_edges.npy": encode_npy([[0, 1]], "u1"),
    },
    "sparse": {**make_csr_files("adj"), **make_csr_files("attr"), **make_csr_files("labels")},
    "npz": {"g.npz": encode_npz(edges=[[0, 1]], node_labels=[0, 1])},
    "ogb": {
        "raw/edge.csv": "0,1\n1,2\n",
        "raw/num-node-list.csv": "3\n",
        "raw/node-feat.csv": "0.5,1\n2,3\n4,5\n",
        "raw/node-label.csv": "0\nnan\n1\n",
        "split/time/train.csv": "0\n2\n",
    },
    "ogb_typed": {
        "raw/num-node-dict.csv": "a,p\n2,3\n",
        "raw/triplet-type-list.csv": "a,w,p\n",
        "raw/relations/a___w___p/edge.csv": "0,2\n1,0\n",
        "raw/relations/a___w___p/edge_reltype.csv": "0\n1\n",
        "raw/relations/a___w___p/edge-feat.csv": "1\n2\n",
        "raw/node-feat/p/node-feat.csv": "1\n2\n3\n",
        "raw/node-label/p/node-label.csv": "1\n0\n1\n",
        "split/t/p/train.csv": "0\n",
    },
    "graphsaint": {
        "edges.npy": encode_npy([[0, 1, 2], [1, 2, 0]]),
        "class_map.json": '{"0": [1, 0], "2": [0, 1]}',
        "role.json": '{"tr": [0], "te": [2]}',
    },
    "encoders": {
        "nodes.csv": "id,opened,price,tags,zip,label\n"
        "a,13/01/2024 9:30 PM,$1.5,\"['p', 'q']\",007,x\nb,,2%,p|q,100,y\n",
        "edges.csv": EDGES_CSV,
    },
    "times": {
        "edges.csv": "user_id,item_id,date\n1,1,2024-01-01T09:30:00.5+01:00\n2,1,1700000000\n2,2,2024-02-01\n"
    },
    "parts": {"edges/day=a%20b/part-0.csv": EDGES_CSV, "edges/day=c/part-1.csv": "c,d\n"},
    "parquet": {"nodes.parquet": encode_parquet(), "edges.csv": "src,dst\n1,2\n"},
    "schema": {
        "graph.yaml": "nodes:\n  n: {file: n.csv, time-column: t, foreign-keys: {up: n}, "
        "column-types: {x: text}}\n  m: {}\n"
        "edges: {e: {file: e.csv, src-type: n, dst-type: m, type-column: k, feature-columns: [k]}}\n"
        "targets: {file: t.csv, node-type: n}\n",
        "n.csv": "id,up,t,x\n1,2,5,a b\n2,,6,c\n",
        "e.csv": "src,dst,k\n1,a,r\n2,a,s\n",
        "t.csv": "id,timestamp,label\n1,7,0\n2,8,1\n",
    },
    "dgl": {
        "meta.yaml": "edge_data:\n- file_name: e.csv\nnode_data:\n- file_name: n.csv\n",
        "e.csv": "src_id,dst_id\n0,1\n",
        "n.csv": 'node_id,feat,train_mask,label\n0,"1,2",True,0\n1,"3,4",False,1\n',
    },
}


def compile_source(source):
    object_path = BUILD_DIRECTORY / f"{source.parent.name}_{source.stem}.o"
    includes = [
        *(f"-I{root}" for root in ROOT.glob("build/include/*")),
        f"-I{ROOT}/tests",
        f"-isystem{PREFIX}/include",
    ]
    flags = ["-D_GLIBCXX_ASSERTIONS", "-w", *includes]
    subprocess.run(["ccache", *COMPILER_COMMAND, *flags, "-c", source, "-o", object_path], check=True)
    return object_path


def build_fuzzer():
    patterns = ["base/*.cpp", "io/**/*.cpp", "ingest/**/*.cpp", "tests/fuzz/readers.cpp"]
    sources = [path for pattern in patterns for path in ROOT.glob(pattern) if not path.name.startswith("no_")]
    BUILD_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_source, sources))
    libraries = [f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", *(f"-l{name}" for name in LIBRARIES)]
    subprocess.run(
        [*COMPILER_COMMAND, "-fuse-ld=mold", *objects, *libraries, "-o", BUILD_DIRECTORY / "readers"],
        check=True,
    )


def fuzz_target(target, seconds):
    files = TARGETS[target]
    corpus = BUILD_DIRECTORY / target
    corpus.mkdir(exist_ok=True)
    seed = b"<FILE>".join(text.encode() if isinstance(text, str) else text for text in files.values())
    (corpus / "seed").write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-malloc_limit_mb=512", "-max_len=4096"]
    result = subprocess.run(
        [BUILD_DIRECTORY / "readers", corpus, *limits, f"-artifact_prefix={corpus}-"],
        env={**os.environ, "SHARDSAGE_FUZZ_FILES": ",".join(files)},
        capture_output=True,
        text=True,
        errors="replace",
    )
    report = [line for line in result.stderr.splitlines() if not line.startswith("#")]
    print(f"{target}:", "\n".join(report[-60:] if result.returncode else report[-1:]), flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="time limit per target")
    args = parser.parse_args()
    build_fuzzer()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(lambda target: fuzz_target(target, args.seconds), args.targets or TARGETS))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
