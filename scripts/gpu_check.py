"""Builds, tests and times the GPU back end offline, with the node's own PyTorch, nvcc and CMake and with the
libraries that `./dev gpu-pack` packed. Each stage is appended to build-gpu-check/report.md as it ends.
"""

import argparse
import importlib.util
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build-gpu-check"
PACK = BUILD / "pack"
SUITES = ("comm", "nn", "sampler", "trainer")
MPI_SUITES = ("comm", "sampler", "trainer")

Command = Sequence[object]


@dataclass
class Stage:
    name: str
    timeout_seconds: float
    # By label. They run in parallel.
    commands: dict[str, Command]
    # Whether the commands print a part of the report.
    prints_report: bool = False
    # Whether later stages are skipped if this one fails.
    is_required: bool = False


def find_site_packages() -> Path:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise SystemExit(f"gpu-check: {sys.executable} has no PyTorch")
    return Path(spec.origin).parent.parent


def unpack_libraries() -> None:
    archive = ROOT / "gpu-pack/libraries.tar.xz"
    if not archive.exists():
        raise SystemExit(
            "gpu-check: run ./dev gpu-pack on a machine with a network, and bring gpu-pack/ along"
        )
    if not PACK.exists():
        PACK.mkdir(parents=True)
        subprocess.run(["tar", "-xf", archive, "-C", PACK], check=True)
    # Open MPI was installed under another prefix.
    os.environ.update(dict.fromkeys(("OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX"), str(PACK)))
    os.environ["PATH"] = f"{PACK}/bin:{os.environ['PATH']}"


def make_test_command(suite: str) -> Command:
    return [BUILD / f"bin/tests/{suite}_tests", "--gtest_filter=*cuda*", "--gtest_color=no"]


def make_two_rank_command(suite: str, use_nccl: bool) -> Command:
    """NCCL accepts two ranks on one GPU if their host ids differ, and then connects them over loopback."""
    command: list[object] = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    for rank in range(2):
        nccl = [
            "SHARDSAGE_TEST_NCCL=1",
            f"NCCL_HOSTID=rank{rank}",
            "NCCL_SOCKET_IFNAME=lo",
            "NCCL_NET=Socket",
        ]
        command += [
            "-np",
            1,
            "env",
            "NCCL_DEBUG=WARN",
            *(nccl if use_nccl else []),
            *make_test_command(suite),
            ":",
        ]
    return command[:-1]


def list_stages(site: Path, scale: float) -> list[Stage]:
    def make_benchmark(name: str, timeout_seconds: float) -> Stage:
        command = [
            sys.executable,
            ROOT / "bench/gpu.py",
            name,
            BUILD / "bin",
            BUILD / "bench",
            "--scale",
            scale,
        ]
        return Stage(name, timeout_seconds, {name: command}, prints_report=True)

    configure = [
        *("cmake", "-S", ROOT, "-B", BUILD, "--log-level=WARNING"),
        *("-DSHARDSAGE_CUDA=ON", "-DSHARDSAGE_FORMATS=OFF", "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG"),
        f"-DCMAKE_PREFIX_PATH={PACK};{site}/torch;{site}/nvidia/nccl;{site}/nvidia/cu13",
        f"-DCMAKE_EXE_LINKER_FLAGS=-L{PACK}/lib -Wl,-rpath,{PACK}/lib",
    ]
    core_count = len(os.sched_getaffinity(0))
    build = ["cmake", "--build", BUILD, "--parallel", core_count, "--target", "gpu_check_programs"]
    doctor = [BUILD / "bin/shardsage", "doctor", "--device", "cuda"]
    # Without LibTorch's cache, a read past a tensor's end leaves the allocation.
    sanitizer = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer", "--error-exitcode", 1]
    sanitizer += ["--report-api-errors", "no"]
    return [
        Stage("configure", 60, {"configure": configure}, is_required=True),
        Stage("build", 4000 / core_count, {"build": build}, is_required=True),
        Stage("device", 40, {"doctor": doctor}, prints_report=True, is_required=True),
        Stage("tests", 60, {suite: make_test_command(suite) for suite in SUITES}),
        make_benchmark("epochs", 90),
        make_benchmark("kernels", 40),
        Stage("nccl", 60, {suite: make_two_rank_command(suite, use_nccl=True) for suite in MPI_SUITES}),
        make_benchmark("baseline", 150),
        Stage("mpi", 60, {suite: make_two_rank_command(suite, use_nccl=False) for suite in MPI_SUITES}),
        Stage("sanitizer", 90, {suite: [*sanitizer, *make_test_command(suite)] for suite in SUITES}),
        make_benchmark("scaling", 120),
    ]


def wait_for_process(process: subprocess.Popen[bytes], deadline: float) -> str:
    try:
        status = process.wait(max(0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return "TIMED OUT"
    return "passed" if status == 0 else f"FAILED with status {status}"


def run_stage(stage: Stage, deadline: float) -> tuple[bool, str]:
    """Returns whether the stage passed, and its section of the report."""
    start = time.monotonic()
    logs = {label: BUILD / f"{stage.name}-{label}.log" for label in stage.commands}
    processes = {}
    for label, command in stage.commands.items():
        with logs[label].open("w") as log:
            words = ["env", *map(str, command)]
            processes[label] = subprocess.Popen(words, stdout=log, stderr=log, start_new_session=True)
    lines, passed = [], True
    for label, process in processes.items():
        result = wait_for_process(process, min(deadline, start + stage.timeout_seconds))
        output = logs[label].read_text(errors="replace")
        if "[  PASSED  ] 0 tests" in output and result == "passed":
            result = "FAILED, since every test was skipped"
        counts = re.findall(r"^\[ +(PASSED|SKIPPED|FAILED) +\] (\d+) test", output, re.MULTILINE)
        lines.append(", ".join([f"- {label}: {result}", *(f"{n} {word.lower()}" for word, n in counts)]))
        passed &= result == "passed"
        if stage.prints_report and result == "passed":
            lines += ["", output]
        elif result != "passed":
            lines += ["", "```", *output.splitlines()[-15:], "```"]
    return passed, "\n".join([f"## {stage.name}, {time.monotonic() - start:.0f} s", "", *lines, "", ""])


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help="run only these")
    parser.add_argument("--seconds", type=float, default=580, help="the limit for all stages together")
    parser.add_argument("--scale", type=float, default=1, help="of the benchmark's graph")
    args = parser.parse_args()
    deadline = time.monotonic() + args.seconds
    stages = list_stages(find_site_packages(), args.scale)
    names = [stage.name for stage in stages]
    if unknown := set(args.stages) - set(names):
        parser.error(f"unknown stage {min(unknown)}; the stages are {', '.join(names)}")
    unpack_libraries()

    all_passed, can_continue = True, True
    with (BUILD / "report.md").open("a" if args.stages else "w") as report:
        for stage in stages:
            if args.stages and stage.name not in args.stages:
                continue
            passed, section = False, f"## {stage.name}: not run\n\n"
            if can_continue and time.monotonic() < deadline:
                passed, section = run_stage(stage, deadline)
            for output in (report, sys.stdout):
                print(section, end="", file=output, flush=True)
            all_passed &= passed
            can_continue &= passed or not stage.is_required
    sys.exit(not all_passed)


if __name__ == "__main__":
    main()
