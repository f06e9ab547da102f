"""Times every feature on six graphs, through the command line and the library, and compares with DGL.

    bench/peers/run bench/features/survey.py SCRATCH [TABLE ...]

Each cell gives shardsage's time in milliseconds and its speed-up over the peer.
"""

import argparse
from pathlib import Path

from calls import measure_calls
from commands import measure_commands, measure_scaling, measure_steps
from readers import measure_readers

TABLES = {
    "steps": measure_steps,
    "commands": measure_commands,
    "readers": measure_readers,
    "calls": measure_calls,
    "scaling": measure_scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scratch_directory", type=Path)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; default: all"
    )
    args = parser.parse_args()
    if unknown := set(args.tables) - set(TABLES):
        parser.error(f"unknown tables: {', '.join(unknown)}")
    for name in args.tables or TABLES:
        TABLES[name](args.scratch_directory.resolve())


if __name__ == "__main__":
    main()
