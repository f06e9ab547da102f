"""One graph gives the same store, or an error, in whatever form its tables are written."""

import csv
import datetime
import decimal
import json
import random
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import run
from support.stores import load_graph, try_load_graph
from support.tables import FAST_OPTIONS, write_csv

ID_TYPES = {
    "from 0": (lambda index: index, pa.int64()),
    "from 1": (lambda index: index + 1, pa.int32()),
    "large": (lambda index: 2**60 + 7919 * index, pa.int64()),
    "float": (lambda index: float(index + 3), pa.float64()),
    "string": (lambda index: f"acct-{index}", pa.string()),
    "uuid": (lambda index: uuid.UUID(int=index * 2**100 + 1), pa.uuid()),
}


def write_part(path, columns, form):
    if form["format"] == "parquet":
        return pq.write_table(pa.table({name: pa.array(*column) for name, column in columns.items()}), path)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter=form["delimiter"], quoting=form["quoting"])
        if form["has_header"]:
            writer.writerow(columns)
        writer.writerows(zip(*(values for values, _ in columns.values()), strict=True))


def write_in_random_form(path, columns, rng, may_omit_header=False):
    """`columns` maps each name to its values and their Arrow type."""
    form = {
        "format": rng.choice(["csv", "parquet"]),
        "delimiter": rng.choice(",;\t|"),
        "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "has_header": not may_omit_header or rng.random() < 0.7,
    }
    row_count = len(next(iter(columns.values()))[0])
    if form["has_header"] and not may_omit_header:
        columns = dict(rng.sample(list(columns.items()), len(columns)))
    if form["has_header"] and rng.random() < 0.4:
        name, start = rng.choice([("", 0), ("", 1), ("Unnamed: 0", 0)])
        columns = {name: (list(range(start, start + row_count)), pa.int64()), **columns}
    path = path.with_suffix("." + form["format"])
    if rng.random() < 0.6:
        write_part(path, columns, form)
        return path
    path.mkdir()
    (path / "_SUCCESS").touch()
    bounds = [0, *sorted(rng.sample(range(5, row_count - 1), 2)), row_count]
    for part in range(3):
        rows = {
            name: (values[bounds[part] : bounds[part + 1]], type) for name, (values, type) in columns.items()
        }
        write_part(path / f"part-{5 * part}{path.suffix}", rows, form)
    return path


def write_random_graph(directory, rng):
    """Returns the arguments that read the graph, and its edges, labels and scores by id."""
    node_count = rng.randrange(30, 90)
    make_id, id_type = rng.choice(list(ID_TYPES.values()))
    ids = [make_id(index) for index in rng.sample(range(node_count), node_count)]
    pairs = [(rng.choice(ids), rng.choice(ids)) for _ in range(3 * node_count)]
    labels, scores = [rng.choice("abc") for _ in ids], [round(rng.random(), 4) for _ in ids]

    def make_id_column(values):
        return list(values), id_type

    names = rng.choice([("src", "dst"), ("Source", "Target"), ("payer", "payee"), ("V1", "V2")])
    edges = dict(zip(names, map(make_id_column, zip(*pairs, strict=True)), strict=True))
    nodes = {
        rng.choice(["id", "account", "name", "account_id"]): make_id_column(ids),
        "score": (scores, pa.float64()),
        "age": ([rng.randrange(18, 60) for _ in ids], pa.int16()),
        "label": (labels, pa.string()),
    }
    edge_path = write_in_random_form(directory / "edges", edges, rng, may_omit_header=True)
    node_path = write_in_random_form(directory / "nodes", nodes, rng)

    def format_id(value):
        return str(int(value) if isinstance(value, float) else value)

    expected_edges = {(format_id(u), format_id(v)) for pair in pairs for u, v in (pair, pair[::-1])}
    keys = [format_id(value) for value in ids]
    arguments = [directory] if rng.random() < 0.5 else ["--edges", edge_path, "--nodes", node_path]
    standardized = (np.array(scores) - np.mean(scores)) / np.std(scores)
    return (
        arguments,
        expected_edges,
        dict(zip(keys, labels, strict=True)),
        dict(zip(keys, standardized, strict=True)),
    )


def test_every_form_gives_the_same_graph_or_an_error(tmp_path):
    errors = []
    for seed in range(60):
        directory = tmp_path / str(seed)
        directory.mkdir()
        arguments, edges, labels, scores = write_random_graph(directory, random.Random(seed))
        graph = try_load_graph(*arguments)
        if isinstance(graph, str):
            errors.append(graph)
            continue
        assert (graph.edges, graph.labels) == (edges, labels), seed
        assert set(graph.get_encodings()) == {"score", "age"}, seed
        assert {key: row[0] for key, row in graph.get_column("score").items()} == pytest.approx(
            scores, abs=1e-5
        ), seed
        if seed % 4 == 0:
            (tmp_path / "schema.yaml").write_text(run("info", *arguments, "--print-schema").stdout)
            assert (
                load_graph(tmp_path / "schema.yaml").manifest["fingerprint"] == graph.manifest["fingerprint"]
            ), seed
    assert len(errors) < 12 and all("--id-column" in error or "-header" in error for error in errors), errors


@pytest.fixture
def load_columns(tmp_path, monkeypatch):
    """Loads a path of four nodes whose node table is Parquet with the given columns."""
    monkeypatch.chdir(tmp_path)

    def load(ids=range(4), **columns):
        ids = ids if isinstance(ids, pa.Array) else pa.array(ids)
        pq.write_table(pa.table({"src": ids[:3], "dst": ids[1:]}), "edges.parquet")
        pq.write_table(pa.table({"id": ids, "label": list("abab"), **columns}), "nodes.parquet")
        return load_graph(".")

    return load


