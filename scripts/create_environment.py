"""Does what `conda env create` does, through py-rattler, on a machine that has no conda tool.

usage: create_environment.py ENVIRONMENT.yml PREFIX
"""

import asyncio
import sys
from pathlib import Path

import rattler
import yaml


async def create_environment(file: Path, prefix: Path) -> None:
    environment = yaml.safe_load(file.read_text())
    installed = [rattler.PrefixRecord.from_path(path) for path in prefix.glob("conda-meta/*.json")]
    records = await rattler.solve(
        environment["channels"],
        [rattler.MatchSpec(spec, strict=False) for spec in environment["dependencies"]],
        locked_packages=installed,
        virtual_packages=rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env()),
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create_environment(Path(sys.argv[1]), Path(sys.argv[2])))
