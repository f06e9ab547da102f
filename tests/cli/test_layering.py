"""The build enforces the dependencies between components, and installs only the public headers."""

import json
import re
import shlex
import subprocess

import pytest
from conftest import BIN, ROOT

BUILD = BIN.parent
LIBRARY_COMPONENTS = [
    "base",
    "io",
    "store",
    "ingest",
    "partition",
    "tensor",
    "graph",
    "nn",
    "comm",
    "sampler",
    "trainer",
]


def preprocess_include(component, header):
    """Runs the preprocessor on an include of `header`, with the flags of one of `component`'s sources."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in entries if f"shardsage_{component}.dir/" in entry["command"])
    arguments = shlex.split(command.split(" -o ")[0])
    source = f"#include <shardsage/{header}>\n"
    return subprocess.run([*arguments, "-M", "-x", "c++", "-"], input=source, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("component", "header"),
    [("nn", "sampler/sampler_options.h"), ("comm", "graph/block_needs.h"), ("io", "store/dataset.h")],
)
def test_include_of_an_unlinked_component_fails(component, header):
    assert (ROOT / header).exists()
    assert preprocess_include(component, "base/stopwatch.h").returncode == 0
    assert f"{header}: No such file" in preprocess_include(component, header).stderr


def test_installed_headers_cover_the_documented_api_and_no_internals(tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path], check=True, capture_output=True)
    include_directory = tmp_path / "include/shardsage"
    headers = list(include_directory.rglob("*.h"))
    installed = {str(path.relative_to(include_directory)) for path in headers}
    for path in [ROOT / "docs/library.md", *ROOT.glob("examples/*.cpp"), *headers]:
        assert set(re.findall(r"<shardsage/([\w/]+\.h)>", path.read_text())) <= installed, path
    internal = ("io/", "launch/", "ingest/formats/", "nn/kernels/cpu/", "comm/mpi/", "trainer/trainer.h")
    assert not [header for header in installed if header.startswith(internal)]


def test_library_strings_spell_no_command_line_flag():
    # These are options of srun and of the report's style sheet.
    foreign_flags = re.compile(r"--mpi=|--pty|var\(--|--[\w-]+:")
    sources = [path for name in LIBRARY_COMPONENTS for path in (ROOT / name).rglob("*.*")]
    assert len(sources) > 200
    flags = [
        (path.name, text)
        for path in sources
        for text in re.findall(r'"(?:\\.|[^"\\\n])*"', path.read_text())
        if re.search(r"--[a-z{]", foreign_flags.sub("", text))
    ]
    assert flags == []
