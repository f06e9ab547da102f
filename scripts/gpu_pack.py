"""Packs what shardsage needs beside PyTorch, nvcc and CMake, for a GPU node that is offline.

usage: gpu_pack.py PREFIX DIRECTORY
"""

import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

PACKAGES = {
    *("openmpi", "libpmix", "metis", "libhwy", "libutf8proc", "cli11", "nlohmann_json", "fmt", "xxhash"),
    *("libcrc32c", "indicators", "gtest", "gmock", "rapidcheck"),
}
UNUSED = re.compile(r"share/(man|doc)/|.*(\.mod|\.html)$|lib/.*(usempi|mpifh|oshmem|openmpi/mca_)")
MAX_ARCHIVE_MIB = 45


def list_package_files(prefix: Path) -> set[Path]:
    records = (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json"))
    names = (name for record in records if record["name"] in PACKAGES for name in record["files"])
    return {prefix / name for name in names if not UNUSED.match(name)}


def list_loaded_libraries(files: set[Path], prefix: Path) -> set[Path]:
    """The shared libraries in `prefix` that the files load, under their DT_NEEDED names."""
    binaries = [path for path in files if path.parent.name == "bin" or ".so" in path.name]
    # ldd fails for scripts, but still lists the dependencies of the other files.
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=False).stdout
    found = (Path(path) for path in re.findall(r"=> (/\S+)", listing))
    return {prefix / "lib" / path.name for path in found if path.resolve().parent == prefix / "lib"}


def main(prefix: Path, directory: Path) -> None:
    files = list_package_files(prefix)
    # The linker must find the C++ library that the others were built with before the node's own.
    files |= list_loaded_libraries(files, prefix) | {prefix / "lib/libstdc++.so"}
    files |= {path.resolve() for path in files}
    directory.mkdir(exist_ok=True)
    archive = directory / "libraries.tar.xz"
    with tarfile.open(archive, "w:xz", preset=2) as tar:
        for path in sorted(files):
            tar.add(path, path.relative_to(prefix), recursive=False)
    mib = archive.stat().st_size / 2**20
    if mib >= MAX_ARCHIVE_MIB:
        raise SystemExit(f"{archive} has {mib:.0f} MiB, and must stay under {MAX_ARCHIVE_MIB}")
    print(
        f"{archive}: {mib:.0f} MiB. Copy the checkout with it to the GPU node, and run ./dev gpu-check there."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
