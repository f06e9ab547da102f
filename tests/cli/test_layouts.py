"""Input formats: files written by NumPy, SciPy and Arrow, and published datasets."""

import bz2
import gzip
import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from conftest import run

RNG = np.random.default_rng(0)
EDGES = np.unique(RNG.integers(0, 40, (2, 150)), axis=1)
FEATURES = RNG.integers(0, 2, (40, 6)).astype(np.float32)
LABELS = np.arange(40) % 3
SPLITS = {"train": np.arange(20), "valid": np.arange(20, 30), "test": np.arange(30, 40)}
MASKS = {name: np.isin(np.arange(40), ids) for name, ids in SPLITS.items()}
ARRAYS = {"edges": EDGES, "features": FEATURES, "labels": LABELS, **SPLITS}
COUNT_KEYS = ["nodes", "edges", "self_loops", "features", "classes"]


def get_info(*args):
    return json.loads(run("info", *args, "--json").stdout)


def compute_fingerprint(source, *options):
    """Returns the store fingerprint of `source`: a hash of its graph, features, labels and split."""
    store = source.with_name(source.name + ".store")
    run("partition", source, store, "--parts", 1, "--overwrite", *options)
    return json.loads((store / "manifest.json").read_text())["fingerprint"]


def save_arrays(directory, **arrays):
    directory.mkdir()
    for name, array in arrays.items():
        if sp.issparse(array):
            sp.save_npz(directory / f"{name}.npz", array)
        else:
            np.save(directory / f"{name}.npy", array)
    return directory


@pytest.fixture(scope="module")
def expected_fingerprint(tmp_path_factory):
    return compute_fingerprint(save_arrays(tmp_path_factory.mktemp("usual") / "graph", **ARRAYS))


@pytest.mark.parametrize(
    "overrides",
    [
        {"edges": np.asfortranarray(EDGES), "features": np.asfortranarray(FEATURES)},
        {"edges": EDGES.T.copy(), "features": FEATURES.astype(bool), "labels": LABELS[:, None]},
        {"edges": EDGES.copy().T, "features": FEATURES.astype(np.float16), **MASKS},
        {name: array.astype(array.dtype.newbyteorder(">")) for name, array in ARRAYS.items()},
        {name: array.astype(np.float64) for name, array in ARRAYS.items()},
        {name: array.astype(np.int32) for name, array in ARRAYS.items()},
        {name: array.astype(np.uint8) for name, array in {**ARRAYS, **MASKS}.items()},
    ],
)
def test_fingerprint_is_independent_of_dtype_and_memory_layout(tmp_path, expected_fingerprint, overrides):
    assert (
        compute_fingerprint(save_arrays(tmp_path / "graph", **{**ARRAYS, **overrides}))
        == expected_fingerprint
    )


def test_sparse_formats_and_npz_variants_have_same_fingerprint(tmp_path):
    fingerprints = {
        compute_fingerprint(
            save_arrays(tmp_path / sparse_type.__name__, **{**ARRAYS, "features": sparse_type(FEATURES)})
        )
        for sparse_type in (sp.csr_matrix, sp.csc_array, sp.coo_matrix)
    }
    matrices = sp.csr_matrix((np.ones(EDGES.shape[1]), EDGES), (40, 40)), sp.csr_matrix(FEATURES)
    for prefixes in (("adj_", "attr_"), ("adj_matrix.", "attr_matrix.")):
        members = {
            prefix + field: getattr(matrix, field)
            for prefix, matrix in zip(prefixes, matrices, strict=True)
            for field in ("data", "indices", "indptr", "shape")
        }
        pickled = np.array({0: "a"})
        np.savez_compressed(tmp_path / "g.npz", **members, **SPLITS, labels=LABELS, class_names=pickled)
        fingerprints.add(compute_fingerprint(tmp_path / "g.npz"))
    assert len(fingerprints) == 1


