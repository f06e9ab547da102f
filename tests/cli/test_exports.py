"""Exports from pandas, R, Spark, Gephi and others give the right graph, or an error that names the cause."""

import json

import numpy as np
import pytest
from conftest import ROOT, run
from support.stores import load_graph, try_load_graph
from support.tables import FAST_OPTIONS, write_arrays, write_csv

CASES = ROOT / "tests/fixtures/input"
TABLES = "--edges edges.csv --nodes nodes.csv"
FIRST_THREE_ARE_A = dict(zip("012345", "aaabbb", strict=True))


@pytest.mark.parametrize(
    "case, arguments, cause",
    [
        ("features-table-ids-from-one", "--edges edges.csv --features attributes.txt", "one-based"),
        ("format-not-named", "g.graphml", "GraphML"),
        ("format-not-named", "g.gml", "GML"),
        ("format-not-named", "g.gexf", "GEXF"),
        ("format-not-named", "g.net", "Pajek"),
        ("format-not-named", "g.json", "JSON"),
        ("format-not-named", "g.mat", "MATLAB"),
        ("ids-with-commas-between-spaces", "urls.txt", "--delimiter"),
        ("ids-with-commas-between-spaces", "grid.edgelist", "--delimiter"),
        ("index-column-taken-as-id", TABLES, "--id-column"),
        ("index-column-taken-as-id", "--edges edges_r.csv --nodes nodes_r.csv", "--id-column"),
        ("matrix-as-text", "adjacency.csv", "adjacency matrix"),
        ("matrix-as-text", "named.csv", "adjacency matrix"),
        ("matrix-as-text", "edge_index.txt", "one edge in each column"),
        ("matrix-market-size-in-comment", "graph.mtx", "size line"),
        ("matrix-market-size-in-comment", "bare.mtx", "extension"),
        ("pickle-not-named", "graph.npz", "adj_matrix.npy is pickled"),
        ("pickle-not-named", "ind.tiny.graph", "pickle"),
        ("relation-in-second-column", "triples.txt", "--src-column"),
        ("relation-in-second-column", "network.sif", "--src-column"),
        ("relation-in-second-column", "graph.col", "--src-column"),
        ("rows-of-varying-length", "graph.adjlist", "adjacency lists"),
        ("rows-of-varying-length", "--edges edges.csv --nodes labels.txt", "lists of labels"),
        ("single-class-label", f"{TABLES} --label-column kind", "only one class"),
    ],
)
def test_error_names_cause(case, arguments, cause):
    assert cause in run("info", *arguments.split(), ok=False, cwd=CASES / case).stderr


