"""The HTML report, the TensorBoard event file and the --dry-run memory estimate."""

import csv
import json
import struct
from html.parser import HTMLParser

import pytest
from conftest import run

LABELS = ["<script>alert(1)</script>", 'a&b "c"', "猫"]


class ReportParser(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.rows, self.in_cell = set(), [], False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert not {"src", "href"} & dict(attributes).keys()
        self.in_cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])
        if self.in_cell:
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self.in_cell = False

    def handle_data(self, data):
        if self.in_cell:
            self.rows[-1][-1] += data


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    with (directory / "nodes.csv").open("w", newline="") as file:
        rows = ((f"n{i}", i % 3 + i * 7 % 10 / 4, LABELS[i % 3]) for i in range(150))
        csv.writer(file).writerows([("id", "<b>size", "label"), *rows])
    (directory / "edges.csv").write_text("src,dst\n" + "".join(f"n{i},n{i * 11 % 150}\n" for i in range(150)))
    run("train", "--edges", "edges.csv", "--nodes", "nodes.csv", "--out", "run", "--epochs", 2, cwd=directory)
    run("train", "--out", "run", "--resume", "--epochs", 5, "--ranks", 2, cwd=directory)
    return directory / "run"


def test_report_is_self_contained_and_escapes_labels(run_directory):
    page = ReportParser((run_directory / "report.html").read_text())
    assert "svg" in page.tags
    assert not {"script", "b", "link", "img"} & page.tags
    confusion_matrix = {row[0]: row[1:] for row in page.rows if len(row) == 4 and row[0] in LABELS}
    [column_labels] = (row[1:] for row in page.rows if len(row) == 4 and row[0] == "" and row[1] in LABELS)
    correct_count = sum(
        int(confusion_matrix[label][column] or 0) for column, label in enumerate(column_labels)
    )
    assert sum(int(cell or 0) for row in confusion_matrix.values() for cell in row) == 30
    assert correct_count / 30 == pytest.approx(
        json.loads((run_directory / "summary.json").read_text())["test"]["accuracy"]
    )
    assert {"rank 0", "rank 1", "compute"} <= {row[0] for row in page.rows}


def compute_masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def test_event_file_has_valid_record_per_epoch_after_resume(run_directory):
    data, records = (run_directory / "events.out.tfevents.shardsage").read_bytes(), []
    while data:
        length, length_crc = struct.unpack_from("<QI", data)
        record, crc = struct.unpack_from(f"<{length}sI", data, 12)
        assert (length_crc, crc) == (compute_masked_crc32c(data[:8]), compute_masked_crc32c(record))
        records.append(record)
        data = data[16 + length :]
    assert b"brain.Event:2" in records[0]
    for record, line in zip(
        records[1:], (run_directory / "metrics.jsonl").read_text().splitlines(), strict=True
    ):
        assert b"train/loss\x15" + struct.pack("<f", json.loads(line)["train"]["loss"]) in record


def test_dry_run_estimate_decreases_with_rank_count_and_writes_no_files(tmp_path):
    run("generate", "graph", "--nodes", 40000, "--edges", 40000, cwd=tmp_path)
    run("partition", "graph", "store", "--parts", 1, cwd=tmp_path)

    def estimate_memory(rank_count, *options):
        lines = run(
            "train", "store", "--dry-run", "--out", "run", "--ranks", rank_count, *options, cwd=tmp_path
        ).stdout.splitlines()
        return {" ".join(line.split()[:-2]): int(line.split()[-2]) for line in lines[1:]}

    assert estimate_memory(1)["features"] == 10  # 40,000 rows of 64 floats
    assert estimate_memory(4)["features"] == 3
    assert estimate_memory(4)["total"] < estimate_memory(1)["total"]
    assert (
        estimate_memory(1, "--task", "link", "--negatives", 5)["a step's buffers"]
        > 3 * estimate_memory(1)["a step's buffers"]
    )
    assert estimate_memory(1, "--node-vectors", 64)["features"] == 30
    assert not (tmp_path / "run").exists()