@pytest.mark.parametrize("binary", [False, True])
def test_ogb_directory_and_zip_have_same_fingerprint(tmp_path, expected_fingerprint, binary):
    root = tmp_path / "arxiv"
    (root / "raw").mkdir(parents=True)
    (root / "split/time").mkdir(parents=True)
    tables = {f"split/time/{name}": ids for name, ids in SPLITS.items()}
    if binary:
        np.savez_compressed(root / "raw/data.npz", edge_index=EDGES, num_nodes_list=[40], node_feat=FEATURES)
        np.savez(root / "raw/node-label.npz", node_label=LABELS[:, None].astype(np.float32))
    else:
        tables |= {"raw/edge": EDGES.T, "raw/node-feat": FEATURES, "raw/node-label": LABELS}
        tables |= {"raw/num-node-list": [40], "raw/num-edge-list": [EDGES.shape[1]]}
    for name, values in tables.items():
        np.savetxt(root / f"{name}.csv.gz", values, fmt="%g", delimiter=",")
    with zipfile.ZipFile(tmp_path / "arxiv.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in root.rglob("*"):
            archive.write(path, path.relative_to(tmp_path))
    assert compute_fingerprint(root) == compute_fingerprint(tmp_path / "arxiv.zip") == expected_fingerprint


def test_zip64_npz_loads_and_truncated_npz_is_rejected(tmp_path, expected_fingerprint, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    path = tmp_path / "graph.npz"
    np.savez(path, edge_index=EDGES, x=FEATURES, y=LABELS, **{f"{k}_mask": v for k, v in MASKS.items()})
    assert b"PK\x06\x06" in path.read_bytes()
    assert compute_fingerprint(path) == expected_fingerprint
    path.write_bytes(path.read_bytes()[:-100])
    assert "graph.npz is corrupt" in run("info", path, ok=False).stderr


def test_csv_compressed_and_parquet_tables_have_same_fingerprint(tmp_path):
    ids = [2**53 + i for i in range(40)]
    edges = {"src": [ids[i] for i in EDGES[0]], "dst": [ids[i] for i in EDGES[1]]}
    nodes = {
        "id": ids,
        "score": (np.arange(40) ** 2 / 8).tolist(),
        "member": (LABELS == 1).tolist(),
        "city": ["Oslo", "Köln"] * 20,
        "vec": FEATURES.tolist(),
        "label": ["a", "b", "c", None] * 10,
    }
    compressors = {"csv": bytes, "csv.gz": gzip.compress, "csv.bz2": bz2.compress, "parquet": bytes}
    compressors["parquet.gz"] = gzip.compress
    fingerprints = set()
    for suffix, compress in compressors.items():
        directory = save_arrays(tmp_path / suffix)
        for name, columns in (("edges", edges), ("nodes", nodes)):
            path = directory / f"{name}.{suffix}"
            if "parquet" in suffix:
                pq.write_table(pa.table(columns), path, row_group_size=16)
            else:
                rows = [columns, *zip(*columns.values(), strict=True)]
                lines = (",".join("" if cell is None else f'"{cell}"' for cell in row) for row in rows)
                path.write_text("\n".join(lines))
            path.write_bytes(compress(path.read_bytes()))
        fingerprints.add(compute_fingerprint(directory))
    assert len(fingerprints) == 1
    statistics = get_info("--edges", directory / "edges.parquet.gz", "--nodes", tmp_path / "csv/nodes.csv")
    assert (statistics["nodes"], statistics["features"], statistics["classes"]) == (40, 10, 3)


def test_graphsaint_layout_matches_native_arrays(tmp_path: Path, expected_fingerprint: str) -> None:
    adjacency = sp.csr_matrix((np.ones(EDGES.shape[1], bool), EDGES), (40, 40))
    directory = save_arrays(tmp_path / "saint", adj_full=adjacency, adj_train=adjacency, feats=FEATURES)
    (directory / "role.json").write_text(json.dumps({name[:2]: ids.tolist() for name, ids in SPLITS.items()}))
    for labels in (LABELS, np.eye(3, dtype=int)[LABELS]):
        class_map = {str(node): labels[node].tolist() for node in reversed(range(40))}
        (directory / "class_map.json").write_text(json.dumps(class_map))
        assert compute_fingerprint(directory) == expected_fingerprint
    assert "ignored: adj_train.npz" in run("info", directory).stderr
    assert (
        get_info("--edges", directory / "adj_full.npz", "--nodes", directory / "class_map.json")["classes"]
        == 3
    )


def test_pzstd_frames_are_concatenated(tmp_path: Path) -> None:
    frames = [pa.compress(text, "zstd", asbytes=True) for text in (b"0,1\n1,", b"2\n2,3\n")]
    path = tmp_path / "edges.csv.zst"
    path.write_bytes(b"".join(struct.pack("<3I", 0x184D2A50, 4, len(frame)) + frame for frame in frames))
    assert get_info(path)["edges"] == 3


def test_ogbl_ddi_has_its_official_split(tmp_path: Path, data_directory: Path) -> None:
    for path in [data_directory / "ogbl-ddi/raw", *(data_directory / "ogbl-ddi-split").iterdir()]:
        (tmp_path / path.name).symlink_to(path)
    statistics = get_info(tmp_path)
    assert [statistics["edge_examples"][split] for split in SPLITS] == [1067911, 133489, 133489]
    assert (statistics["valid_negative_edges"], statistics["test_negative_edges"]) == (101882, 95599)


def test_truncated_gzip_is_rejected(tmp_path):
    path = tmp_path / "edges.csv.gz"
    path.write_bytes(gzip.compress("".join(f"{i},{i + 1}\n" for i in range(1000)).encode())[:-20])
    assert "edges.csv.gz" in run("info", path, ok=False).stderr


@pytest.mark.parametrize(
    ("name", "expected_counts"),
    [
        ("cora", [2708, 5278, 0, 1433, 7]),
        ("cora-linqs", [2708, 5278, 0, 1433, 7]),
        ("cora-npz", [2708, 5278, 0, 1433, 7]),
        ("citeseer", [3327, 4552, 124, 3703, 6]),
        ("tolokers", [11758, 519000, 0, 10, 2]),
        ("facebook", [22470, 170823, 179, 4714, 4]),
        ("chameleon", [2277, 31371, 50, 3132]),
        ("airports-usa", [1190, 13599, 0, 0, 4]),
        ("blogcatalog", [10312, 333983, 0, 0, 39]),
        ("bitcoin-otc --directed", [5881, 35592]),
        ("wiki-vote", [7115, 100762]),
        ("wiki-vote --directed", [7115, 103689]),
        ("ogbl-ddi", [4267, 1067911]),
        ("matrices/4elt.graph", [15606, 45878]),
        ("matrices/hep-th.graph", [8361, 15751]),
        ("matrices/Erdos971.mtx", [472, 1314]),
    ],
)
def test_published_datasets_load_with_expected_counts(data_directory, name, expected_counts):
    path, *options = name.split()
    statistics = get_info(data_directory / path, *options)
    assert [statistics[key] for key in COUNT_KEYS[: len(expected_counts)]] == expected_counts