def test_uuid_and_binary_ids_become_canonical_text(load_columns):
    ids = [uuid.UUID(int=index * 2**120 + 255) for index in range(4)]
    assert load_columns(pa.array([value.bytes for value in ids], pa.uuid())).ids == list(map(str, ids))
    assert load_columns(pa.array([value.bytes for value in ids], pa.binary(16))).ids == [
        value.hex for value in ids
    ]
    assert load_columns(pa.array([2**64 - 1 - index for index in range(4)], pa.uint64())).ids[0] == str(
        2**64 - 1
    )


def test_lists_tensors_and_spark_vectors_are_vectors(load_columns):
    values = np.arange(16, dtype="f4").reshape(4, 2, 2)
    spark_type = pa.struct(
        {
            "type": pa.int8(),
            "size": pa.int32(),
            "indices": pa.list_(pa.int32()),
            "values": pa.list_(pa.float64()),
        }
    )
    sparse, dense = (
        {"type": 0, "size": 3, "indices": [2], "values": [5.0]},
        {"type": 1, "values": [1.0, 2.0, 3.0]},
    )
    graph = load_columns(
        tensor=pa.FixedShapeTensorArray.from_numpy_ndarray(values),
        spark=pa.array([sparse, dense, None, dense], spark_type),
        flags=[[True, False], [False, False], [True, True], [False, True]],
        price=[decimal.Decimal(text) for text in ("1.50", "3.50", "1.50", "3.50")],
    )
    assert graph.features["0"] == [0, 1, 2, 3, 0, 0, 5, 0, 1, 0, -1]
    assert graph.features["2"] == [8, 9, 10, 11, 0, 0, 0, 1, 1, 1, -1]


def test_items_of_a_list_are_not_split_at_commas(load_columns):
    cities = [["Washington, DC"], ["Oslo", "Washington, DC"], [], ["Oslo"]]
    graph = load_columns(label=cities, visited=cities)
    assert (
        graph.manifest["label_names"]
        == graph.get_encodings()["visited"]["categories"]
        == ["Oslo", "Washington, DC"]
    )


def test_timestamps_in_parquet_and_text_give_the_same_features(load_columns):
    times = [
        datetime.datetime(2024, 1, 13, 9, 30) + datetime.timedelta(days=200 * i, hours=5 * i)
        for i in range(4)
    ]
    expected = load_columns(opened_at=pa.array(times, pa.timestamp("ns"))).features
    for text_format in ("%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S.000"):
        assert load_columns(opened_at=[time.strftime(text_format) for time in times]).features == expected, (
            text_format
        )


def test_directory_names_of_hive_partitions_are_columns(tmp_path):
    for split, rows in (("train", [(0, 1), (1, 2)]), ("test", [(2, 3)])):
        (tmp_path / f"edges/split={split}").mkdir(parents=True)
        write_csv(tmp_path / f"edges/split={split}/part-0.csv", "src,dst", rows)
    assert "2 train, 0 valid, 1 test" in load_graph(tmp_path).notes
    write_csv(tmp_path / "edges/split=train/part-1.csv", "dst,src", [(4, 5)])
    assert "part-1.csv has the columns" in try_load_graph(tmp_path)
    write_csv(tmp_path / "edges/split=train/part-1.csv", "src,dst", [(4, 5), (6, "")])
    assert "part-1.csv, row 3" in try_load_graph(tmp_path)


@pytest.mark.parametrize("id_type", [pa.int64(), pa.string()])
def test_ids_come_back_in_their_type(load_columns, id_type):
    load_columns(pa.array([7, 5, 30, 2]).cast(id_type), score=[0.1, 0.2, 0.3, 0.4])
    run("train", ".", "--out", "run", *FAST_OPTIONS)
    run("predict", "run", "--out", "run/predictions.parquet")
    assert pq.read_table("run/predictions.parquet")["id"].type == id_type


def test_later_data_is_encoded_as_in_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    shops, shop_effects = rng.integers(1200, size=9000), rng.normal(size=1200)
    labels = (shop_effects[shops] + rng.normal(size=9000) / 2 > 0).astype(int)
    rows = [
        (i, f"shop{shops[i]}", f"{13 + i % 15}/01/2024", f"${rng.lognormal(3, 2):.2f}", labels[i])
        for i in range(9000)
    ]
    write_csv(tmp_path / "nodes.csv", "id,shop,opened_on,amount,label", rows)
    write_csv(tmp_path / "edges.csv", "src,dst", rng.integers(9000, size=(9000, 2)))
    run("train", ".", "--out", "run", "--hidden", 16, "--epochs", 8, "--lr", 0.02, "--quiet")
    assert json.loads((tmp_path / "run/summary.json").read_text())["test"]["roc_auc"] > 0.8
    run("predict", "run", "--out", "run/before.npy")
    write_csv(
        tmp_path / "later.csv",
        "id,shop,opened_on,amount",
        [*(row[:4] for row in rows), (9000, "new", "01/02/2024", "")],
    )
    run("predict", "run", "--edges", "edges.csv", "--nodes", "later.csv", "--out", "run/after.npy")
    np.testing.assert_allclose(np.load("run/after.npy")[:9000], np.load("run/before.npy"), atol=1e-5)