@pytest.mark.parametrize(
    "case, arguments, expected, note",
    [
        ("bipartite-ratings", "ratings.csv", {"nodes": 117}, "node type movie: 97"),
        ("category-letter-case", TABLES, {}, '"OSLO" and "Oslo" look alike'),
        ("feature-file-not-mentioned", ".", {"features": 2, "classes": 2}, ""),
        ("float-ids-in-text", TABLES, {"nodes": 4, "edges": 3}, ""),
        ("float-ids-in-text", "--edges savetxt.txt --nodes nodes.csv", {"nodes": 4, "edges": 3}, ""),
        ("geom-gcn-layout", "dense", {"nodes": 4, "features": 5, "classes": 2}, ""),
        ("geom-gcn-layout", "dense --label-column label", {"classes": 2}, ""),
        ("geom-gcn-layout", "indices", {"features": 9, "classes": 2}, ""),
        *(
            (
                "gephi-label-is-display-name",
                f"--edges edges.csv --nodes {name}.csv",
                {"classes": 2},
                'label "team"',
            )
            for name in ("control", "repeated_name", "name_nan", "numeric_name", "rows_1100")
        ),
        (
            "graphsaint-layout",
            ".",
            {"nodes": 6, "edges": 6, "features": 2, "classes": 2},
            "2 train, 2 valid, 2 test",
        ),
        ("ids-with-commas-between-spaces", "urls.txt --delimiter space", {"nodes": 4, "edges": 4}, ""),
        ("json-values-as-indices", "class_map", {"features": 0, "classes": 3}, ""),
        ("json-values-as-indices", "dense", {"features": 5}, ""),
        ("konect-bipartite", "out.readers", {"nodes": 7, "edges": 6, "self_loops": 0}, ""),
        ("neo4j-header", "edges.csv", {"nodes": 4, "edges": 3}, ""),
        ("no-break-space-in-id", "edges.csv", {}, '"Ada Lind"; "Cy'),
        ("ogb-edge-weight-ignored", ".", {"weighted": True}, "ignored: raw/edge_year"),
        ("r-default-column-names", "edges.csv", {"nodes": 3, "edges": 3}, ""),
        ("r-scientific-id", TABLES, {"nodes": 4, "edges": 3, "labelled_nodes": 4}, ""),
        (
            "relation-in-second-column",
            "triples.txt --src-column 1 --dst-column 3",
            {"nodes": 5, "edges": 6},
            "",
        ),
        ("repeated-pair-in-two-splits", "edges.csv", {}, "3 training pairs recur"),
        ("single-class-label", TABLES, {"label_kind": "none"}, ""),
        ("size-line-as-edge", "graph.edges", {"nodes": 5, "edges": 6}, "--skip-rows 0"),
        ("size-line-as-edge", "graph.edges --skip-rows 0", {"nodes": 7, "edges": 7}, ""),
        ("spark-part-files", "--edges edges.parquet", {"nodes": 5, "edges": 4}, ""),
        ("spark-part-files", "--edges edges_csv", {"nodes": 5, "edges": 4}, ""),
        ("spark-part-files", "--edges edges_csv/part-*.csv", {"nodes": 5, "edges": 4}, ""),
        ("spark-part-files", "edges.parquet", {"nodes": 5, "edges": 4}, ""),
        ("unknown-as-class", TABLES, {}, "--no-label unknown"),
        ("word2vec-features", "--edges edges.csv --features nodes.emb", {"nodes": 3, "features": 4}, ""),
    ],
)
def test_summary_has_expected_values(case, arguments, expected, note):
    result = run("info", *arguments.split(), "--json", cwd=CASES / case)
    summary = json.loads(result.stdout)
    assert {key: summary[key] for key in expected} == expected
    assert note in result.stderr


@pytest.mark.parametrize(
    "case, arguments, labels",
    [
        ("index-column-taken-as-id", f"{TABLES} --id-column account", FIRST_THREE_ARE_A),
        ("parquet-range-index", "--edges edges.csv --nodes descending.parquet", FIRST_THREE_ARE_A),
        (
            "parquet-range-index",
            "--edges edges.csv --nodes tail.parquet",
            dict(zip("12345", "aabbb", strict=True)),
        ),
        (
            "parquet-range-index",
            "--edges edges_from_1.csv --nodes from_1.parquet",
            dict(zip("123456", "aaabbb", strict=True)),
        ),
    ],
)
def test_labels_belong_to_their_nodes(case, arguments, labels):
    assert load_graph(*arguments.split(), cwd=CASES / case).labels == labels


def test_numbered_header_is_not_a_row_of_features():
    graph = load_graph(
        *TABLES.split(), "--features", "features.csv", cwd=CASES / "pandas-numbered-header-features"
    )
    assert len(graph.ids) == 6
    assert graph.features["0"] == pytest.approx([-1.464] * 3, abs=1e-3)


def test_each_column_type_gets_its_encoder():
    columns = load_graph(
        "--edges", "edges.csv", "--nodes", "nodes.parquet", cwd=CASES / "column-types"
    ).get_encodings()
    assert {name: column["kind"] for name, column in columns.items()} == {
        "signup_at": "timestamp",
        "last_login": "timestamp",
        "genres": "multi-category",
        "mcc": "category",
        "fold_change": "number",
        "price": "number",
        "age": "number",
    }
    assert [columns[name]["width"] for name in ("genres", "mcc", "price", "age")] == [5, 3, 1, 2]


