"""Extracts and runs the code blocks of a page of the docs."""

import re
import shlex
from pathlib import Path

from conftest import ROOT, run


def read_code_blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_documented_commands(page: str, directory: Path) -> None:
    lines = re.findall(r"^shardsage (.*)", "".join(read_code_blocks(page, "sh")), re.MULTILINE)
    assert lines
    for line in lines:
        run(*shlex.split(line, comments=True), cwd=directory)