def test_negative_weights_are_not_positive_examples(tmp_path):
    edges = CASES / "signed-edges/edges.csv"
    message = run("train", "--edges", edges, "--task", "link", "--out", tmp_path / "run", ok=False).stderr
    assert "--edge-label-column" in message and "--weight-column none" in message


def test_recommendations_have_the_destination_type(tmp_path):
    case = CASES / "bipartite-ratings"
    run("train", "--edges", case / "ratings.csv", "--task", "link", "--out", tmp_path / "run", *FAST_OPTIONS)
    run("predict", tmp_path / "run", "--top", 10, "--only", case / "users.txt", "--out", tmp_path / "top.csv")
    rows = [line.split(",") for line in (tmp_path / "top.csv").read_text().splitlines()[1:]]
    assert len(rows) == 200
    assert all(sum(cell[0] == "m" and cell[1:].isdigit() for cell in row) == 1 for row in rows)


@pytest.fixture
def edges(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = np.array([(i, (i * step + 1) % 60) for i in range(60) for step in (1, 7)])
    write_csv(tmp_path / "edges.csv", "src,dst", pairs)
    write_csv(tmp_path / "nodes.csv", "id,f1,label", ((i, i * 0.37 % 1, i % 3) for i in range(60)))
    return pairs


def test_split_files_beside_tables_are_used(edges, tmp_path):
    write_csv(tmp_path / "train.csv", "id", ([i] for i in range(10)))
    np.save("test_idx.npy", np.arange(10, 60))
    assert load_graph(".").splits == {str(i): 1 if i < 10 else 3 for i in range(60)}
    assert "none given" in load_graph(".", "--split-column", "none").notes
    write_csv(tmp_path / "train.csv", "id,f2", ((i, 1) for i in range(10)))
    assert "--split-column none" in try_load_graph(".")


def test_split_arrays_beside_edge_array_and_node_table_are_used(edges, tmp_path):
    write_arrays(
        tmp_path / "graph",
        edges=edges,
        valid_edges=edges[:10],
        test_edges=edges[10:40],
        train=np.arange(60) < 20,
    )
    (tmp_path / "nodes.csv").rename("graph/nodes.csv")
    notes = load_graph("graph").notes
    assert "split: as given: 20 train, 0 valid" in notes and "80 train, 10 valid, 30 test" in notes


@pytest.mark.parametrize("name, value", [("set", "holdout"), ("data_split", "eval"), ("cv_fold", "3")])
def test_split_column_with_unknown_value_is_not_replaced_by_random_split(edges, tmp_path, name, value):
    write_csv(
        tmp_path / "nodes.csv",
        f"id,label,{name}",
        ((i, i % 3, value if i % 2 else "train") for i in range(60)),
    )
    assert "--split-column none" in try_load_graph(".")


@pytest.mark.parametrize("name, expected", [("set", "as given: 1000 train"), ("usage", "looks like a split")])
def test_split_that_starts_after_first_batch_is_found(edges, tmp_path, name, expected):
    rows = ((i, i % 3, "" if i < 90_000 else ("train", "test")[i % 2]) for i in range(92_000))
    write_csv(tmp_path / "nodes.csv", f"id,label,{name}", rows)
    assert expected in run("info", ".", ok=None).stderr


def test_second_table_of_labels_needs_a_choice(edges, tmp_path):
    write_csv(tmp_path / "labels.csv", "id,label,probability", ((i, i % 2, 0.5) for i in range(60)))
    assert "both" in try_load_graph(".")


def test_pairs_labeled_as_non_edges_need_a_choice(edges, tmp_path):
    write_csv(tmp_path / "pairs.csv", "src,dst,label", ((u, v, i % 2) for i, (u, v) in enumerate(edges)))
    assert "--edge-label-column label" in try_load_graph("pairs.csv")
    assert len(load_graph("pairs.csv", "--edge-label-column", "none").ids) == 60
